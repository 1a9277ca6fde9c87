// Package labels finds the actions that have a tag or a tenant, and carries out cancel-all and erase-all on them.
//
// Its package index finds a label's records, operation has the rules of an operation's own state,
// and guard stops what an operation covers before its steps have come to it.
package labels

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/internal/erase"

	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/keylock"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

const (
	// stalledAfter is how long a waiting caller leaves the work to another process that makes no progress.
	stalledAfter = 2 * time.Second
	firstPoll    = time.Millisecond
	longestPoll  = 100 * time.Millisecond
)

// noOperationError is [eventlog.ErrNotFound] in other words.
type noOperationError struct{}

func (noOperationError) Error() string { return "unless: no such operation is remembered" }
func (noOperationError) Unwrap() error { return eventlog.ErrNotFound }

// Operations carries out the cancel-alls and erase-alls of one namespace. It is safe for concurrent use.
type Operations struct {
	log    *eventlog.Store
	finder *Finder
	guard  *guard.Guard
	eraser *erase.Eraser
	// stepping keeps this process from taking a step of an operation twice at once.
	stepping keylock.Locks
}

// NewOperations returns the operations on a log.
func NewOperations(log *eventlog.Store, finder *Finder, g *guard.Guard, eraser *erase.Eraser) *Operations {
	return &Operations{log: log, finder: finder, guard: g, eraser: eraser}
}

// Begin records an operation on its label's timeline, whose wake has a running process carry it out.
func (o *Operations) Begin(ctx context.Context, begin operation.Begin) (rules.Operation, error) {
	fence, err := o.finder.ends(ctx)
	if err != nil {
		return rules.Operation{}, eventlog.WriteError(err, false)
	}
	begin.Fence = fence
	write := o.log.Update
	if begin.Erase {
		write = o.Erase // It erases the reasons of the label's earlier operations.
	}
	var id string
	decide := func(last *eventlog.Record) (eventlog.Next, error) {
		next, decision, err := o.decide(last, begin)
		next.Purpose = broker.ForControl
		id = decision.ID
		return next, err
	}
	written, _, err := write(ctx, o.blank(begin.Label), eventlog.Change{Decide: decide})
	if err != nil {
		return rules.Operation{}, err
	}
	return *operation.Find(written.Timeline.Operations, id), nil
}

// Get returns an operation as it stands, or [eventlog.ErrNotFound].
func (o *Operations) Get(ctx context.Context, id string) (rules.Operation, error) {
	_, op, err := o.find(ctx, id)
	return op, err
}

func (o *Operations) find(ctx context.Context, id string) (eventlog.Record, rules.Operation, error) {
	last, err := o.guard.ReadOperations(ctx, rules.LabelOf(id), 0)
	if err != nil {
		return last, rules.Operation{}, err
	}
	op := operation.Find(last.Timeline.Operations, id)
	if op == nil || operation.Expired(op, o.log.Horizon()) {
		return last, rules.Operation{}, noOperationError{}
	}
	return last, *op, nil
}

// Await returns an operation once it is done. It takes the steps itself unless another process is taking them.
// With an error it returns the operation as it last stood.
func (o *Operations) Await(ctx context.Context, id string) (rules.Operation, error) {
	var (
		op rules.Operation
		// steps is how many the operation has had, unless another process has taken one since the last look.
		steps = -1
		// movedAt is when another process was last seen to have taken a step.
		movedAt time.Time
	)
	for polls := 0; ; polls++ {
		last, current, err := o.find(ctx, id)
		if err != nil {
			return op, err
		}
		op = current
		if op.Done() {
			return op, nil
		}
		if steps >= 0 && op.Steps != steps {
			movedAt = time.Now()
		}
		steps = op.Steps
		if time.Since(movedAt) > stalledAfter && o.isDue(op.WakeAt) {
			err := o.step(ctx, last, op)
			if err == nil {
				polls = 0
				steps++
				continue
			}
			if !errors.Is(err, operation.ErrOvertaken) && !errors.Is(err, eventlog.ErrStaleRead) {
				return op, err
			}
		}
		if err := retry.Pause(ctx, backoff.Doubled(firstPoll, longestPoll, polls)); err != nil {
			return op, err
		}
	}
}

// Erase erases on one key, and then hurries the erase-alls that waited for that key.
func (o *Operations) Erase(ctx context.Context, known eventlog.Record, change eventlog.Change) (eventlog.Record, rules.Decision, error) {
	written, decision, err := o.eraser.Erase(ctx, known, change)
	if err != nil {
		return written, decision, err
	}
	for _, id := range written.AwaitedBy {
		// If this fails, the operation looks again by itself.
		_ = o.execute(ctx, o.blank(rules.LabelOf(id)), operation.Hurry{ID: id})
	}
	return written, decision, nil
}

// execute decides a command on a label's timeline, and appends the result.
func (o *Operations) execute(ctx context.Context, known eventlog.Record, command operation.Command) error {
	decide := func(last *eventlog.Record) (eventlog.Next, error) {
		next, _, err := o.decide(last, command)
		return next, err
	}
	_, _, err := o.log.Update(ctx, known, eventlog.Change{Decide: decide})
	return err
}

func (o *Operations) decide(last *eventlog.Record, command operation.Command) (eventlog.Next, operation.Decision, error) {
	now := o.log.Now()
	retention := now.Sub(o.log.Namespace().Horizon(now))
	decision, err := operation.Decide(last.Timeline.Operations, command, now, retention)
	if err != nil {
		return eventlog.Next{}, decision, err
	}
	next, err := o.log.Decide(last, decision.SetOperations)
	return next, decision, err
}

// blank stands for a label's timeline, when none of its records is known.
func (o *Operations) blank(label rules.Label) eventlog.Record {
	at := o.log.Locate(rules.OperationsKind, string(label))
	return eventlog.Blank(at, rules.OperationsKind, string(label))
}

func (o *Operations) isDue(t time.Time) bool { return !t.IsZero() && !t.After(o.log.Now()) }
