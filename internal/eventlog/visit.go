package eventlog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/timers/hint"
)

// maxMarks is how many operations a key notes. With more under way at once, one might count the key twice.
const maxMarks = 16

type mark = record.Mark

// visit applies an operation to one key, and notes that in a mark.
type visit struct {
	rules.Matcher
	// step is the one that is to count the answer, or 0 for a visit by anything else.
	step int
	// trace is a record that has a matching action which the key may have forgotten, or 0.
	trace uint64
	// stopOnly leaves an erase to the key's upkeep, for a caller that must not wait for the overwriting.
	stopOnly bool
}

func (r *Record) mark(id string) *mark {
	if i := slices.IndexFunc(r.Marks, func(m mark) bool { return m.Operation == id }); i >= 0 {
		return &r.Marks[i]
	}
	return nil
}

// pendingErase returns the mark of an erase-all that no longer has to wait for anything on the key, or nil.
func (r *Record) pendingErase() *mark {
	for i := range r.Marks {
		if m := &r.Marks[i]; m.Erasing && !r.matcherOf(m).MustWait(r.Timeline) {
			return m
		}
	}
	return nil
}

// matcherOf returns the erase-all for which a mark waits.
func (r *Record) matcherOf(m *mark) rules.Matcher {
	fence := make([]uint64, r.Shard+1)
	fence[r.Shard] = m.Fence
	op := &rules.Operation{ID: m.Operation, Erase: true, Stamp: rules.Stamp{IssuedAt: m.IssuedAt, Unstamped: m.Unstamped}, Fence: fence}
	return rules.Matcher{Operation: op, Shard: r.Shard}
}

// erases reports whether the visit is to erase the key whose last record is given. An erase leaves no match, so it is not repeated.
func (v visit) erases(last *Record) bool {
	m := last.mark(v.ID)
	return v.Erase && (m != nil && m.Erasing || v.trace > last.LastErased() || v.Matches(last.Timeline))
}

// on returns what the visit asks of the rules.
func (v visit) on(last *Record) rules.Command {
	switch {
	case !v.Erase:
		return rules.CancelMatching{Matcher: v.Matcher}
	case v.erases(last):
		return rules.EraseMatching{Matcher: v.Matcher, StopOnly: v.stopOnly}
	default:
		return rules.Upkeep{}
	}
}

// note keeps the key's first answer, since a later visit may find its actions in other states.
func (v visit) note(last, next *Record, decision rules.Decision) {
	erases := v.erases(last)
	if next.mark(v.ID) == nil {
		m := mark{Operation: v.ID, At: next.At}
		if !v.Erase {
			m.Outcomes = countAnswers(decision)
		} else if len(decision.Kept) > 0 {
			m.Outcomes = m.Outcomes.With(action.Kept, len(decision.Kept))
		}
		if !erases && m.Outcomes == nil {
			return
		}
		next.Marks = append(next.Marks, m)
	}
	m := next.mark(v.ID)
	m.Step = cmp.Or(m.Step, v.step)
	if erases && !next.IsEraseMarker() {
		m.Erasing, m.IssuedAt, m.Unstamped, m.Fence = true, v.IssuedAt, v.Unstamped, v.ShardFence()
	}
	if len(next.Marks) > maxMarks {
		// If all are waiting to erase the key, the operation of the one that goes looks again by itself.
		oldest := max(slices.IndexFunc(next.Marks, func(m mark) bool { return !m.Erasing }), 0)
		next.Marks = slices.Delete(next.Marks, oldest, oldest+1)
	}
}

func countAnswers(decision rules.Decision) (counts rules.Counts) {
	for _, answer := range decision.Answers {
		counts = counts.With(answer.Outcome, 1)
	}
	if counts == nil && decision.SeriesEnded {
		return counts.With(action.Cancelled, 1)
	}
	return counts
}

