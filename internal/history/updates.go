package history

import (
	"context"
	"fmt"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

var errHistoryCut = fmt.Errorf("%w: the key's history no longer goes back to that version", eventlog.ErrUnknownOutcome)

// UpdatedBy returns the id of the action that an earlier sending of an update has changed, or "" if none has.
// The update has a request id, and so a condition. The search reads back from the last record as far as that version.
func UpdatedBy(ctx context.Context, log *eventlog.Store, last eventlog.Record, update rules.Update) (string, error) {
	id, reached, read := "", false, 0
	err := walkBack(ctx, log, last, func(record eventlog.Record) (bool, error) {
		if i := slices.IndexFunc(record.Events, update.Caused); i >= 0 {
			id = record.Events[i].ActionID
		}
		reached = record.Timeline.Version <= *update.IfVersion
		read++
		return id == "" && !reached && read < maxHistory, nil
	})
	if err == nil && id == "" && !reached {
		return updatedInPast(ctx, log, last, update)
	}
	return id, unknownIfFailed(err)
}

// updatedInPast searches what was carried of records that have been cut or erased.
// That is each remembered action's schedule, and the events of the key's latest commands.
func updatedInPast(ctx context.Context, log *eventlog.Store, last eventlog.Record, update rules.Update) (string, error) {
	past, err := pastEvents(ctx, log, last)
	if err != nil {
		return "", unknownIfFailed(err)
	}
	hasOlderAction, reached := false, false
	for _, p := range past {
		if p.Event == nil {
			continue
		}
		if update.Caused(*p.Event) {
			return p.Event.ActionID, nil
		}
		isSchedule := p.Event.Type == action.TaskScheduled
		if (isSchedule || p.Event.Version != 0) && p.Event.Version <= *update.IfVersion {
			hasOlderAction = true
			reached = reached || last.Number-p.Number <= eventlog.KeptCommands
		}
	}
	if hasOlderAction && !reached {
		return "", errHistoryCut
	}
	return "", nil
}

func unknownIfFailed(err error) error {
	if err != nil {
		return eventlog.WriteError(err, true)
	}
	return nil
}
