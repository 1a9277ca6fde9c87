package history

import (
	"context"
	"slices"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

// Output returns the JSON that an action's handler had left by the time of the record, decoded if a codec made it.
// If it had left none, that is nil, and nothing is read. The error is [eventlog.ErrNotFound] once retention or an
// erase has ended the action.
func Output(ctx context.Context, log *eventlog.Store, record eventlog.Record, id string) ([]byte, error) {
	seq := record.Timeline.Pointers(id).Output
	leftHere := func(event rules.Event) bool { return event.HasOutput && event.ActionID == id }
	if seq == 0 && record.HasOwnEvents() && slices.ContainsFunc(record.Events, leftHere) {
		seq = record.Seq // The key forgot the action in the same write.
	}
	if seq == 0 {
		return nil, nil
	}
	holder, err := holderOf(ctx, log, record, id, seq, outputOf)
	if err != nil {
		return nil, err
	}
	return log.Coder.DecodeOutput(ctx, record.Timeline.Kind, record.Timeline.Key, slices.Clone(holder.Data))
}

// holdsOutput reports whether the bytes beside a record are the output of a completion, and so no payload.
func holdsOutput(record eventlog.Record) bool {
	return slices.ContainsFunc(record.Events, func(event rules.Event) bool { return event.HasOutput })
}
