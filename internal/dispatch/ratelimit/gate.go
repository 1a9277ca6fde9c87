package ratelimit

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/clock"
)

// Gate makes one kind's starts wait for its own limit, a shared one, or both.
type Gate struct {
	clock clock.Clock
	// last gives the time of a start. If there are two limits, first is the kind's own.
	first, last *Limiter

	sleepsUntil atomic.Int64
	// turn lets callers in one at a time.
	turn chan struct{}
}

// NewGate returns nil if both limiters are nil. No other gate may use own.
func NewGate(clk clock.Clock, own, shared *Limiter) *Gate {
	g := &Gate{clock: clk, last: shared, turn: make(chan struct{}, 1)}
	switch {
	case own == nil && shared == nil:
		return nil
	case shared == nil:
		g.last = own
	case own != nil:
		// A slot can be postponed only while no later one has been given out.
		g.first, own.lead = own, blockSpan
	}
	return g
}

// Wait returns a slot once its time has come.
func (g *Gate) Wait(ctx context.Context) (slot time.Time, err error) {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return slot, ctx.Err()
	}
	for {
		slot, usable, err := g.reserve(ctx)
		if err == nil && usable {
			err = g.sleep(ctx, slot)
		}
		if err != nil || usable && g.Fresh(slot) {
			return slot, err
		}
	}
}

// reserve finds a time that suits every limit. The kind's own limit comes first, so that a slow kind holds no
// shared slot while it waits. Its slot then moves to the shared one, or the next start could follow too closely.
func (g *Gate) reserve(ctx context.Context) (slot time.Time, usable bool, err error) {
	var own time.Time
	if g.first != nil {
		if own, err = g.take(ctx, g.first); err == nil {
			err = g.sleep(ctx, own)
		}
		if err != nil {
			return slot, false, err
		}
	}
	if slot, err = g.take(ctx, g.last); err != nil || g.first == nil {
		return slot, err == nil, err
	}
	if slot.Sub(own) <= blockSpan && g.first.fresh(own) {
		return slot, true, nil
	}
	usable, err = g.first.postpone(ctx, slot)
	return slot, usable, err
}

func (g *Gate) take(ctx context.Context, l *Limiter) (time.Time, error) {
	for {
		slot, comeBack, err := l.take(ctx)
		if err != nil || comeBack.IsZero() {
			return slot, err
		}
		if err := g.sleep(ctx, comeBack); err != nil {
			return slot, err
		}
	}
}

func (g *Gate) sleep(ctx context.Context, until time.Time) error {
	g.sleepsUntil.Store(until.UnixNano())
	return clock.Sleep(ctx, g.clock, until)
}

// Fresh reports whether a slot may still be used. One that is used late would crowd the next.
func (g *Gate) Fresh(slot time.Time) bool {
	return g.last.fresh(slot) && (g.first == nil || g.first.fresh(slot))
}

// SleepsUntil returns the time that a caller last waited for.
func (g *Gate) SleepsUntil() time.Time { return time.Unix(0, g.sleepsUntil.Load()) }
