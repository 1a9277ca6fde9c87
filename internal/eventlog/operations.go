package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/rules"
)

const (
	// A step takes this many records from the index, and deals with this many keys at once. An erase rewrites a block for each record.
	cancelStep, cancelsAtOnce = 1000, 250
	eraseStep, erasesAtOnce   = 100, 8
	// stalledAfter is how long a waiting caller leaves the work to another process that makes no progress.
	stalledAfter         = 2 * time.Second
	longestOperationPoll = 100 * time.Millisecond
)

// noOperationError is [ErrNotFound] in other words.
type noOperationError struct{}

func (noOperationError) Error() string { return "unless: no such operation is remembered" }
func (noOperationError) Unwrap() error { return ErrNotFound }

// BeginOperation records a cancel-all or an erase-all on its label's timeline, whose wake has a running process carry it out.
func (s *Store) BeginOperation(ctx context.Context, begin rules.BeginOperation) (_ rules.Operation, err error) {
	if begin.Fence, err = s.ends(ctx); err != nil {
		return rules.Operation{}, WriteError(err, false)
	}
	update := s.Update
	if begin.Erase {
		update = s.Erase // It erases the reasons of the label's earlier operations.
	}
	at := s.Locate(rules.OperationsKind, string(begin.Label))
	record, decision, err := update(ctx, Blank(at, rules.OperationsKind, string(begin.Label)), s.ChangeOf(begin))
	if err != nil {
		return rules.Operation{}, err
	}
	return *record.Timeline.Operation(decision.OperationID), nil
}

// ends returns the last sequence of each shard.
func (s *Store) ends(ctx context.Context) ([]uint64, error) {
	ends := make([]uint64, len(s.shards))
	var group errgroup.Group
	for shard := range ends {
		group.Go(func() (err error) {
			ends[shard], err = s.labels.LogEnd(ctx, shard)
			return err
		})
	}
	return ends, group.Wait()
}

func (s *Store) readOperations(ctx context.Context, label rules.Label, known uint64) (Record, error) {
	return s.ReadKey(ctx, s.Locate(rules.OperationsKind, string(label)), rules.OperationsKind, string(label), known)
}

// Operation returns an operation as it stands, or [ErrNotFound].
func (s *Store) Operation(ctx context.Context, id string) (rules.Operation, error) {
	_, op, err := s.findOperation(ctx, id)
	return op, err
}

func (s *Store) findOperation(ctx context.Context, id string) (Record, rules.Operation, error) {
	last, err := s.readOperations(ctx, rules.LabelOf(id), 0)
	if err != nil {
		return last, rules.Operation{}, err
	}
	if op := last.Timeline.Operation(id); op != nil && !op.Expired(s.Horizon()) {
		return last, *op, nil
	}
	return last, rules.Operation{}, noOperationError{}
}

// AwaitOperation returns an operation once it is done. It takes the steps itself unless another process is taking them.
// With an error it returns the operation as it last stood.
func (s *Store) AwaitOperation(ctx context.Context, id string) (op rules.Operation, err error) {
	var movedAt time.Time
	for polls, steps := 0, -1; ; polls++ {
		last, now, err := s.findOperation(ctx, id)
		if err != nil {
			return op, err
		}
		if op = now; op.Done() {
			return op, nil
		}
		if steps >= 0 && op.Steps != steps {
			movedAt = time.Now()
		}
		if steps = op.Steps; time.Since(movedAt) > stalledAfter && isDue(op.WakeAt, s.clock.Now()) {
			switch err := s.step(ctx, last, op); {
			case err == nil:
				polls, steps = 0, steps+1
				continue
			case !errors.Is(err, rules.ErrOvertaken) && !errors.Is(err, ErrStaleRead):
				return op, err
			}
		}
		if err := retry.Pause(ctx, backoff.Doubled(firstPoll, longestOperationPoll, polls)); err != nil {
			return op, err
		}
	}
}

// continueOperations is the upkeep of a label's timeline. Each step is a write, whose wake brings the next.
func (s *Store) continueOperations(ctx context.Context, last Record) (err error) {
	stepped, expired := false, false
	for _, op := range last.Timeline.Operations {
		switch {
		case !isDue(op.WakeAt, s.clock.Now()):
		case op.Done():
			expired = true
		default:
			stepErr := s.step(ctx, last, op)
			if stepped = true; !errors.Is(stepErr, rules.ErrOvertaken) {
				err = errors.Join(err, stepErr)
			}
		}
	}
	if expired {
		return errors.Join(err, s.retire(ctx, last))
	}
	if !stepped {
		_, _, err = s.ExecuteAfter(ctx, last, rules.Upkeep{})
	}
	return err
}

