package labels

import (
	"context"
	"errors"

	"github.com/unless/unless/internal/erase"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

// Upkeep does what is due on a timeline and needs no handler. It takes the steps of a label's operations, and erases a
// key for which an erase-all has waited. It passes all other upkeep on, to the eraser or the rules.
func (o *Operations) Upkeep(ctx context.Context, last eventlog.Record) error {
	overwriting := erase.IsDue(last, o.log.Now())
	if last.Timeline.Kind == rules.OperationsKind && !overwriting {
		return o.proceed(ctx, last)
	}
	if mark := last.Marks.DueErase(last.Shard, &last.Timeline); mark != nil {
		visit := guard.Visit{Matcher: mark.Matcher(last.Shard)}
		_, err := visit.Apply(ctx, o.log, last, o.Erase)
		return err
	}
	if overwriting {
		return o.eraser.Finish(ctx, last)
	}
	_, _, err := o.log.ExecuteAfter(ctx, last, rules.Upkeep{})
	return err
}

// proceed is the upkeep of a label's timeline. Each step is a write, whose wake brings the next.
func (o *Operations) proceed(ctx context.Context, last eventlog.Record) error {
	var (
		stepped, expired bool
		failures         error
	)
	for _, op := range last.Timeline.Operations {
		if !o.isDue(op.WakeAt) {
			continue
		}
		if op.Done() {
			expired = true
			continue
		}
		stepped = true
		if err := o.step(ctx, last, op); !errors.Is(err, operation.ErrOvertaken) {
			failures = errors.Join(failures, err)
		}
	}
	switch {
	case expired:
		return errors.Join(failures, o.retire(ctx, last))
	case stepped:
		return failures
	default:
		_, _, err := o.log.ExecuteAfter(ctx, last, rules.Upkeep{})
		return err
	}
}

// retire drops a label's expired operations if no schedule can still need them, and otherwise asks for another wake.
func (o *Operations) retire(ctx context.Context, last eventlog.Record) error {
	horizon := o.log.Horizon()
	retention := o.log.Retention()
	ends, err := o.finder.ends(ctx)
	if err != nil {
		return err
	}
	applied := make([]uint64, len(ends))
	var group errgroup.Group
	for shard := range applied {
		group.Go(func() (err error) {
			applied[shard], err = o.guard.AppliedThrough(ctx, shard)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return o.execute(ctx, last, operation.Retire{Horizon: horizon, Retention: retention, Ends: ends, Applied: applied})
}
