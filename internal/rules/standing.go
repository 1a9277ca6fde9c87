package rules

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
)

// Standing is what a timeline knows of why an action has not run, beyond the action's own fields.
// It does not depend on the time, so it holds until the next record. For most actions it is zero.
type Standing struct {
	// Running says that an attempt of its undo is under way, which its state does not show.
	Running bool `json:"running,omitempty"`
	// Behind says that another action of the key has its turn first.
	Behind bool `json:"behind,omitempty"`
	// SeriesPaused says that the action is a waiting occurrence of a paused series.
	SeriesPaused bool `json:"series_paused,omitempty"`
	// MovedByWindow says that its fire time is an opening of its window, and Postponed that its next attempt's is.
	MovedByWindow bool `json:"moved_by_window,omitempty"`
	Postponed     bool `json:"postponed,omitempty"`

	// End is set if the rules ended the action, and not a cancel or its handler.
	End End `json:"end,omitempty"`
	// Deadline is set if one ended it, or will before its next attempt.
	// Limit is the start_within or the give_up_after that ended it.
	Deadline time.Time     `json:"deadline,omitzero"`
	Limit    time.Duration `json:"limit,omitempty"`
}

// End is a cause for which the rules end an action.
type End string

// The first three are deadlines. The others are the reasons of the events.
const (
	EndedByStartWithin End = "start_within"
	EndedByGiveUpAfter End = "give_up_after"
	EndedByNextStep    End = "next_step"

	EndedByReplace  End = reasonReplaced
	EndedBySkip     End = reasonSkipped
	EndedByOther    End = reasonDisplaced
	EndedByPause    End = reasonPaused
	EndedByCatchUp  End = reasonCatchUp
	EndedByOverdue  End = ReasonTooManyOverdue
	EndedByFailures End = reasonTooManyFailed
)

// Standing returns the zero value for an action that is not remembered.
func (t Timeline) Standing(id string) Standing {
	e := t.find(id)
	switch {
	case e == nil:
		return Standing{}
	case e.Lease != nil:
		return Standing{Running: e.State == action.StateCompensating}
	case e.State.Live():
		return Standing{
			Deadline:      t.deadlineBeforeAttempt(e),
			Behind:        t.next() != e,
			SeriesPaused:  isWaiting(e) && e.SeriesID != "" && t.Series != nil && t.Series.Paused,
			MovedByWindow: e.movedByWindow(),
			Postponed:     !e.OpensAt.IsZero(),
		}
	case e.EndReason == reasonDeadline, e.EndReason == "" && e.State == action.StateMissed:
		return e.passedDeadline()
	case e.EndReason == reasonReplaced && slices.ContainsFunc(t.Cancels, saysReplaced):
		return Standing{}
	}
	return Standing{End: End(e.EndReason)}
}

// saysReplaced finds a cancel whose free text happens to be a reason of the rules.
func saysReplaced(c RememberedCancel) bool { return c.Reason == reasonReplaced }

// deadlineBeforeAttempt is zero unless a backoff, a snooze or a window outlasts the action's deadline.
func (t Timeline) deadlineBeforeAttempt(e *entry) time.Time {
	deadline, reason := t.expiry(e)
	if reason == reasonPaused || deadline.After(e.readyAt()) {
		return time.Time{}
	}
	return deadline
}

func (e *entry) movedByWindow() bool {
	// A pause of the countdown moves a fire time too.
	return isWaiting(e) && e.Window != "" && !e.AskedAt.IsZero() && e.opening(e.AskedAt).Equal(e.DueAt)
}

// passedDeadline finds the deadline that ended an action.
func (e *entry) passedDeadline() Standing {
	passed := []Standing{}
	add := func(end End, deadline time.Time, limit time.Duration) {
		if !deadline.After(e.SettledAt) {
			passed = append(passed, Standing{End: end, Deadline: deadline, Limit: limit})
		}
	}
	if e.StartWithin > 0 && !e.hasStarted() {
		add(EndedByStartWithin, e.DueAt.Add(e.StartWithin), e.StartWithin)
	}
	if e.GiveUpAfter > 0 {
		add(EndedByGiveUpAfter, e.DueAt.Add(e.GiveUpAfter), e.GiveUpAfter)
	}
	if !e.NextStepAt.IsZero() {
		add(EndedByNextStep, e.NextStepAt, 0)
	}
	switch {
	case len(passed) > 0:
		return slices.MinFunc(passed, func(a, b Standing) int { return a.Deadline.Compare(b.Deadline) })
	case e.givesWay():
		// A window gave the next step the same fire time.
		return Standing{End: EndedByNextStep, Deadline: e.DueAt}
	}
	return Standing{}
}

// endReasonOf returns the reason of an event with which the rules end an action. A cancel's own reason is not kept.
func endReasonOf(e *entry, event *Event) string {
	var byRules bool
	switch event.Type {
	case action.TaskMissed:
		byRules = true
	case action.TaskAborted:
		byRules = event.IssuedAt.IsZero() && (event.Reason == reasonDeadline || event.Reason == reasonTooManyFailed)
	case action.TaskCancelled:
		bySeries := event.Reason == reasonSkipped || event.Reason == reasonDisplaced
		byRules = event.Reason == reasonReplaced || bySeries && e.SeriesID != ""
	default:
	}
	if !byRules {
		return ""
	}
	return event.Reason
}
