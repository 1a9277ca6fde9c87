package eventlog

import (
	"context"
	"time"

	"github.com/unless/unless/internal/rules"
)

// Execute decides a command on its timeline and appends the result. It writes
// even if nothing changes, since only an acknowledged write proves that the
// state it decided on was current. Conflicts are retried until the context ends.
//
// The kind must be a valid name, as it becomes part of a subject. If the rules refuse the command, the record is
// the one that they refused it on. A command that erases belongs to package erase, as this only writes its marker.
func (s *Store) Execute(ctx context.Context, kind, key string, command rules.Command) (Record, rules.Decision, error) {
	return s.ExecuteAfter(ctx, Record{Timeline: rules.Timeline{Kind: kind, Key: key}}, command)
}

// ExecuteAfter is [Store.Execute] on the timeline of a record that the caller
// holds. It saves a read if that is still the last record.
func (s *Store) ExecuteAfter(ctx context.Context, known Record, command rules.Command) (Record, rules.Decision, error) {
	return s.Update(ctx, known, s.ChangeOf(command))
}

// ChangeOf returns the change that decides a command, and adds nothing to its record.
func (s *Store) ChangeOf(command rules.Command) Change {
	_, scheduling := command.(rules.Schedule)
	return Change{
		Decide:      func(last *Record) (Next, error) { return s.Decide(last, command) },
		Urgent:      isUrgent(command),
		likelyFirst: scheduling,
	}
}

// Decide has the rules decide a command on a timeline's last record. It stores nothing.
func (s *Store) Decide(last *Record, command rules.Command) (Next, error) {
	now := s.clock.Now().Truncate(time.Microsecond)
	horizon := s.ns.Horizon(now)
	decision, err := rules.Decide(last.Timeline, command, now, now.Sub(horizon))
	if err != nil {
		return Next{}, err
	}
	next := Next{Record: last.next(decision, now), Decision: decision}
	next.Purpose = purposeOf(last.Timeline, command, decision)
	next.planAnonymity(last)
	next.Marks = last.Marks.Since(horizon)
	if next.IsEraseMarker() {
		next.AwaitedBy = next.Marks.EndWaits(next.Shard, &next.Timeline, now)
	}
	return next, nil
}
