// Package guard keeps an action from running once a cancel-all or an erase-all covers it.
//
// An operation also covers schedules that arrive after it, and those that its steps have not reached yet. The check
// before a claim keeps them from starting. The timekeeper's check deals with them at once, and the operation is not
// retired before it has. The guard only stops actions. It leaves an erase to the key's upkeep, so no caller waits for one.
package guard

import (
	"context"
	"errors"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/rules"
)

// Guard is that of one namespace. It is safe for concurrent use.
type Guard struct {
	log   *eventlog.Store
	index *index.Index
	reads sharedReads
}

// New returns the guard of a log.
func New(log *eventlog.Store, x *index.Index) *Guard {
	return &Guard{log: log, index: x, reads: sharedReads{next: map[rules.Label]*sharedRead{}}}
}

// Start claims what is due, after the operations of its labels have had their effect. There is no way round it:
// the rules refuse to start an action with a label unless the command says that it was checked.
//
// The operations are read after the action's record was seen. One that the read misses was therefore recorded after that
// record, so its steps reach the key, and race this claim by compare-and-set as any cancel does.
func (g *Guard) Start(ctx context.Context, last eventlog.Record, start rules.Start) (eventlog.Record, error) {
	for {
		var err error
		if labels := last.Timeline.StartLabels(); len(labels) > 0 {
			start.Checked = last.Seq
			last, err = g.check(ctx, last, labels)
			if err != nil {
				return eventlog.Record{}, err
			}
		}
		last, _, err = g.log.ExecuteAfter(ctx, last, start)
		if !errors.Is(err, rules.ErrUnchecked) {
			return last, err
		}
	}
}

// Keep gives a schedule in the mode keep. It must not give way to an action that an operation under way is about to cancel.
func (g *Guard) Keep(ctx context.Context, kind, key string, schedule rules.Schedule) (rules.Decision, error) {
	record, decision, err := g.log.Execute(ctx, kind, key, schedule)
	if err != nil || decision.Outcome != action.Duplicate {
		return decision, err
	}
	checked, err := g.Check(ctx, record)
	if err != nil {
		return rules.Decision{}, err
	}
	if checked.Seq == record.Seq {
		return decision, nil
	}
	_, decision, err = g.log.ExecuteAfter(ctx, checked, schedule)
	return decision, err
}

// Check applies the operations of their labels to all that may yet start on a timeline, and returns its last record.
// Whoever removes records that the timekeeper or an operation may not have read yet must call it.
func (g *Guard) Check(ctx context.Context, last eventlog.Record) (eventlog.Record, error) {
	labels := last.Timeline.StartLabels()
	if len(labels) == 0 {
		return last, nil
	}
	return g.check(ctx, last, labels)
}

func (g *Guard) check(ctx context.Context, last eventlog.Record, labels []rules.Label) (eventlog.Record, error) {
	ops, err := g.operationsOf(ctx, labels)
	if err != nil {
		return last, err
	}
	return g.Enforce(ctx, last, ops, nil)
}

// Enforce applies those operations to a key that have yet to stop or erase something on it, now or in the given records.
func (g *Guard) Enforce(ctx context.Context, last eventlog.Record, ops []rules.Operation, seqs []uint64) (eventlog.Record, error) {
	for i := range ops {
		v, err := NewVisit(ctx, g.log, &ops[i], &last, seqs)
		if err != nil {
			return last, err
		}
		stops := !v.Erase && v.Stops(last.Timeline)
		if !stops && !v.Erases(&last) {
			continue
		}
		v.StopOnly = true
		last, err = v.Apply(ctx, g.log, last, g.log.Update)
		if err != nil {
			return last, err
		}
	}
	return last, nil
}
