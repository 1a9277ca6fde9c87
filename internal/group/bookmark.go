package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
)

// saveEvery bounds the writes of a busy group, and so what it repeats after a crash.
const saveEvery = 250 * time.Millisecond

var errOvertaken = errors.New("another member has got further")

// place is the stored form of a position.
type place struct {
	Seq    uint64 `json:"seq,omitempty"`
	Op     string `json:"op,omitempty"`
	Unread string `json:"unread,omitempty"`
}

// bookmark is a group's place in one shard. Every place that any member saves
// has only handled events before it, so a stale one repeats events and loses none.
type bookmark struct {
	bucket jetstream.KeyValue
	key    string
	shard  int
	moved  clock.Bell

	mu      sync.Mutex
	reached eventstore.Position

	saved    eventstore.Position
	revision uint64
}

func newBookmark(b jetstream.KeyValue, group string, shard int) *bookmark {
	return &bookmark{bucket: b, key: "place." + group + "." + strconv.Itoa(shard), shard: shard, moved: clock.NewBell()}
}

func (b *bookmark) get() eventstore.Position {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reached
}

func (b *bookmark) set(reached eventstore.Position) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reached = reached
	b.moved.Ring()
}

func (b *bookmark) load(ctx context.Context) (err error) {
	if b.saved, b.revision, err = b.read(ctx); err == nil {
		b.set(b.saved)
	}
	return err
}

// isNew reports whether the group has never saved a place in this shard. It saves one
// even in an empty shard, to tell a group that was away from one that has yet to begin.
func (b *bookmark) isNew() bool { return b.revision == 0 }

func (b *bookmark) read(ctx context.Context) (_ eventstore.Position, revision uint64, err error) {
	var value []byte
	var stored place
	err = retry.Do(ctx, func(ctx context.Context) (err error) {
		value, revision, err = kv.Load(ctx, b.bucket, b.key)
		return err
	})
	if err == nil && len(value) > 0 {
		err = json.Unmarshal(value, &stored)
	}
	if err != nil {
		err = fmt.Errorf("read key %s of bucket %s: %w", b.key, b.bucket.Bucket(), err)
	}
	return eventstore.Position(stored), revision, err
}

// create saves a new group's first place. If another member has saved one, it returns a conflict.
func (b *bookmark) create(ctx context.Context, first eventstore.Position) error {
	value, err := json.Marshal(place(first))
	if err != nil {
		return err
	}
	return retry.Do(ctx, func(ctx context.Context) error {
		_, err := kv.Swap(ctx, b.bucket, b.key, value, 0)
		return err
	})
}

func (b *bookmark) keepSaving(ctx context.Context) error {
	for {
		select {
		case <-b.moved:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := b.save(ctx); err != nil {
			return err
		}
		_ = retry.Pause(ctx, saveEvery)
	}
}

// saveLast spares the next member some repeats, if the broker answers soon.
func (b *bookmark) saveLast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.Patience)
	defer cancel()
	_ = b.save(ctx)
}

func (b *bookmark) save(ctx context.Context) error {
	reached := b.get()
	if reached == b.saved {
		return nil
	}
	value, err := json.Marshal(place(reached))
	if err != nil {
		return err
	}
	for backoff := (retry.Backoff{}); ; {
		revision, err := retry.Get(ctx, func(ctx context.Context) (uint64, error) {
			return kv.Swap(ctx, b.bucket, b.key, value, b.revision)
		})
		if err == nil {
			b.saved, b.revision = reached, revision
			return nil
		}
		if !retry.Conflict(err) {
			return fmt.Errorf("save the group's place: %w", err)
		}
		// The other write may be this member's own, whose answer was lost.
		theirs, revision, err := b.read(ctx)
		if err != nil {
			return err
		}
		if theirs.Seq > reached.Seq {
			return errOvertaken
		}
		b.revision = revision
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}
