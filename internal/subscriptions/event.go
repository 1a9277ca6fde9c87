package subscriptions

import (
	"context"
	"errors"
	"fmt"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/wire"
)

func (s *subscription) eventOf(ctx context.Context, record eventstore.Record, index int) (Event, error) {
	event := record.Events[index]
	data := wire.SubscriptionEvent{Kind: record.Kind, Key: record.Key, Event: wire.ShowEvent(event)}
	if found, ok := record.Action(event.ActionID); ok {
		data.Action = new(wire.ShowAction(found))
	}
	if event.Type == action.TaskCompleted {
		output, err := s.store.Output(ctx, record, event.ActionID)
		switch _, damaged := errors.AsType[*eventlog.UnreadableError](err); {
		case err == nil:
			data.Output = output
		case errors.Is(err, eventstore.ErrEncrypted):
			data.Encrypted = true
		case errors.Is(err, eventstore.ErrNotFound) || damaged:
			// No retry would bring it back, and the completion is still news.
			s.logger.WarnContext(ctx, "an event is sent without its output, which is gone",
				"kind", record.Kind, "key", record.Key, "cause", err)
		default:
			return Event{}, fmt.Errorf("read the output: %w", err)
		}
	}
	return Event{ID: eventlog.RecordOf(record).EventID(index), Namespace: s.log.Namespace().Name, Data: data}, nil
}

// isErased reports whether the record's key has been erased since it was written.
func (s *subscription) isErased(ctx context.Context, record eventstore.Record) (bool, error) {
	last, err := s.log.Read(ctx, s.log.Locate(record.Kind, record.Key), record.Seq)
	if _, damaged := errors.AsType[*eventlog.UnreadableError](err); damaged {
		return false, nil // No retry would mend it, and the tail reports it.
	}
	if err != nil {
		return false, fmt.Errorf("read the event's key: %w", err)
	}
	return record.Seq <= last.LastErased(), nil
}
