// Package kv is compare-and-set on a key-value bucket, where a key that is not set has revision 0.
package kv

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Load returns a key's value and revision. Either may be stale.
func Load(ctx context.Context, bucket jetstream.KeyValue, key string) (value []byte, revision uint64, err error) {
	entry, err := bucket.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	return entry.Value(), entry.Revision(), nil
}

// Swap sets a key that is still at the revision which [Load] gave.
func Swap(ctx context.Context, bucket jetstream.KeyValue, key string, value []byte, revision uint64) (uint64, error) {
	if revision == 0 {
		return bucket.Create(ctx, key, value)
	}
	return bucket.Update(ctx, key, value, revision)
}
