package history

import (
	"context"
	"slices"

	"github.com/unless/unless/internal/eventlog"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

var attemptEndings = []action.EventType{action.TaskCompleted, action.TaskDeferred, action.TaskFailed, action.TaskAborted}

// EndOfAttempt returns the event that ended an action's attempt with this claim, or nil if the history shows none.
// It reads back from the timeline's last record as far as the claim's.
func EndOfAttempt(
	ctx context.Context, log *eventlog.Store, last eventlog.Record, id, claim string, claimSeq uint64,
) (*rules.Event, error) {
	var ending *rules.Event
	// look takes events from the newest back, and reports whether it has come to the claim.
	look := func(event *rules.Event) bool {
		switch {
		case event == nil || event.ActionID != id || event.Attempt == 0:
		case slices.Contains(attemptEndings, event.Type):
			ending = event
		case event.Lease != nil && event.Lease.Claim == claim:
			return true
		}
		return false
	}
	found, read, oldest := false, 0, last.Seq
	err := walkBack(ctx, log, last, func(record eventlog.Record) (bool, error) {
		for i := range slices.Backward(record.Events) {
			if found = look(&record.Events[i]); found {
				break
			}
		}
		read, oldest = read+1, record.Seq
		return !found && record.Seq > claimSeq && read < maxHistory, nil
	})
	if err == nil && !found && oldest > claimSeq {
		// The claim's record has been cut, so its events are with the action's carried history.
		var past []eventlog.PastEvent
		past, err = pastEvents(ctx, log, last)
		for _, p := range slices.Backward(past) {
			if found = p.Seq < oldest && look(p.Event); found {
				break
			}
		}
	}
	if !found {
		return nil, err
	}
	return ending, nil
}
