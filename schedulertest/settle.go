package schedulertest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/engine"
)

const (
	// patience is how long, in real time, the engine may be busy at one moment of fake time.
	patience = 30 * time.Second
	// eagerLooks are made back to back, as most steps take less time than a sleep would.
	eagerLooks = 20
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

// settle waits until nothing happens without the clock, and returns when something next may.
func (e *Env) settle() time.Time {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	until, err := e.awaitAll(ctx)
	if err != nil && ctx.Err() != nil {
		e.t.Fatalf("schedulertest: still busy after %s at fake time %s; is a handler blocked? (%v)", patience, e.Now().Format(time.RFC3339Nano), err)
	}
	e.check("wait for the scheduler", err)
	return until
}

// awaitAll goes round the schedulers and the other parts until the logs stand still. A part can give work to another without
// a write to a log, as a subscriber does that writes to an outbox. So the logs must stand still for as many rounds as there are parts.
func (e *Env) awaitAll(ctx context.Context) (until time.Time, err error) {
	if len(e.syncs) == 0 {
		return e.awaitSchedulers(ctx)
	}
	before, err := e.logEnds(ctx)
	for still := 0; err == nil && still < len(e.syncs); {
		if until, err = e.awaitSchedulers(ctx); err != nil {
			return until, err
		}
		for _, sync := range e.syncs {
			if err := sync(ctx); err != nil {
				return until, err
			}
		}
		var after []uint64
		after, err = e.logEnds(ctx)
		still++
		if !slices.Equal(before, after) {
			before, still = after, 0
		}
	}
	return until, err
}

func (e *Env) awaitSchedulers(ctx context.Context) (time.Time, error) {
	engines := make([]*engine.Engine, len(e.running))
	for i, r := range e.running {
		engines[i] = engine.Of(r.scheduler)
	}
	for looks := 0; ; looks++ {
		resting, until, err := engine.RestTogether(ctx, engines...)
		if err == nil && !resting && looks >= eagerLooks {
			err = retry.Pause(ctx, time.Millisecond)
		}
		if resting || err != nil {
			return until, err
		}
	}
}

func (e *Env) logEnds(ctx context.Context) (ends []uint64, err error) {
	for _, s := range e.namespaces {
		for shard := range s.Store().Shards() {
			end, err := s.Store().End(ctx, shard, eventstore.Position{})
			if err != nil {
				return nil, fmt.Errorf("read the end of the log: %w", err)
			}
			ends = append(ends, end)
		}
	}
	return ends, nil
}