// keepMarks gives a new record those of the last that are still needed. Any erase that leaves an erase-all nothing to match ends its wait.
func (r *Record) keepMarks(last *Record, horizon time.Time) {
	for _, m := range last.Marks {
		if m.Erasing && r.IsEraseMarker() && !r.matcherOf(&m).Matches(r.Timeline) {
			m = mark{Operation: m.Operation, At: r.At, Step: m.Step, Outcomes: m.Outcomes}
			r.AwaitedBy = append(r.AwaitedBy, m.Operation)
		}
		if m.Erasing || !m.At.Before(horizon) {
			r.Marks = append(r.Marks, m)
		}
	}
}

// visitInStep applies an operation to a key that has its label on the given records, and returns the key's mark, or the zero value.
func (s *Store) visitInStep(ctx context.Context, at Address, seqs []uint64, op *rules.Operation, finished []rules.Operation) (mark, error) {
	last, err := s.readIndexed(ctx, at, seqs[len(seqs)-1])
	if err != nil || last.Seq == 0 {
		return mark{}, err
	}
	// A finished operation may later be merged into this one, so what it has yet to stop is stopped now.
	if last, err = s.enforce(ctx, at, last, finished, nil); err != nil {
		return mark{}, err
	}
	v := visit{Matcher: rules.Matcher{Operation: op, Shard: at.number}, step: op.Steps + 1}
	if v.trace, err = s.findTrace(ctx, v.Matcher, &last, seqs); err != nil {
		return mark{}, err
	}
	var needed bool
	switch m := last.mark(op.ID); {
	case m != nil && m.Step == 0:
		needed = true
	case op.Erase:
		needed = v.erases(&last) && (m == nil || !m.Erasing || !v.MustWait(last.Timeline))
	case m == nil:
		needed = v.Matches(last.Timeline.Since(s.Horizon()))
	default:
		needed = v.Stops(last.Timeline)
	}
	if needed {
		v.stopOnly = !v.erases(&last)
		if last, err = s.apply(ctx, last, v); err != nil {
			return mark{}, err
		}
	}
	return *cmp.Or(last.mark(op.ID), &mark{}), nil
}

// readIndexed returns the last record of a timeline that had one at seq. Its Seq is 0 if that is gone for good.
func (s *Store) readIndexed(ctx context.Context, at Address, seq uint64) (Record, error) {
	last, err := s.Read(ctx, at, seq)
	if err != nil || last.Seq >= seq {
		return last, err
	}
	gone, err := s.CheckMissing(ctx, at, hint.Hint{Shard: at.number, Name: at.name, Seq: seq})
	if err == nil && !gone {
		err = ErrStaleRead
	}
	return last, err
}

// findTrace returns one of the given records in which an erase-all matches something that the key no longer remembers, or 0.
func (s *Store) findTrace(ctx context.Context, m rules.Matcher, last *Record, seqs []uint64) (uint64, error) {
	if !m.Erase || !m.Selects(last.Timeline.Kind) || m.Matches(last.Timeline) {
		return 0, nil
	}
	for _, seq := range seqs {
		if seq <= last.LastErased() {
			continue
		}
		old, err := s.ReadAt(ctx, *last, seq)
		if err != nil {
			return 0, err
		}
		if m.Matches(old.Timeline) || m.MatchesEvents(old.Events, seq) {
			return seq, nil
		}
	}
	return 0, nil
}

// apply writes a visit, and tells a handler that it has asked to stop.
func (s *Store) apply(ctx context.Context, last Record, v visit) (Record, error) {
	update := s.Update
	if v.Erase && !v.stopOnly {
		update = s.Erase
	}
	decide := func(last *Record) (Next, error) {
		next, err := s.Decide(last, v.on(last))
		if err != nil {
			return Next{}, rulesError{err}
		}
		v.note(last, &next.Record, next.Decision)
		return next, nil
	}
	next, _, err := update(ctx, last, Change{Decide: decide, Urgent: true})
	if err == nil && s.AskToStop != nil && slices.ContainsFunc(next.Events, func(e rules.Event) bool { return e.Type == action.TaskStopRequested }) {
		s.AskToStop(next.Timeline.Kind, next.Timeline.Key)
	}
	return next, err
}

// erasePending is the upkeep of a key whose erase has waited.
func (s *Store) erasePending(ctx context.Context, last Record, m *mark) error {
	_, err := s.apply(ctx, last, visit{Matcher: last.matcherOf(m)})
	return err
}
