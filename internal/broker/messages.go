package broker

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

// Next returns a stream's first message at or after seq that matches the subject, or nil.
func Next(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) (*jetstream.RawStreamMsg, error) {
	return Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(subject))
	})
}

// Read makes a request for one message, waiting out the broker. It returns nil if there is none.
func Read(ctx context.Context, request func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	msg, err := retry.Get(ctx, request)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}

// PurgeThrough removes a subject's messages up to and including seq.
func PurgeThrough(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) error {
	if seq == 0 {
		return nil // The broker would take this bound to mean everything.
	}
	return retry.Do(ctx, func(ctx context.Context) error {
		return stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(seq+1))
	})
}
