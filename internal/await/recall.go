package await

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/rules"
)

// recall finds an action that a busy key has already pushed out of its memory. It returns the zero value if there is none.
func recall(ctx context.Context, log *eventlog.Store, kind, key, id string) (sighting, error) {
	records, err := history.Records(ctx, log, kind, key)
	if err != nil {
		return sighting{}, err
	}
	for i, record := range slices.Backward(records) {
		found, ok := record.Timeline.Action(id)
		if !ok {
			continue
		}
		if found.State.Settled() || i+1 == len(records) {
			return sighting{found, &record}, nil
		}
		// The write that forgot it also settled it, so only that write's events say how.
		for _, event := range records[i+1].Events {
			if state, _ := found.State.Next(event.Type); state.Settled() && event.ActionID == id {
				found.State, found.SettledAt, found.NextAt = state, event.At, time.Time{}
				found.PausedUntil = time.Time{}
				found.SnoozedSince, found.SnoozeCause = time.Time{}, ""
				if rules.Ending(event.Reason) != rules.EndSnooze {
					found.LastError = cmp.Or(event.Error, found.LastError)
				}
				return sighting{found, &records[i+1]}, nil
			}
		}
		break
	}
	return sighting{}, nil
}
