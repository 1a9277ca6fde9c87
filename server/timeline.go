package server

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/wire"
)

// timeline reads the log itself, so it is never behind and works without the index.
func (s *Server) timeline(ctx context.Context, query url.Values) (wire.Timeline, error) {
	timeline := wire.Timeline{Actions: []wire.Action{}, Events: []wire.Event{}}
	history, err := s.scheduler.Store().History(ctx, query.Get("kind"), query.Get("key"))
	if err != nil || len(history) == 0 {
		return timeline, err
	}
	for _, record := range history {
		timeline.Events = append(timeline.Events, showAll(record.Events, wire.ShowEvent)...)
	}
	last := history[len(history)-1]
	timeline.Actions = showAll(last.Actions, wire.ShowAction)
	for i := range timeline.Actions {
		shown := &timeline.Actions[i]
		shown.Superseded = eventlog.RecordOf(last).Timeline.Superseded(shown.ID)
		if shown.Payload, shown.Encrypted, err = s.payload(ctx, last, shown.ID); err != nil {
			return timeline, err
		}
		output, err := s.scheduler.Store().Output(ctx, last, shown.ID)
		if shown.Output, shown.OutputEncrypted, err = showStored(ctx, output, err); err != nil {
			return timeline, err
		}
	}
	timeline.Skips = showAll(eventlog.RecordOf(last).Timeline.Skips, time.Time.UTC)
	timeline.Series = showSeriesIfAny(last.Series)
	if timeline.Series != nil {
		timeline.Series.Payload, timeline.Series.Encrypted, err = s.payload(ctx, last, last.Series.ID)
	}
	return timeline, err
}

func (s *Server) payload(ctx context.Context, record eventstore.Record, id string) (payload []byte, encrypted bool, err error) {
	payload, err = s.scheduler.Store().Payload(ctx, record, id)
	return showStored(ctx, payload, err)
}

// showStored takes the result of reading a payload or an output.
// It returns none if an erase or the retention has removed that since the record was read.
func showStored(ctx context.Context, stored []byte, err error) (shown []byte, encrypted bool, _ error) {
	switch {
	case errors.Is(err, eventstore.ErrNotFound):
		return nil, false, nil
	case errors.Is(err, eventstore.ErrEncrypted) && ctx.Err() == nil:
		return nil, true, nil
	}
	// An earlier release took text that is not Unicode, for which a client would reject the whole answer.
	return command.MendUnicode(stored), false, err
}
