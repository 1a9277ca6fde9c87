package eventlog

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/keylock"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/rules"
)

// An operation also covers schedules that arrive after it, and those that its steps have not reached yet. The check
// before a claim keeps them from starting. The timekeeper's check deals with them at once, and the operation is not retired before it has.

const lateAtOnce = 32

// start claims what is due, after the operations of its labels have had their effect.
//
// The operations are read after the action's record was seen. One that the read misses was therefore recorded after that
// record, so its steps reach the key, and race this claim by compare-and-set as any cancel does.
func (s *Store) start(ctx context.Context, at Address, last Record, start rules.Start) (Record, rules.Decision, error) {
	for {
		if labels := last.Timeline.StartLabels(); len(labels) > 0 {
			start.Checked = last.Seq
			ops, err := s.operationsOf(ctx, labels)
			if err == nil {
				last, err = s.enforce(ctx, at, last, ops, nil)
			}
			if err != nil {
				return Record{}, rules.Decision{}, err
			}
		}
		record, decision, err := s.execute(ctx, last, start)
		if !errors.Is(err, rules.ErrUnchecked) {
			return record, decision, err
		}
		last = record
	}
}

// keep gives a schedule in the mode keep. It must not give way to an action that an operation under way is about to cancel.
func (s *Store) keep(ctx context.Context, at Address, known Record, schedule rules.Schedule) (Record, rules.Decision, error) {
	record, decision, err := s.execute(ctx, known, schedule)
	labels := record.Timeline.StartLabels()
	if err != nil || decision.Outcome != action.Duplicate || len(labels) == 0 {
		return record, decision, err
	}
	ops, err := s.operationsOf(ctx, labels)
	if err != nil {
		return Record{}, rules.Decision{}, err
	}
	enforced, err := s.enforce(ctx, at, record, ops, nil)
	if err != nil {
		return Record{}, rules.Decision{}, err
	}
	if enforced.Seq == record.Seq {
		return record, decision, nil
	}
	return s.execute(ctx, enforced, schedule)
}

// enforce applies those operations to a key that have yet to stop or erase something on it, now or in the given records.
func (s *Store) enforce(ctx context.Context, at Address, last Record, ops []rules.Operation, seqs []uint64) (_ Record, err error) {
	for i := range ops {
		v := visit{Matcher: rules.Matcher{Operation: &ops[i], Shard: at.number}, stopOnly: true}
		if v.trace, err = s.findTrace(ctx, v.Matcher, &last, seqs); err != nil {
			return last, err
		}
		if v.erases(&last) || !v.Erase && v.Stops(last.Timeline) {
			if last, err = s.apply(ctx, last, v); err != nil {
				return last, err
			}
		}
	}
	return last, nil
}

// ApplyOperations applies the operations of some labels to the schedules of a shard that have arrived with them.
func (s *Store) ApplyOperations(ctx context.Context, shard int, arrived map[rules.Label][]index.Stamped) error {
	var labels, keys errgroup.Group
	labels.SetLimit(lateAtOnce)
	keys.SetLimit(lateAtOnce)
	for label, records := range arrived {
		labels.Go(func() error {
			holder, err := s.readOperations(ctx, label, 0)
			for _, r := range records {
				if ops := holder.Timeline.Operations; slices.ContainsFunc(ops, func(o rules.Operation) bool { return o.Selects(r.Kind()) && !r.Stamp.After(o.IssuedAt) }) {
					keys.Go(func() error { return s.passOver(ctx, s.applyLate(ctx, Address{s.shards[shard], r.Name}, r.Seq, ops)) })
				}
			}
			return s.passOver(ctx, err)
		})
	}
	return errors.Join(labels.Wait(), keys.Wait())
}

// AppliedThrough returns the record through which a shard's timekeeper has applied operations, or 0 if that is not known.
func (s *Store) AppliedThrough(ctx context.Context, shard int) (uint64, error) {
	switch err := s.losses.Allow(ctx, shard); {
	case errors.Is(err, loss.ErrHeld):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return s.labels.Applied(ctx, shard)
}

// ApplyBeforeCarry does the timekeeper's check for a timeline whose old records are to be cut before the timekeeper has read them.
// It returns the timeline's last record.
func (s *Store) ApplyBeforeCarry(ctx context.Context, last Record) (Record, error) {
	labels := last.Timeline.StartLabels()
	if len(labels) == 0 {
		return last, nil
	}
	ops, err := s.operationsOf(ctx, labels)
	if err != nil {
		return last, err
	}
	return s.enforce(ctx, s.AddressOf(&last), last, ops, nil)
}

func (s *Store) applyLate(ctx context.Context, at Address, seq uint64, ops []rules.Operation) error {
	last, err := s.readIndexed(ctx, at, seq)
	if err == nil && last.Seq != 0 {
		_, err = s.enforce(ctx, at, last, ops, []uint64{seq})
	}
	return err
}

// rulesError is a visit that the rules could not decide, as for a series whose time zone this process does not know.
type rulesError struct{ error }

func (e rulesError) Unwrap() error { return e.error }

// passOver reports and drops an error that no retry would mend, as one key must not stop a shard's timers. Its claim is still checked.
func (s *Store) passOver(ctx context.Context, err error) error {
	if _, refused := errors.AsType[rulesError](err); refused {
		s.ns.Logger.WarnContext(ctx, "an operation could not be applied to a late schedule", "error", err)
		return nil
	}
	if s.ReportUnreadable(ctx, err) {
		return nil
	}
	return err
}

func (s *Store) operationsOf(ctx context.Context, labels []rules.Label) ([]rules.Operation, error) {
	if len(labels) == 1 {
		return s.readShared(ctx, labels[0])
	}
	found := make([][]rules.Operation, len(labels))
	var group errgroup.Group
	group.SetLimit(lateAtOnce)
	for i, label := range labels {
		group.Go(func() (err error) {
			found[i], err = s.readShared(ctx, label)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

// sharedReads lets the claims that wait for one label's operations share a read.
type sharedReads struct {
	mu sync.Mutex
	// next has, for each label, the read that has not begun yet. A claim may join only that one.
	next  map[rules.Label]*sharedRead
	turns keylock.Locks
}

type sharedRead struct {
	done bool
	ops  []rules.Operation
}

// readShared returns a label's operations from a read that begins after the call. The result is read-only.
func (s *Store) readShared(ctx context.Context, label rules.Label) ([]rules.Operation, error) {
	r := &s.sharedReads
	r.mu.Lock()
	read := r.next[label]
	if read == nil {
		read = new(sharedRead)
		r.next[label] = read
	}
	r.mu.Unlock()

	err := r.turns.Lock(ctx, string(label))
	r.mu.Lock()
	if r.next[label] == read {
		delete(r.next, label)
	}
	r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	defer r.turns.Unlock(string(label))
	if !read.done {
		last, err := s.readOperations(ctx, label, 0)
		if err != nil {
			return nil, err
		}
		read.done, read.ops = true, last.Timeline.Operations
	}
	return read.ops, nil
}
