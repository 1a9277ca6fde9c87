// Package bulk carries out one command on many actions.
//
// A run has two passes. The first finds what matches, and is all that a dry run does. The second gives the commands.
// They are apart so that the total is known, and so that a run never meets what its own commands have made.
package bulk

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server/internal/index"
)

const (
	// A pass holds batchKeys keys in memory, and works on keysAtOnce of them at a time.
	batchKeys  = 256
	keysAtOnce = 32
	// maxErrorsInARow ends a run whose broker is away.
	maxErrorsInARow = 10
)

// Config has what a run needs of its server.
type Config struct {
	Scheduler *scheduler.Scheduler
	Index     *index.Index
	// Filter reads a request's filter, with words such as "today" as of a time.
	Filter func(wire.Filter, time.Time) (index.Filter, error)
	// ReadTimeout bounds each read of the log, and CatchUpTimeout each wait for the index.
	ReadTimeout, CatchUpTimeout time.Duration
	// Next says what will keep an action that was retried from running, if anything.
	Next func(context.Context, wire.RetryRequest, rules.Decision) *wire.Next
	// Describe puts an error in words for the caller.
	Describe func(error) string
}

// Run is one request. Only [Run.Report] and [Run.Durable] may be called while it is carried out.
type Run struct {
	config  Config
	request wire.BulkRequest
	engine  *engine.Engine
	scope   scope
	// asOf is zero unless this is a dry run by filter, or follows one.
	asOf         moment
	tally        *tally
	errorsInARow atomic.Int64
}

// New checks a request, and changes nothing.
func New(ctx context.Context, config Config, request wire.BulkRequest) (*Run, error) {
	r := &Run{config: config, request: request, engine: engine.Of(config.Scheduler)}
	if err := checkRequest(request, r.engine.Now()); err != nil {
		return nil, err
	}
	if request.Filter != nil {
		if err := r.readFilter(ctx); err != nil {
			return nil, err
		}
	}
	first := wire.BulkReport{ID: rand.Text(), DryRun: request.DryRun, Durable: r.scope.durable}
	if request.DryRun && request.Filter != nil {
		first.AsOf = r.asOf.String()
		first.NeedsAll = needsAll(request)
	}
	r.tally = newTally(first, request.Command)
	return r, nil
}

func (r *Run) readFilter(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, r.config.ReadTimeout)
	defer cancel()
	store := r.config.Scheduler.Store()
	switch {
	case r.request.AsOf != "":
		r.asOf, err = parseMoment(r.request.AsOf, store.Shards())
	case r.request.DryRun:
		r.asOf, err = presentMoment(ctx, store, r.engine.Now())
	}
	if err != nil {
		return err
	}
	now := r.engine.Now()
	if r.asOf.given() {
		now = r.asOf.At
	}
	filter, err := r.config.Filter(r.request.Filter.Parsed(), now)
	if err != nil {
		return err
	}
	if err := filter.Check(); err != nil {
		return err
	}
	r.scope = scopeOf(r.request, filter)
	return nil
}

// Report returns the counts so far.
func (r *Run) Report() wire.BulkReport { return r.tally.snapshot() }

// Durable reports whether an operation carries the command out.
func (r *Run) Durable() bool { return r.scope.durable }

// Do carries the run out. Once the context has ended it begins no further key, and returns the context's cause.
// It calls each for every action and series, one call at a time and in the order of the keys of each pass.
func (r *Run) Do(ctx context.Context, each func(wire.BulkItemLine)) error {
	r.tally.each = each
	var err error
	if r.request.DryRun {
		err = r.findAll(ctx, r.foresee)
	} else {
		err = r.carryOut(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *Run) foresee(found target) error {
	r.tally.expect(found.size())
	if found.Series != nil {
		r.tally.add(found.seriesResult(found.Series.left))
	}
	for _, m := range found.Matches {
		r.tally.add(found.result(m, m.listed, m.foreseen))
	}
	return nil
}

func (r *Run) carryOut(ctx context.Context) (err error) {
	plan, err := newPlan(r.config.Index.Dir())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plan.close()) }()
	began, sparesSome := r.engine.Now(), false
	err = r.findAll(ctx, func(found target) error {
		r.tally.expect(found.size())
		sparesSome = sparesSome || found.hasLater()
		return plan.add(r.reportLeft(found))
	})
	if err != nil {
		return err
	}
	if r.scope.durable {
		if err := r.operate(ctx, r.operationStamp(began, sparesSome)); err != nil {
			return err
		}
	}
	return inBatches(ctx, plan.targets, r.apply, func(results []result) error {
		for _, one := range results {
			r.tally.add(one)
		}
		return nil
	})
}

// reportLeft reports what needs no command, and returns the rest.
func (r *Run) reportLeft(found target) target {
	rest := target{Kind: found.Kind, Key: found.Key, Series: found.Series, SeriesOver: found.SeriesOver}
	if found.Series != nil && found.Series.left != "" {
		r.tally.add(found.seriesResult(found.Series.left))
		rest.Series = nil
	}
	for _, m := range found.Matches {
		cause := m.foreseen.cause
		// An operation's stamp may be in time for an action that has fired since the dry run.
		if cause == "" || r.scope.durable && cause != wire.LeftLater {
			rest.Matches = append(rest.Matches, m)
		} else {
			r.tally.add(found.result(m, m.listed, m.foreseen))
		}
	}
	return rest
}

// inBatches does the work for many keys at once, and hands the results on in the order of the keys.
// If some work fails, it still hands on the results of the rest.
func inBatches[Result any](
	ctx context.Context, source func(yield func(target) error) error,
	work func(context.Context, target) (Result, error), take func(Result) error,
) error {
	var batch []target
	flush := func() error {
		results := make([]*Result, len(batch))
		group, going := errgroup.WithContext(ctx)
		group.SetLimit(keysAtOnce)
		for i, one := range batch {
			group.Go(func() error {
				if err := going.Err(); err != nil {
					return err
				}
				// A command that was cut short would have no known outcome.
				result, err := work(context.WithoutCancel(ctx), one)
				results[i] = &result
				return err
			})
		}
		failure := group.Wait()
		batch = batch[:0]
		for _, result := range results {
			if result == nil {
				continue
			}
			if err := take(*result); err != nil {
				return err
			}
		}
		return failure
	}
	err := source(func(one target) error {
		batch = append(batch, one)
		if len(batch) < batchKeys {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// target is what matches on one key. Its exported fields are those that the second pass needs.
type target struct {
	Kind, Key string
	// Series is nil unless the key's series matches.
	Series *matchedSeries
	// SeriesOver says that the series is known to have ended before, though an occurrence may be left.
	SeriesOver bool
	// Matches is in the order of the fire times.
	Matches []match
}

type matchedSeries struct {
	ID string
	// left is empty if the series is to end.
	left wire.LeftCause
}

type match struct {
	ID string
	// State is the one in which it was found.
	State action.State

	listed   index.Listed
	foreseen verdict
}

func (t target) size() int {
	if t.Series != nil {
		return len(t.Matches) + 1
	}
	return len(t.Matches)
}

func (t target) hasLater() bool {
	for _, m := range t.Matches {
		if m.foreseen.cause == wire.LeftLater {
			return true
		}
	}
	return t.Series != nil && t.Series.left == wire.LeftLater
}

// endsSeriesOf reports whether the action is an occurrence of a series that is to end.
func (t target) endsSeriesOf(a action.Action) bool {
	return t.Series != nil && t.Series.left == "" && t.Series.ID == a.SeriesID
}
