package schedulertest

import (
	"context"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/faketime"
)

// WaitFor makes [Env.Advance] also wait for the given parts, before each move of the clock
// and before it returns. A part may be an sqltx.Outbox, which Advance then relays. It may
// also be a projections.Group or a projections.Projection, which the test must keep in Run.
func (e *Env) WaitFor(parts ...interface{ Sync(context.Context) error }) {
	e.t.Helper()
	for _, part := range parts {
		if part == nil {
			e.t.Fatalf("schedulertest: cannot wait for nil")
		}
		e.syncs = append(e.syncs, part.Sync)
	}
}

// world has all that Advance waits for.
func (e *Env) world() faketime.World {
	world := faketime.World{Time: e.time, Parts: e.syncs}
	for _, r := range e.running {
		world.Running = append(world.Running, engine.Of(r.scheduler))
	}
	for _, s := range e.namespaces {
		world.Namespaces = append(world.Namespaces, engine.Of(s))
	}
	return world
}
