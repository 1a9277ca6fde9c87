package engine

import (
	"context"
	"slices"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/timers"
)

// Rest is [RestTogether] for an engine that runs alone.
func (e *Engine) Rest(ctx context.Context) (resting bool, until time.Time, err error) {
	return RestTogether(ctx, e)
}

// RestTogether reports whether engines on one clock have nothing to do until it moves, and the earliest time at which they may (zero
// for never). It looks at the timers first: only a hint that finishes meanwhile, in any of the engines, can give them more to do.
func RestTogether(ctx context.Context, engines ...*Engine) (resting bool, until time.Time, err error) {
	finished := func() (sum uint64) {
		for _, e := range engines {
			sum += e.Worker.Finished()
		}
		return sum
	}
	before := finished()
	keepers := map[string][]*timers.Keeper{}
	for _, e := range engines {
		if err := e.CatchUp.Settle(ctx); err != nil {
			return false, until, err
		}
		keepers[e.Namespace.Name] = append(keepers[e.Namespace.Name], e.Timers)
	}
	for _, ofNamespace := range keepers {
		resting, next, err := ofNamespace[0].Rest(ctx, ofNamespace[1:]...)
		if !resting {
			return false, until, err
		}
		until = clock.Sooner(until, next)
	}
	// What one worker reports may bring a grant to another that was asked before it, so those are asked again.
	for _, e := range slices.Concat(engines, engines[:max(len(engines)-1, 0)]) {
		resting, next, err := e.Worker.Rest(ctx)
		if !resting {
			return false, until, err
		}
		until = clock.Sooner(until, next)
	}
	return finished() == before, until, nil
}
