package labels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

// stepSize is how many records a step takes from the index, and how many keys it deals with at once.
type stepSize struct{ records, keysAtOnce int }

func stepSizeOf(op *rules.Operation) stepSize {
	if op.Erase {
		return stepSize{records: 100, keysAtOnce: 8} // An erase rewrites a block for each record.
	}
	return stepSize{records: 1000, keysAtOnce: 250}
}

// step applies an operation to the next batch of keys, and then records that. A step that is cut short or taken twice
// does no harm: each key notes its answer and the step that counts it, and only one record of the step is accepted.
func (o *Operations) step(ctx context.Context, last eventlog.Record, op rules.Operation) error {
	if err := o.stepping.Lock(ctx, op.ID); err != nil {
		return err
	}
	defer o.stepping.Unlock(op.ID)

	label := rules.LabelOf(op.ID)
	newest, err := o.guard.ReadOperations(ctx, label, last.Seq)
	if err != nil {
		return err
	}
	current := operation.Find(newest.Timeline.Operations, op.ID)
	if newest.Seq > last.Seq && (current == nil || current.Steps != op.Steps) {
		return operation.ErrOvertaken
	}

	// The ends are from after the operation's record. What lies beyond them is left to the timekeepers, which see that record.
	w := walk{
		Query:    index.Query{Label: label, Kind: op.Kind, From: op.Cursor, Limit: stepSizeOf(&op).records},
		ends:     slices.Clone(op.Ends),
		together: true,
	}
	found, more, err := o.finder.walkOn(ctx, &w)
	if err != nil {
		return err
	}
	finish, err := o.visitAll(ctx, found, &op, finishedOf(last.Timeline.Operations))
	if err != nil {
		return fmt.Errorf("unless: apply operation %s: %w", op.ID, err)
	}
	finish.Ends = w.ends
	if more {
		finish.Next = &w.From
	}
	return o.execute(ctx, newest, finish)
}

func finishedOf(ops []rules.Operation) []rules.Operation {
	return slices.DeleteFunc(slices.Clone(ops), func(op rules.Operation) bool { return !op.Done() })
}

// visitAll applies an operation to the keys of some records, and returns the step with their answers.
func (o *Operations) visitAll(
	ctx context.Context, found []index.Found, op *rules.Operation, finished []rules.Operation,
) (operation.FinishStep, error) {
	finish := operation.FinishStep{ID: op.ID, Step: op.Steps + 1}
	var mu sync.Mutex
	group, visiting := errgroup.WithContext(ctx)
	group.SetLimit(stepSizeOf(op).keysAtOnce)
	for at, seqs := range o.byKey(found) {
		group.Go(func() error {
			mark, err := o.visit(visiting, at, seqs, op, finished)
			if errors.Is(err, eventlog.ErrDamaged) && o.log.ReportUnreadable(ctx, err) {
				return nil // Nothing on that key can start, and the others must not wait for it.
			}
			if err != nil || mark == nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			finish.Waiting = finish.Waiting || mark.Erasing
			if mark.Step == finish.Step {
				finish.Outcomes = finish.Outcomes.Plus(mark.Counts(op))
			}
			return nil
		})
	}
	err := group.Wait()
	return finish, err
}

// byKey returns the sequences of each timeline's records, oldest first.
func (o *Operations) byKey(found []index.Found) map[eventlog.Address][]uint64 {
	keys := map[eventlog.Address][]uint64{}
	for _, f := range found {
		at := o.log.Named(f.After.Shard, f.Name)
		keys[at] = append(keys[at], f.Seq)
	}
	return keys
}

// visit applies an operation to a key that has its label on the given records. It returns the key's mark, or nil.
func (o *Operations) visit(
	ctx context.Context, at eventlog.Address, seqs []uint64, op *rules.Operation, finished []rules.Operation,
) (*operation.Mark, error) {
	last, err := o.guard.ReadIndexed(ctx, at, seqs[len(seqs)-1])
	if err != nil || last.Seq == 0 {
		return nil, err
	}
	// A finished operation may later be merged into this one, so what it has yet to stop is stopped now.
	last, err = o.guard.Enforce(ctx, last, finished, nil)
	if err != nil {
		return nil, err
	}
	v, err := guard.NewVisit(ctx, o.log, op, &last, seqs)
	if err != nil {
		return nil, err
	}
	if !o.isNeeded(v, &last) {
		return last.Marks.Of(op.ID), nil
	}
	v.Step = op.Steps + 1
	v.StopOnly = !v.Erases(&last)
	write := o.Erase
	if v.StopOnly {
		write = o.log.Update
	}
	last, err = v.Apply(ctx, o.log, last, write)
	return last.Marks.Of(op.ID), err
}

// isNeeded reports whether a step's visit has anything to write.
func (o *Operations) isNeeded(v guard.Visit, last *eventlog.Record) bool {
	mark := last.Marks.Of(v.ID)
	switch {
	case mark != nil && mark.Step == 0:
		return true // The guard came first, and no step has counted its answer yet.
	case v.Erase:
		stillWaiting := mark != nil && mark.Erasing && v.MustWait(last.Timeline)
		return v.Erases(last) && !stillWaiting
	case mark == nil:
		return v.Matches(last.Timeline.Since(o.log.Horizon()))
	default:
		return v.Stops(last.Timeline)
	}
}
