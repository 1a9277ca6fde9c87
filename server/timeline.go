package server

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// comingTimes is how many overdue occurrences a timeline lists, and how many later ones.
const comingTimes = 5

// timeline reads the log itself, so it is never behind and works without the index.
func (s *Server) timeline(ctx context.Context, query url.Values) (wire.Timeline, error) {
	timeline := wire.Timeline{Actions: []wire.Action{}, Events: []wire.Event{}}
	last, events, err := s.lastAndEvents(ctx, query)
	if err != nil || last.Seq == 0 {
		return timeline, err
	}
	timeline.Events = showAll(events, wire.ShowEvent)
	timeline.Actions = showAll(last.Actions, s.explainer().showing(ctx, eventlog.RecordOf(last).Timeline))
	for i := range timeline.Actions {
		shown := &timeline.Actions[i]
		shown.ItemIDs = eventlog.RecordOf(last).Timeline.ItemIDs(shown.ID)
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
	// The rest is of use even if this process does not know the series' zone.
	if outlook, err := eventlog.RecordOf(last).Timeline.Outlook(s.scheduler.Now(), comingTimes); err == nil {
		timeline.Coming, timeline.MoreOverdue = showAll(outlook.Times, wire.ShowComingTime), outlook.MoreOverdue
		timeline.StraySkips = showAll(outlook.StraySkips, time.Time.UTC)
	}
	timeline.Series = showSeriesIfAny(last.Series)
	if timeline.Series != nil {
		timeline.Series.Payload, timeline.Series.Encrypted, err = s.payload(ctx, last, last.Series.ID)
	}
	return timeline, err
}

// lastAndEvents reads a key's history, unless the query has events=false.
func (s *Server) lastAndEvents(ctx context.Context, query url.Values) (eventstore.Record, []action.Event, error) {
	store, kind, key := s.scheduler.Store(), query.Get("kind"), query.Get("key")
	switch wanted := query.Get("events"); wanted {
	case "", "true":
	case "false":
		last, err := store.Last(ctx, kind, key)
		return last, nil, err
	default:
		return eventstore.Record{}, nil, input.Refuse("events", "must be true or false, not %.20q", wanted)
	}
	var last eventstore.Record
	var events []action.Event
	records, err := store.History(ctx, kind, key)
	for _, last = range records {
		events = append(events, last.Events...)
	}
	return last, events, err
}

func (s *Server) payload(ctx context.Context, record eventstore.Record, id string) (payload []byte, encrypted bool, err error) {
	store := s.scheduler.Store()
	if a, _ := record.Action(id); a.State == action.StateWaiting {
		// The caller may edit it, so it must go with the version and the items that are shown.
		payload, err = history.PlainCurrentPayload(ctx, eventlog.Of(store), eventlog.RecordOf(record), id)
	} else {
		payload, err = store.Payload(ctx, record, id)
	}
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
