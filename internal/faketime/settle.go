package faketime

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/engine"
)

// eagerLooks are made back to back, as most steps take less time than a sleep would.
const eagerLooks = 20

// settle waits until nothing happens without the clock, and returns when something next may.
func (a *advance) settle(ctx context.Context) (time.Time, error) {
	patient, cancel := context.WithTimeout(ctx, a.Patience)
	defer cancel()
	until, err := a.awaitAll(patient)
	if err != nil && patient.Err() != nil && ctx.Err() == nil {
		cause := cmp.Or(a.awaited, fmt.Sprintf("is a handler blocked? (%v)", err))
		return until, &BusyError{Patience: a.Patience, At: a.Time.Now(), Cause: cause}
	}
	return until, err
}

// awaitAll goes round the engines and the other parts until the logs stand still. A part can give work to another
// without a write to a log, as a subscriber does that writes to an outbox. So the logs must stand still for as many
// rounds as there are parts.
func (a *advance) awaitAll(ctx context.Context) (until time.Time, err error) {
	var before []uint64
	for still := 0; ; still++ {
		if until, err = a.awaitEngines(ctx); err != nil {
			return until, err
		}
		parts, err := a.awaitParts(ctx)
		if parts == 0 || err != nil {
			return until, err
		}
		after, err := a.logEnds(ctx)
		if err != nil {
			return until, err
		}
		if !slices.Equal(before, after) {
			before, still = after, 0
		}
		if still >= parts {
			return until, nil
		}
	}
}

// awaitParts returns how many there are. An engine's subscriptions count as one.
func (a *advance) awaitParts(ctx context.Context) (count int, err error) {
	for _, e := range a.Running {
		hasAny, err := e.Subscriptions.Settle(ctx)
		if err != nil {
			return 0, err
		}
		if hasAny {
			count++
		}
	}
	for _, await := range a.Parts {
		if err := await(ctx); err != nil {
			return 0, err
		}
	}
	return count + len(a.Parts), nil
}

func (a *advance) awaitEngines(ctx context.Context) (time.Time, error) {
	for looks := 0; ; looks++ {
		resting, until, err := a.look(ctx)
		if err == nil && !resting && looks >= eagerLooks {
			err = retry.Pause(ctx, time.Millisecond)
		}
		if resting || err != nil {
			return until, err
		}
	}
}

// look reports whether the engines and the workers that pull are all at rest. It counts only if no worker has stirred
// meanwhile, since the engines rest while a worker has a job.
func (a *advance) look(ctx context.Context) (resting bool, until time.Time, err error) {
	watch := a.Time.Watch
	before, quiet := watch.Changes()
	job, held, err := watch.Held(ctx)
	if held {
		a.awaited = fmt.Sprintf("a worker has not finished its job of the kind %s and the key %q; "+
			"is its handler blocked, or has it died?", job.Kind, job.Key)
	}
	if held || !quiet || err != nil {
		return false, until, err
	}
	resting, until, err = engine.RestTogether(ctx, a.Running...)
	if err == nil && ctx.Err() == nil {
		a.awaited = ""
	}
	if !resting || a.awaitsSource() || a.awaitsClaim() {
		return false, until, err
	}
	after, _ := watch.Changes()
	return before == after, until, nil
}

func (a *advance) awaitsSource() bool {
	for _, e := range a.Running {
		if err := e.CatchUp.Failure(); err != nil && a.NeedsSources {
			a.awaited = err.Error()
			return true
		}
	}
	return false
}

func (a *advance) logEnds(ctx context.Context) (ends []uint64, err error) {
	for _, e := range a.Namespaces {
		for shard := range e.Reader.Shards() {
			end, err := e.Reader.End(ctx, shard, eventstore.Position{})
			if err != nil {
				return nil, fmt.Errorf("read the end of the log: %w", err)
			}
			ends = append(ends, end)
		}
	}
	return ends, nil
}
