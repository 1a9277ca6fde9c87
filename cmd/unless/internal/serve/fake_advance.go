package serve

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/faketime"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// fakeControl answers the test routes of one service.
type fakeControl struct {
	server *fakeServer
	time   *engine.FakeTime
	engine *engine.Engine
	// turn lets one advance go at a time.
	turn chan struct{}
	// lastFailedRow is the number of the last outbox row that an advance has told of.
	lastFailedRow int64
}

// Advance implements [engine.Control].
func (c *fakeControl) Advance(ctx context.Context, request wire.AdvanceRequest) (result wire.AdvanceResult, err error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return result, ctx.Err()
	}
	target, err := c.targetOf(request)
	if err != nil {
		return result, err
	}
	world, err := c.worldOf(request)
	if err != nil {
		return result, err
	}
	// The target is saved first, so that the clock cannot go back even after a kill.
	if err := c.server.saveClock(c.time, target); err != nil {
		return result, err
	}
	result.Unclaimed, err = world.Advance(ctx, target)
	result.Now = c.time.Now()
	if err := errors.Join(err, c.server.saveClock(c.time, result.Now)); err != nil {
		return result, err
	}
	err = c.addFindings(ctx, &result)
	return result, err
}

func (c *fakeControl) targetOf(request wire.AdvanceRequest) (time.Time, error) {
	now := c.time.Now()
	switch {
	case request.By == nil && request.To == nil:
		return now, input.Refuse("by", "or to is needed, to say how far the clock moves")
	case request.By != nil && request.To != nil:
		return now, input.Refuse("by", "cannot go with to")
	case request.By != nil && *request.By < 0:
		return now, input.Refuse("by", "must not be negative")
	case request.By != nil:
		target := now.Add(time.Duration(*request.By))
		return target, checkFakeYear("by", target)
	}
	target, err := parseFakeTime("to", *request.To)
	if err != nil || !target.Before(now) {
		return target, err
	}
	// The last advance may have gone this far past its own target, and /v1/time shows no nanoseconds.
	if now.Sub(target) < c.time.Lead()+time.Microsecond {
		return now, nil
	}
	return now, input.Refuse("to", "must not be before the clock, which is at %s", now.Format(time.RFC3339Nano))
}

func (c *fakeControl) worldOf(request wire.AdvanceRequest) (faketime.World, error) {
	engines := []*engine.Engine{c.engine}
	world := faketime.World{
		Time: c.time, Running: engines, Namespaces: engines, Workers: request.Workers, NeedsSources: true,
	}
	if request.Patience != nil {
		world.Patience = time.Duration(*request.Patience)
		if world.Patience <= 0 {
			return world, input.Refuse("patience", "must be above zero")
		}
	}
	for _, kind := range request.Workers {
		if !c.engine.Worker.LetsPull(kind) {
			return world, input.Refuse("workers", "has %.64q, but this server was not told to let workers pull it", kind)
		}
	}
	return world, nil
}
