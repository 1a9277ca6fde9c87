package server

import (
	"context"
	"errors"
	"net/url"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/api/wire"
)

// timeline reads the log itself, so it is never behind and needs no index.
func (s *Server) timeline(ctx context.Context, query url.Values) (wire.Timeline, error) {
	timeline := wire.Timeline{Actions: []wire.Action{}, Events: []wire.Event{}}
	store := s.scheduler.Store()
	history, err := store.History(ctx, query.Get("kind"), query.Get("key"))
	if err != nil || len(history) == 0 {
		return timeline, err
	}
	for _, record := range history {
		timeline.Events = append(timeline.Events, showAll(record.Events, showEvent)...)
	}
	last := history[len(history)-1]
	timeline.Actions = showAll(last.Actions, showAction)
	for i := range timeline.Actions {
		shown := &timeline.Actions[i]
		// An erase or the retention may have removed it since.
		if shown.Payload, err = store.Payload(ctx, last, shown.ID); err != nil && !errors.Is(err, eventstore.ErrNotFound) {
			return timeline, err
		}
	}
	return timeline, nil
}