// retire drops a label's expired operations if no schedule can still need them, and otherwise asks for another wake.
func (s *Store) retire(ctx context.Context, last Record) (err error) {
	retire := rules.RetireOperations{Horizon: s.Horizon(), Retention: s.Retention(), Applied: make([]uint64, len(s.shards))}
	if retire.Ends, err = s.ends(ctx); err != nil {
		return err
	}
	var group errgroup.Group
	for shard := range s.shards {
		group.Go(func() (err error) {
			retire.Applied[shard], err = s.AppliedThrough(ctx, shard)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, _, err = s.ExecuteAfter(ctx, last, retire)
	return err
}

// step applies an operation to the next batch of keys, and then records that. A step that is cut short or taken twice
// does no harm: each key notes its answer and the step that counts it, and only one record of the step is accepted.
func (s *Store) step(ctx context.Context, last Record, op rules.Operation) error {
	if err := s.stepping.Lock(ctx, op.ID); err != nil {
		return err
	}
	defer s.stepping.Unlock(op.ID)
	label := rules.LabelOf(op.ID)
	now, err := s.readOperations(ctx, label, last.Seq)
	if err != nil {
		return err
	}
	if current := now.Timeline.Operation(op.ID); now.Seq > last.Seq && (current == nil || current.Steps != op.Steps) {
		return rules.ErrOvertaken
	}
	// The ends are from after the operation's record. What lies beyond them is left to the timekeepers, which see that record.
	w := walk{Query: index.Query{Label: label, Kind: op.Kind, From: op.Cursor, Limit: cancelStep}, ends: slices.Clone(op.Ends), together: true}
	atOnce := cancelsAtOnce
	if op.Erase {
		w.Limit, atOnce = eraseStep, erasesAtOnce
	}
	found, more, err := s.walkOn(ctx, &w)
	if err != nil {
		return err
	}
	finish := rules.FinishStep{ID: op.ID, Step: op.Steps + 1, Ends: w.ends}
	if more {
		finish.Next = &w.From
	}
	finished := slices.DeleteFunc(slices.Clone(last.Timeline.Operations), func(o rules.Operation) bool { return !o.Done() })
	var mu sync.Mutex
	group, visiting := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for key, seqs := range s.byKey(found) {
		group.Go(func() error {
			mark, err := s.visitInStep(visiting, key, seqs, &op, finished)
			if errors.Is(err, ErrDamaged) && s.ReportUnreadable(ctx, err) {
				return nil // Nothing on that key can start, and the others must not wait for it.
			}
			mu.Lock()
			defer mu.Unlock()
			finish.Waiting = finish.Waiting || mark.Erasing
			if mark.Step == finish.Step {
				finish.Outcomes = finish.Outcomes.Plus(outcomesOf(&op, mark))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("unless: apply operation %s: %w", op.ID, err)
	}
	_, _, err = s.ExecuteAfter(ctx, now, finish)
	return err
}

// outcomesOf returns what one key adds to an operation's counts.
func outcomesOf(op *rules.Operation, m mark) rules.Counts {
	switch {
	case m.Erasing:
		return m.Outcomes.With(action.Stopping, 1)
	case op.Erase:
		return m.Outcomes.With(action.Erased, 1)
	default:
		return m.Outcomes
	}
}

// byKey returns the sequences of each timeline's records, oldest first.
func (s *Store) byKey(found []index.Found) map[Address][]uint64 {
	keys := map[Address][]uint64{}
	for _, f := range found {
		at := Address{shard: s.shards[f.After.Shard], name: f.Name}
		keys[at] = append(keys[at], f.Seq)
	}
	return keys
}

// hurry tells the erase-alls that waited for a key that it has been erased. If that fails, they look again by themselves.
func (s *Store) hurry(ctx context.Context, ids []string) {
	for _, id := range ids {
		_, _, _ = s.Execute(ctx, rules.OperationsKind, string(rules.LabelOf(id)), rules.HurryOperation{ID: id})
	}
}
