package projections

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
)

// Event is an event as a [Group] hears it.
type Event struct {
	action.Event
	// ID is the same each time this event is delivered, and no other event has it.
	ID string
	// Kind and Key name its timeline.
	Kind, Key string
	// Action is the event's action after the whole command. It is zero if the event is about
	// no action, or if the key forgot the action at once, as an erased or a busy key does.
	Action action.Action

	store  *eventstore.Store
	record eventstore.Record
}

func newEvent(store *eventstore.Store, record eventstore.Record, index int) *Event {
	e := &Event{
		Event: record.Events[index], ID: eventlog.RecordOf(record).EventID(index),
		Kind: record.Kind, Key: record.Key, store: store, record: record,
	}
	e.Action, _ = record.Action(e.ActionID)
	return e
}

// Payload returns the JSON payload of the event's action. It returns [eventstore.ErrNotFound]
// once that has been forgotten or erased, which no retry will change. Its error wraps
// [eventstore.ErrEncrypted] if the scheduler's codec cannot decode the payload.
func (e *Event) Payload(ctx context.Context) ([]byte, error) {
	return e.store.Payload(ctx, e.record, e.ActionID)
}

// Output returns the JSON that the handler of the event's action left. It is nil before
// [action.TaskCompleted], and if the handler left none. Its errors are those of [Event.Payload].
func (e *Event) Output(ctx context.Context) ([]byte, error) {
	return e.store.Output(ctx, e.record, e.ActionID)
}
