// Package ratelimit spaces starts evenly across a fleet. One key in a bucket
// holds the last slot that was given out, so being idle stores up no burst.
package ratelimit

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/bucket"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/retry"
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

	sleepsUntil atomic.Int64
	// turn lets callers in one at a time, and guards the rest.
	turn chan struct{}
	// next to last are the slots that this process has reserved.
	next, last time.Time
	revision   uint64
}

// New returns a limiter that shares its slots with all others on the key.
func New(b jetstream.KeyValue, key string, clk clock.Clock, interval time.Duration) *Limiter {
	return &Limiter{bucket: b, key: key, clock: clk, interval: interval, turn: make(chan struct{}, 1), next: time.Unix(0, 0)}
}

// Interval is the time between slots.
func (l *Limiter) Interval() time.Duration { return l.interval }

// Wait returns a slot once its time has come.
func (l *Limiter) Wait(ctx context.Context) (slot time.Time, err error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return slot, ctx.Err()
	}
	for {
		if l.next.After(l.last) {
			comeBack, err := retry.Get(ctx, l.reserve)
			if err == nil && !comeBack.IsZero() {
				err = l.sleep(ctx, comeBack)
			}
			if err != nil {
				return slot, err
			}
			continue
		}
		slot = l.next
		if err := l.sleep(ctx, slot); err != nil {
			return slot, err
		}
		if l.next = slot.Add(l.interval); l.Fresh(slot) {
			return slot, nil
		}
	}
}

func (l *Limiter) sleep(ctx context.Context, until time.Time) error {
	l.sleepsUntil.Store(until.UnixNano())
	return clock.Sleep(ctx, l.clock, until)
}

// Fresh reports whether a slot may still be used. One that is used late would crowd the next.
func (l *Limiter) Fresh(slot time.Time) bool {
	return l.clock.Now().Sub(slot) <= max(l.interval/5*4, leastTolerance)
}

// SleepsUntil returns the time that a caller last waited for.
func (l *Limiter) SleepsUntil() time.Time { return time.Unix(0, l.sleepsUntil.Load()) }

// reserve takes the next free slots. If they are too far ahead, it says when to try again.
func (l *Limiter) reserve(ctx context.Context) (comeBack time.Time, err error) {
	given, revision := l.last, l.revision
	for backoff, fresh := (retry.Backoff{}), false; ; fresh = true {
		first, free := l.clock.Now(), given.Add(l.interval)
		if free.Sub(first) > longestLead {
			// At random, or the process whose clock is ahead would take every slot.
			return free.Add(rand.N(longestLead/2) - longestLead), nil
		}
		if free.After(first) {
			first = free
		}
		last := first.Add(max(blockSpan/l.interval-1, 0) * l.interval)
		written, err := bucket.Swap(ctx, l.bucket, l.key, strconv.AppendInt(nil, last.UnixNano(), 10), revision)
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
		var value []byte
		if value, revision, err = bucket.Load(ctx, l.bucket, l.key); err != nil {
			return time.Time{}, err
		}
		nanos, _ := strconv.ParseInt(string(value), 10, 64) // No value means no slot yet.
		given = time.Unix(0, nanos)
	}
}
