package ratelimit

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/clock"
)

// Pacer makes one kind's starts wait for its own limit, a shared one, or both.
type Pacer struct {
	clock clock.Clock
	// last gives the time of a start. If there are two limits, first is the kind's own.
	first, last *Limiter

	waiting, sleepsUntil atomic.Int64
	lock                 *semaphore.Weighted
}

// NewPacer returns nil if both limiters are nil. No other pacer may use own.
func NewPacer(clk clock.Clock, own, shared *Limiter) *Pacer {
	p := &Pacer{clock: clk, last: shared, lock: semaphore.NewWeighted(1)}
	switch {
	case own == nil && shared == nil:
		return nil
	case shared == nil:
		p.last = own
	case own != nil:
		// A slot can be postponed only while no later one has been given out.
		p.first, own.lead = own, blockSpan
	}
	return p
}

// Wait returns a slot once its time has come.
func (p *Pacer) Wait(ctx context.Context) (slot time.Time, err error) {
	p.waiting.Add(1)
	if err := p.lock.Acquire(ctx, 1); err != nil {
		p.waiting.Add(-1)
		return slot, err
	}
	defer p.lock.Release(1)
	defer p.waiting.Add(-1)
	for {
		slot, usable, err := p.reserve(ctx)
		if err == nil && usable {
			err = p.sleep(ctx, slot)
		}
		if err != nil || usable && p.Fresh(slot) {
			return slot, err
		}
	}
}

// reserve finds a time that suits every limit. The kind's own limit comes first, so that a slow kind holds no
// shared slot while it waits. Its slot then moves to the shared one, or the next start could follow too closely.
func (p *Pacer) reserve(ctx context.Context) (slot time.Time, usable bool, err error) {
	var own time.Time
	if p.first != nil {
		if own, err = p.take(ctx, p.first); err == nil {
			err = p.sleep(ctx, own)
		}
		if err != nil {
			return slot, false, err
		}
	}
	if slot, err = p.take(ctx, p.last); err != nil || p.first == nil {
		return slot, err == nil, err
	}
	if slot.Sub(own) <= blockSpan && p.first.fresh(own) {
		return slot, true, nil
	}
	usable, err = p.first.postpone(ctx, slot)
	return slot, usable, err
}

func (p *Pacer) take(ctx context.Context, l *Limiter) (time.Time, error) {
	for {
		slot, comeBack, err := l.take(ctx)
		if err != nil || comeBack.IsZero() {
			return slot, err
		}
		if err := p.sleep(ctx, comeBack); err != nil {
			return slot, err
		}
	}
}

func (p *Pacer) sleep(ctx context.Context, until time.Time) error {
	p.sleepsUntil.Store(until.UnixNano())
	return clock.Sleep(ctx, p.clock, until)
}

// Fresh reports whether a slot may still be used. One that is used late would crowd the next.
func (p *Pacer) Fresh(slot time.Time) bool {
	return p.last.fresh(slot) && (p.first == nil || p.first.fresh(slot))
}

// Waiting returns how many callers are in Wait, and the time that one of them last slept until. A caller that has its slot is
// never counted beside the next one's time: it leaves the count before the next begins, and the time is read first.
func (p *Pacer) Waiting() (callers int, until time.Time) {
	if p == nil {
		return 0, until
	}
	until = time.Unix(0, p.sleepsUntil.Load())
	return int(p.waiting.Load()), until
}
