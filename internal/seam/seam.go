// Package seam lets tests put a scheduler on another clock and ask whether it is
// at rest, and lets the outbox stamp an erase, without any of that being part of the scheduler's API.
package seam

import (
	"context"
	"time"

	"github.com/unless/unless/internal/clock"
)

// Seam travels in the context that is given to scheduler.New.
type Seam struct {
	Clock clock.Clock
	// SyncDelay, if it is not zero, is how long the broker is taken to need to get a write onto its disk.
	SyncDelay time.Duration
	// Rest is set by scheduler.New. It reports whether the scheduler has nothing
	// to do until the clock moves, and the earliest time at which it may have (zero for never).
	Rest func(context.Context) (resting bool, until time.Time, err error)
}

type key struct{}

// With returns a context that carries the seam.
func With(ctx context.Context, s *Seam) context.Context { return context.WithValue(ctx, key{}, s) }

// From returns the context's seam, or else one with the system's clock.
func From(ctx context.Context) *Seam {
	if s, ok := ctx.Value(key{}).(*Seam); ok {
		return s
	}
	return &Seam{Clock: clock.NewSystem(time.Now)}
}
