package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
)

// position is how far a kind has read a source. It is stored only after the commands up to it are.
type position struct {
	Stream string `json:"stream,omitempty"`
	// Created tells the stream from another of its name. It is zero until the stream exists.
	Created time.Time `json:"created,omitzero"`
	// Seq is the last message that was dealt with, and At is when the stream stored it.
	Seq uint64    `json:"seq,omitempty"`
	At  time.Time `json:"at,omitzero"`
	// Cancels and Schedules have the messages whose commands of that sort were refused, and are to be tried again.
	Cancels   sequences `json:"retry_cancels,omitempty"`
	Schedules sequences `json:"retry_schedules,omitempty"`
	Refusal   string    `json:"refusal,omitempty"`

	Dropped  uint64  `json:"dropped,omitempty"`
	SetAside uint64  `json:"set_aside,omitempty"`
	Recent   []Aside `json:"recent,omitempty"`
}

func (p *position) retrying() uint64 { return p.Cancels.count() + p.Schedules.count() }

// lowestNeeded is the first message that has yet to be read, or to be read again.
func (p *position) lowestNeeded() uint64 {
	return slices.Min(slices.Concat(p.Cancels.after(0, 1), p.Schedules.after(0, 1), []uint64{p.Seq + 1}))
}

// positionKey is where a position is stored.
type positionKey struct {
	bucket jetstream.KeyValue
	name   string
}

func keyOf(bucket jetstream.KeyValue, spec Spec) positionKey {
	return positionKey{bucket: bucket, name: broker.SourceKeys + spec.address()}
}

// load returns the revision 0 if nothing is stored.
func (k positionKey) load(ctx context.Context) (p position, revision uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	value, revision, err := kv.Load(ctx, k.bucket, k.name)
	if err == nil && revision != 0 {
		err = json.Unmarshal(value, &p)
	}
	if err != nil {
		return p, 0, fmt.Errorf("read the position %s: %w", k.name, err)
	}
	return p, revision, nil
}

func (k positionKey) store(ctx context.Context, p position, revision uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	value, err := json.Marshal(p)
	if err == nil {
		revision, err = kv.Swap(ctx, k.bucket, k.name, value, revision)
	}
	if err != nil {
		return 0, fmt.Errorf("store the position %s: %w", k.name, err)
	}
	return revision, nil
}

// begin returns the stored position. If there is none, it stores where the source begins.
func (c Config) begin(ctx context.Context, key positionKey, spec Spec) (position, uint64, error) {
	for backoff := (retry.Backoff{}); ; {
		p, revision, err := key.load(ctx)
		if err != nil || revision != 0 {
			return p, revision, err
		}
		p, err = c.firstPosition(ctx, spec)
		if err != nil {
			return p, 0, err
		}
		revision, err = key.store(ctx, p, 0)
		if !retry.Conflict(err) || backoff.Wait(ctx) != nil {
			return p, revision, err
		}
	}
}

func (c Config) firstPosition(ctx context.Context, spec Spec) (position, error) {
	p := position{Stream: spec.Stream}
	stream, err := c.openStream(ctx, spec)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return p, nil // All the messages of a stream that is made later are new.
	}
	if err != nil {
		return p, err
	}
	info := stream.CachedInfo()
	p.Created = info.Created
	if spec.FromStart && info.State.Msgs > 0 {
		p.Seq = info.State.FirstSeq - 1
	} else {
		p.Seq, p.At = info.State.LastSeq, info.State.LastTime
	}
	return p, nil
}
