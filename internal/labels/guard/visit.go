package guard

import (
	"cmp"
	"context"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

// Visit applies an operation to one key, and notes that in a mark.
type Visit struct {
	rules.Matcher
	// Step is the one that is to count the answer, or 0 for a visit by anything else.
	Step int
	// StopOnly leaves an erase to the key's upkeep, for a caller that must not wait for the overwriting.
	StopOnly bool
	// trace is a record that has a matching action which the key may have forgotten, or 0.
	trace uint64
}

// NewVisit returns an operation's visit to a key that has its label on the given records.
func NewVisit(ctx context.Context, log *eventlog.Store, op *rules.Operation, last *eventlog.Record, seqs []uint64) (Visit, error) {
	matcher := rules.Matcher{Operation: op, Shard: log.AddressOf(last).Shard()}
	trace, err := findTrace(ctx, log, matcher, last, seqs)
	return Visit{Matcher: matcher, trace: trace}, err
}

// findTrace returns one of the given records in which an erase-all matches something that the key no longer remembers, or 0.
func findTrace(ctx context.Context, log *eventlog.Store, m rules.Matcher, last *eventlog.Record, seqs []uint64) (uint64, error) {
	if !m.Erase || !m.Selects(last.Timeline.Kind) || m.Matches(last.Timeline) {
		return 0, nil
	}
	for _, seq := range seqs {
		if seq <= last.LastErased() {
			continue
		}
		old, err := log.ReadAt(ctx, *last, seq)
		if err != nil {
			return 0, err
		}
		if m.Matches(old.Timeline) || m.MatchesEvents(old.Events, seq) {
			return seq, nil
		}
	}
	return 0, nil
}

// Erases reports whether the visit is to erase the key whose last record is given. An erase leaves no match, so it is
// not repeated.
func (v Visit) Erases(last *eventlog.Record) bool {
	if !v.Erase {
		return false
	}
	mark := last.Marks.Of(v.ID)
	waiting := mark != nil && mark.Erasing
	return waiting || v.trace > last.LastErased() || v.Matches(last.Timeline)
}

// Write is [eventlog.Store.Update], or the like of it that also overwrites what its change erases.
type Write func(ctx context.Context, known eventlog.Record, change eventlog.Change) (eventlog.Record, rules.Decision, error)

// Apply writes the visit, and tells a handler that it has asked to stop.
func (v Visit) Apply(ctx context.Context, log *eventlog.Store, known eventlog.Record, write Write) (eventlog.Record, error) {
	decide := func(last *eventlog.Record) (eventlog.Next, error) {
		next, err := log.Decide(last, v.command(last))
		if err != nil {
			return eventlog.Next{}, rulesError{err}
		}
		v.note(last, &next)
		return next, nil
	}
	written, _, err := write(ctx, known, eventlog.Change{Decide: decide, Urgent: true})
	if err == nil && slices.ContainsFunc(written.Events, asksToStop) {
		log.AskToStop(written.Timeline.Kind, written.Timeline.Key)
	}
	return written, err
}

func asksToStop(e rules.Event) bool { return e.Type == action.TaskStopRequested }

// rulesError is a visit that the rules could not decide, as for a series whose time zone this process does not know.
type rulesError struct{ error }

func (e rulesError) Unwrap() error { return e.error }

// command returns what the visit asks of the rules.
func (v Visit) command(last *eventlog.Record) rules.Command {
	switch {
	case !v.Erase:
		return rules.CancelMatching{Matcher: v.Matcher}
	case v.Erases(last):
		return rules.EraseMatching{Matcher: v.Matcher, StopOnly: v.StopOnly}
	default:
		return rules.Upkeep{}
	}
}

// note keeps the key's first answer, since a later visit may find its actions in other states.
func (v Visit) note(last *eventlog.Record, next *eventlog.Next) {
	erases := v.Erases(last)
	if next.Marks.Of(v.ID) == nil {
		outcomes := v.count(next.Decision)
		if !erases && outcomes == nil {
			return
		}
		next.Marks = append(next.Marks, operation.Mark{Operation: v.ID, At: next.At, Outcomes: outcomes})
	}
	mark := next.Marks.Of(v.ID)
	mark.Step = cmp.Or(mark.Step, v.Step)
	if erases && !next.IsEraseMarker() {
		mark.Erasing = true
		mark.IssuedAt = v.IssuedAt
		mark.Unstamped = v.Unstamped
		mark.Fence = v.ShardFence()
	}
	next.Marks = next.Marks.Bounded()
}

// count returns a cancel's answers, or what an erase spares.
func (v Visit) count(decision rules.Decision) (counts rules.Counts) {
	if v.Erase {
		if len(decision.Spared) == 0 {
			return nil
		}
		return counts.With(action.Spared, len(decision.Spared))
	}
	for _, answer := range decision.Answers {
		// A count does not show the action's state, so it must tell what force can still stop from what is over.
		if answer.Outcome == action.TooLate && answer.Action.State.Settled() {
			answer.Outcome = action.AlreadyEnded
		}
		counts = counts.With(answer.Outcome, 1)
	}
	if counts == nil && decision.SeriesEnded {
		return counts.With(action.Cancelled, 1)
	}
	return counts
}
