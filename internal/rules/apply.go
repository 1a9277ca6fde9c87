package rules

import (
	"fmt"
	"time"

	"github.com/unless/unless/action"
)

// Replay returns the timeline after the events of one command, which was decided
// at the given time. Folding a history with it gives the stored state.
func (t Timeline) Replay(events []Event, at time.Time, retention time.Duration) (Timeline, error) {
	t = t.AsOf(at, at.Add(-retention))
	for i := range events {
		if err := t.apply(&events[i]); err != nil {
			return Timeline{}, err
		}
	}
	t.followNextSteps(at)
	t.forgetSurplus(at)
	return t, nil
}

// apply is the only way in which an event changes a timeline.
func (t *Timeline) apply(event *Event) error {
	t.remember(event.Cancel)
	switch {
	case event.Type == action.CancelRecorded:
		return nil
	case event.Type == action.PauseRecorded:
		t.rememberPause(event)
		return nil
	case event.Type == action.TimelineErased:
		t.applyErase(event)
		return nil
	case event.Type == action.SkipRecorded:
		t.rememberSkip(event)
		t.SkippedAt = later(t.SkippedAt, event.IssuedAt)
		return nil
	case event.SeriesID != "" && event.Recurrence == nil && event.Imported == nil && t.Series == nil:
		return fmt.Errorf("unless: %s cannot happen to a key with no series", event.Type)
	case event.SeriesID != "" && event.ActionID == "":
		t.applyToSeries(event)
		if event.Imported != nil {
			t.applyImported(event)
		}
		return nil
	}

	e := t.find(event.ActionID)
	var from action.State
	if e != nil {
		from = e.State
	}
	to, allowed := from.Next(event.Type)
	if !allowed {
		return fmt.Errorf("unless: %s cannot happen to action %q in state %q", event.Type, event.ActionID, from)
	}
	if e == nil {
		t.Entries = append(t.Entries, t.newEntry(event))
		if event.SeriesID == "" { // An occurrence has the number of its declaration.
			t.Arrivals++
		}
		e = &t.Entries[len(t.Entries)-1]
	}
	e.State = to
	if event.Version != 0 {
		e.Version, t.Version = event.Version, event.Version
	}
	if !event.changesDigest() {
		e.record(event)
	}
	t.applyToDigest(e, event)
	e.recordWindow(event)
	if event.Type == action.TaskDebounced && !event.changesDigest() {
		t.applyTrigger(e, event)
	}
	if event.Imported != nil {
		t.applyImported(event)
	} else if e.SeriesID != "" {
		t.followOccurrence(e, event)
	}
	t.recordPause(e, event)
	e.EndReason = endReasonOf(e, event)
	e.SettledAt = time.Time{}
	if to.Settled() {
		e.SettledAt = event.At
		e.NextAt = time.Time{}
	}
	return nil
}

func (t *Timeline) newEntry(scheduled *Event) entry {
	return entry{
		ID:       scheduled.ActionID,
		SeriesID: scheduled.SeriesID,
		Stamp:    scheduled.Stamp,
		Terms:    scheduled.Terms,
		DueAt:    scheduled.DueAt,
		Mode:     scheduled.Mode,
		Arrival:  t.Arrivals + 1,
		Rank:     t.rankOf(scheduled),
		Encoded:  scheduled.Encoded,
		OwnID:    scheduled.OwnID,
		Step:     scheduled.Step,
	}
}

// rankOf returns the rank that an unstamped schedule needs to sort after all on the timeline, or zero if its own time
// does that.
func (t *Timeline) rankOf(scheduled *Event) time.Time {
	if !scheduled.Unstamped {
		return time.Time{}
	}
	if scheduled.Step != nil {
		step := &entry{ID: scheduled.ActionID, Step: scheduled.Step}
		if earlier := t.first(step.isStepWith); earlier != nil {
			return earlier.Rank
		}
	}
	newest := t.Forgotten
	for i := range t.Entries {
		newest = later(newest, t.Entries[i].rank())
	}
	if scheduled.IssuedAt.After(newest) {
		return time.Time{}
	}
	return newest.Add(time.Nanosecond)
}

// record notes what an event says besides the change of state.
func (e *entry) record(event *Event) {
	switch event.Type {
	case action.TaskScheduled:
		e.startGrace(event.At)
	case action.TaskRescheduled:
		e.FirstDueAt = e.firstDueAt()
		e.DueAt = event.DueAt
		e.NextAt = time.Time{}
		// A grace waits for cancels that are slow to arrive. A caller who moves the action to now wants no such wait.
		if e.DueAt.After(event.At) {
			e.startGrace(event.At)
		}
	case action.TaskStarted:
		e.beginAttempt(event)
		e.Undoable = event.Undo
	case action.CompensationStarted:
		e.beginAttempt(event)
	case action.TaskProgressed:
		e.Lease = event.Lease
		if event.Saved {
			e.HasProgress = true
			e.ProgressSeq = 0
			e.ProgressEncoded = event.Encoded
		}
		if event.EndsUndo {
			e.Undoable, e.UndoEnded = false, true
		}
	case action.TaskStopRequested:
		e.Stopping, e.UndoAsked = true, e.UndoAsked || event.Undo
	case action.TaskDeferred, action.CompensationDeferred:
		e.endAttempt(event)
		e.NextAt = event.NextAt
		if Ending(event.Reason).spendsAttempt() {
			e.Spent++
		}
	case action.TaskCompleted:
		e.endAttempt(event)
		e.HasOutput, e.OutputSeq = event.HasOutput, 0
	case action.TaskFailed, action.TaskAborted, action.CompensationCompleted, action.CompensationFailed:
		e.endAttempt(event)
	case action.TaskRetried, action.CompensationRequested, action.CompensationRetried:
		e.Spent, e.NextAt = 0, event.At
		e.endSnooze()
	case action.TaskExpedited:
		e.NextAt = later(event.At, event.NextAt)
	case action.TaskUpdated:
		e.replacePayload(event.Encoded)
	default:
	}
}

// firstDueAt returns the fire time that the action was made with, even if it has been moved since.
func (e *entry) firstDueAt() time.Time { return orElse(e.FirstDueAt, e.askedAt()) }

func (e *entry) startGrace(arrival time.Time) {
	if e.Grace > 0 {
		e.NextAt = roundUp(later(e.DueAt, arrival).Add(e.Grace))
	}
}

func (e *entry) beginAttempt(started *Event) {
	e.Lease = started.Lease
	e.Attempt = started.Attempt
	e.NextAt = time.Time{}
}

func (e *entry) endAttempt(event *Event) {
	e.Lease, e.Stopping, e.UndoAsked = nil, false, false
	ending := Ending(event.Reason)
	if event.Error != "" && ending != EndSnooze {
		e.LastError = event.Error
	}
	switch {
	case !e.State.Live():
		e.endSnooze()
	case ending == EndSnooze:
		e.SnoozedSince, e.SnoozeCause = orElse(e.SnoozedSince, event.At), event.Error
	case ending != EndShutdown: // A shutdown does not show that the cause of a snooze has gone.
		e.endSnooze()
	}
}

func (e *entry) endSnooze() { e.SnoozedSince, e.SnoozeCause = time.Time{}, "" }
