package rules

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// fireTimeWith returns the fire time that a digest is to have with these items.
func (t *Timeline) fireTimeWith(e *entry, items []item) time.Time {
	if e.Digest.Full {
		return e.askedAt()
	}
	return t.freeInstant(t.fireTimeOf(items), e)
}

// fireTimeOf is that of the latest item, unless its max_wait after the first ends sooner.
func (t *Timeline) fireTimeOf(items []item) time.Time {
	latest := items[len(items)-1]
	return capped(latest.dueAt(), t.firstStampOf(items), latest.MaxWait)
}

func (t *Timeline) firstStampOf(items []item) time.Time {
	first := items[0].IssuedAt
	for _, it := range items {
		first = min(first, it.IssuedAt)
		if earlier := t.earlierStamps(it); len(earlier) > 0 {
			first = min(first, earlier[0])
		}
	}
	return fromNanos(first)
}

// earlierStamps returns those of an item, with some more, and without those that a cancel has taken back.
func (t *Timeline) earlierStamps(it item, more ...int64) []int64 {
	stamps := slices.Concat(it.Earlier, more)
	if len(stamps) == 0 {
		return nil
	}
	hash := hashText(it.ID)
	for i := range t.Cancels {
		if c := &t.Cancels[i]; c.ID == "" && (c.Item == "" || c.Item == hash) {
			stamps = slices.DeleteFunc(stamps, func(stamp int64) bool { return stamp <= c.IssuedAt.UnixNano() })
		}
	}
	if len(stamps) == 0 {
		return nil
	}
	slices.Sort(stamps)
	return stamps[:min(len(stamps), maxEarlierStamps)]
}

// freeInstant returns the first fire time from due on that gives a digest a business key of its own.
// With another's, a handler would take it for a repeat, and its items would be lost.
func (t *Timeline) freeInstant(due time.Time, mover *entry) time.Time {
	if !due.After(t.DigestedThrough) {
		due = t.DigestedThrough.Add(time.Microsecond)
	}
	isTaken := func(e *entry) bool { return e != mover && e.State != action.StateCancelled && e.askedAt().Equal(due) }
	for t.first(isTaken) != nil {
		due = due.Add(time.Microsecond)
	}
	return due
}

// fireTimeAfterCancel is [Timeline.fireTimeWith] for the items that a cancel leaves. It keeps the time of a reschedule.
// It goes back no further than the cancel's stamp, or a deadline could have passed for the other items.
func (t *Timeline) fireTimeAfterCancel(e *entry, left []item, stamp time.Time) time.Time {
	if e.Digest.Full || e.Digest.Moved {
		return e.askedAt()
	}
	return t.freeInstant(later(t.fireTimeOf(left), sooner(roundUp(stamp), e.askedAt())), e)
}

// moveDigestAside keeps a new action from replacing a whole digest only because it has the same fire time.
func (d *decider) moveDigestAside(made *entry) {
	for e := range d.entries {
		if e != made && e.Digest != nil && isWaiting(e) && e.askedAt().Equal(made.askedAt()) {
			due := d.Timeline.freeInstant(e.askedAt(), e)
			moved := Event{ActionID: e.ID, DueAt: due, Reason: reasonDisplaced, Digest: &digestChange{}}
			d.emitAs(action.TaskRescheduled, moved)
		}
	}
}
