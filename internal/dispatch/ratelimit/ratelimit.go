// Package ratelimit spaces starts evenly across a fleet. One key in a bucket
// holds the last slot that was given out, so being idle stores up no burst.
package ratelimit

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
)

const (
	// blockSpan of slots are reserved with one write, so that a high rate is not a write for each.
	blockSpan = 20 * time.Millisecond
	// leastTolerance is how late any slot may be used.
	leastTolerance = 40 * time.Millisecond
	// longestLead is how far ahead a slot may be reserved. It is lost if its process stops,
	// so with no bound, restarts that come faster than a slow rate would leave no slot to use.
	longestLead = 5 * time.Second
)

// Limiter gives out slots, one interval apart.
type Limiter struct {
	bucket   jetstream.KeyValue
	key      string
	clock    clock.Clock
	interval time.Duration
	// lead is how far ahead a slot may be reserved.
	lead time.Duration

	lock *semaphore.Weighted // It guards the rest.
	// next to last are the slots that this process has reserved.
	next, last time.Time
	revision   uint64
}

// New returns a limiter that shares its slots with all others on the key.
func New(b jetstream.KeyValue, key string, clk clock.Clock, interval time.Duration) *Limiter {
	return &Limiter{bucket: b, key: key, clock: clk, interval: interval, lead: longestLead, lock: semaphore.NewWeighted(1), next: time.Unix(0, 0)}
}

// Interval is the time between slots.
func (l *Limiter) Interval() time.Duration { return l.interval }

// take gives out the next slot, which may be ahead. If it is too far ahead, take says when to try again.
func (l *Limiter) take(ctx context.Context) (slot, comeBack time.Time, err error) {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return slot, comeBack, err
	}
	defer l.lock.Release(1)
	for {
		if l.next.After(l.last) {
			if comeBack, err = retry.Get(ctx, l.reserve); err != nil || !comeBack.IsZero() {
				return slot, comeBack, err
			}
		}
		if slot, l.next = l.next, l.next.Add(l.interval); l.fresh(slot) {
			return slot, comeBack, nil
		}
	}
}

func (l *Limiter) fresh(slot time.Time) bool {
	return l.clock.Now().Sub(slot) <= max(l.interval/5*4, leastTolerance)
}

// postpone moves the slot that was just taken to a later time. It fails if another process has
// since been given a slot that is not an interval before that time. Only the limiter's one pacer may call it.
func (l *Limiter) postpone(ctx context.Context, to time.Time) (moved bool, err error) {
	if to.Before(l.last) {
		return false, nil
	}
	return retry.Get(ctx, func(ctx context.Context) (bool, error) {
		for revision := l.revision; ; {
			written, err := l.store(ctx, to, revision)
			if err == nil {
				l.next, l.last, l.revision = to.Add(l.interval), to, written
			}
			if !retry.Conflict(err) {
				return err == nil, err
			}
			given, found, err := l.load(ctx)
			if err != nil || found == revision || to.Before(given.Add(l.interval)) {
				return false, err
			}
			revision = found
		}
	})
}

// reserve takes the next free slots. If they are too far ahead, it says when to try again.
func (l *Limiter) reserve(ctx context.Context) (comeBack time.Time, err error) {
	given, revision := l.last, l.revision
	for backoff, fresh := (retry.Backoff{}), false; ; fresh = true {
		first, free := l.clock.Now(), given.Add(l.interval)
		if free.Sub(first) > l.lead {
			// At random, or the process whose clock is ahead would take every slot.
			return free.Add(rand.N(l.lead/2) - l.lead), nil
		}
		if free.After(first) {
			first = free
		}
		last := first.Add(max(blockSpan/l.interval-1, 0) * l.interval)
		written, err := l.store(ctx, last, revision)
		if err == nil {
			l.next, l.last, l.revision = first, last, written
			return time.Time{}, nil
		}
		if !retry.Conflict(err) {
			return time.Time{}, err
		}
		if fresh {
			if err := backoff.Wait(ctx); err != nil {
				return time.Time{}, err
			}
		}
		if given, revision, err = l.load(ctx); err != nil {
			return time.Time{}, err
		}
	}
}

func (l *Limiter) load(ctx context.Context) (given time.Time, revision uint64, err error) {
	value, revision, err := kv.Load(ctx, l.bucket, l.key)
	nanos, _ := strconv.ParseInt(string(value), 10, 64) // No value means no slot yet.
	return time.Unix(0, nanos), revision, err
}

func (l *Limiter) store(ctx context.Context, given time.Time, revision uint64) (uint64, error) {
	return kv.Swap(ctx, l.bucket, l.key, strconv.AppendInt(nil, given.UnixNano(), 10), revision)
}
