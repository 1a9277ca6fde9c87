// Package clock is the one source of time for decisions and timers.
package clock

import (
	"context"
	"time"
)

// Clock tells the time and sets alarms.
type Clock interface {
	Now() time.Time
	// At calls ring, which must not block, once Now has reached t.
	At(t time.Time, ring func()) (stop func())
}

// Sleep returns once the clock has reached t, or with the context's error.
func Sleep(ctx context.Context, c Clock, t time.Time) error {
	for c.Now().Before(t) {
		rung := make(chan struct{})
		stop := c.At(t, func() { close(rung) })
		select {
		case <-rung:
		case <-ctx.Done():
			stop()
			return ctx.Err()
		}
	}
	return nil
}

// Bell wakes a loop. Rings that come while the loop is busy count as one.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Sooner returns the earlier time, where the zero time means never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
