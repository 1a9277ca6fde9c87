package rules

import (
	"time"

	"github.com/unless/unless/action"
)

// givesWay reports whether the action is a step that gives up when the next falls due.
func (e *entry) givesWay() bool { return e.Step != nil && !e.Step.OwnGiveUp }

func (e *entry) isStepAfter(earlier *entry) bool {
	return e.isStepWith(earlier) && e.Step.Number > earlier.Step.Number
}

// followNextSteps tells each step when the next falls due. It runs after a command's last event.
//
// The step keeps that time, since the key may forget the next step first, and an export may not have it.
func (t *Timeline) followNextSteps(now time.Time) {
	for i := range t.Entries {
		e := &t.Entries[i]
		hasGivenUp := !e.NextStepAt.IsZero() && !now.Before(e.NextStepAt) && e.hasStarted()
		if e.givesWay() && !e.State.Settled() && !hasGivenUp {
			e.NextStepAt = t.nextStepDue(e)
		}
	}
}

// nextStepDue returns the fire time of the next step that is not cancelled. If all the later ones are, the step gives
// up when it would have: a cancel must not let it run later than before.
func (t *Timeline) nextStepDue(e *entry) time.Time {
	var next, cancelled time.Time
	for i := range t.Entries {
		switch other := &t.Entries[i]; {
		case !other.DueAt.After(e.DueAt) || !other.isStepAfter(e):
		case other.State == action.StateCancelled:
			cancelled = sooner(cancelled, other.DueAt)
		default:
			next = sooner(next, other.DueAt)
		}
	}
	if next.IsZero() && e.NextStepAt.After(e.DueAt) {
		return e.NextStepAt
	}
	return orElse(next, cancelled)
}

// retryDeadline is the deadline of an action that has had an attempt. Steps that a window has moved to one opening
// each get their first attempt, but none holds up the next with a second.
func (t *Timeline) retryDeadline(e *entry) time.Time {
	waitsBehind := func(other *entry) bool { return isWaiting(other) && other.DueAt.Equal(e.DueAt) && other.isStepAfter(e) }
	if e.givesWay() && t.first(waitsBehind) != nil {
		return e.DueAt
	}
	return e.deadline()
}
