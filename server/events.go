package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/unless/unless/internal/history"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

const (
	maxStreams = 64
	// heartbeat keeps proxies from closing a quiet stream, and finds clients that have gone.
	heartbeat = 15 * time.Second
	// streamBuffer is how many steps may wait for a client, beyond which the log is not read.
	streamBuffer = 64
)

// stream sends the log's events to one client.
type stream struct {
	w         http.ResponseWriter
	grant     access.Grant
	kind, key string
	places    places
	pending   bytes.Buffer
}

// step is what a stream keeps of a record while that waits for the client. A payload is not among it.
type step struct {
	shard  int
	to     eventstore.Position
	events []wire.StreamEvent
}

func (s *Server) serveEvents(w http.ResponseWriter, r *http.Request) (err error) {
	query := r.URL.Query()
	st := &stream{w: w, grant: grantOf(r.Context()), kind: query.Get("kind"), key: query.Get("key")}
	if err := input.ValidateName("kind", st.kind); st.kind != "" && err != nil {
		return err
	}
	if s.streaming.Err() != nil {
		return unavailable("the server is stopping; connect again once it is back, or to another")
	}
	if !s.streams.TryAcquire(1) {
		return unavailable("%d event streams are open, which is the limit; close one, or try again later", maxStreams)
	}
	defer s.streams.Release(1)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.streaming, cancel)()
	if st.places, err = s.firstPlaces(ctx, r); err != nil {
		return err
	}

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method == http.MethodHead {
		return nil
	}
	switch err := st.run(ctx, s.scheduler.Store()); {
	case ctx.Err() != nil:
	case errors.Is(err, http.ErrNotSupported):
		s.logger.ErrorContext(ctx, "events cannot be streamed: a middleware's ResponseWriter has neither Flush nor Unwrap")
	default:
		s.logger.WarnContext(ctx, "an event stream ended", "error", err)
	}
	return nil
}

// firstPlaces prefers the header, which a browser adds to its first address when it reconnects.
func (s *Server) firstPlaces(ctx context.Context, r *http.Request) (first places, err error) {
	log, timeout := s.scheduler.Store(), s.readTimeout
	field, id := "Last-Event-ID", r.Header.Get("Last-Event-ID")
	if id == "" {
		field, id = "cursor", r.URL.Query().Get("cursor")
	}
	first = make(places, log.Shards())
	if id != "" && id != "start" {
		if first, err = parsePlaces(field, id, log.Shards()); err != nil {
			return nil, err
		}
		// Or a client with an id from before a restore would be told to try again for ever.
		timeout += eventlog.Of(log).Namespace().LossConfirmedAfter()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	missed := false
	for shard := range first {
		end, err := log.End(ctx, shard, first[shard].Position)
		switch {
		case errors.Is(err, eventstore.ErrAheadOfLog):
			return nil, input.Refuse(field, "is the id of an event that this log does not have; leave it out to begin now, or give \"start\"")
		case err != nil:
			return nil, err
		case id == "":
			first[shard].Seq = end
		}
		gap, err := history.GapAfter(ctx, eventlog.Of(log), shard, eventlog.Position(first[shard].resume()))
		if err != nil {
			return nil, err
		}
		if gap != nil {
			first[shard], missed = place{Position: eventstore.Position(gap.Next)}, true
		}
	}
	if missed && id != "" && id != "start" {
		return nil, input.Refuse(field, "is older than the retention, which has removed events that came after it; "+
			"to go on with what is left, give %s", first)
	}
	return first, nil
}

// run ends at a gap, like at any error. The client is told of the gap when it resumes.
func (st *stream) run(ctx context.Context, log *eventstore.Store) error {
	steps := make(chan step, streamBuffer)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tails, ctx := errgroup.WithContext(ctx)
	for shard, at := range st.places {
		tails.Go(func() error { return st.tail(ctx, log, shard, at, steps) })
	}
	err := st.send(ctx, steps)
	cancel()
	return cmp.Or(err, tails.Wait())
}

func (st *stream) tail(ctx context.Context, log *eventstore.Store, shard int, from place, steps chan<- step) error {
	queue := func(to eventstore.Position, events []wire.StreamEvent) error {
		select {
		case steps <- step{shard: shard, to: to, events: events}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	tailing := history.WithTailOptions(ctx, history.TailOptions{
		OnHidden: func(after eventlog.Position) error { return queue(eventstore.Position(after), nil) },
		OnGap:    func(gap *history.GapError) error { return gap },
		Frugal:   true,
	})
	return log.Tail(tailing, shard, from.resume(), func(record eventstore.Record) error {
		return queue(record.Position(), st.eventsOf(record))
	})
}

func (st *stream) eventsOf(record eventstore.Record) (events []wire.StreamEvent) {
	if !st.grant.Reaches(record.Kind) || st.kind != "" && st.kind != record.Kind || st.key != "" && st.key != record.Key {
		return nil
	}
	for _, event := range record.Events {
		subject, _ := record.Action(event.ActionID)
		events = append(events, wire.StreamEvent{Kind: record.Kind, Key: record.Key, Event: showEvent(event), State: subject.State})
	}
	return events
}

func (st *stream) send(ctx context.Context, steps <-chan step) error {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	st.mark()
	for {
		if err := st.flush(); err != nil {
			return err
		}
		select {
		case first := <-steps:
			err := st.add(first)
			for range len(steps) {
				err = cmp.Or(err, st.add(<-steps))
			}
			if err != nil {
				return err
			}
		case <-ticker.C:
			st.mark()
		case <-ctx.Done():
			return nil
		}
	}
}

// mark gives a client that has had no event, or none for long, a place to resume from.
func (st *stream) mark() { fmt.Fprintf(&st.pending, "id: %s\n\n", st.places) }

func (st *stream) add(next step) error {
	at := &st.places[next.shard]
	sent := 0
	if next.to.Seq == at.Seq {
		sent = at.partly
	}
	*at = place{Position: next.to}
	for i := sent; i < len(next.events); i++ {
		data, err := wire.Marshal(next.events[i])
		if err != nil {
			return err
		}
		at.partly = (i + 1) % len(next.events)
		fmt.Fprintf(&st.pending, "id: %s\ndata: %s\n\n", st.places, data)
	}
	return nil
}

func (st *stream) flush() error {
	if st.pending.Len() == 0 {
		return nil
	}
	control := http.NewResponseController(st.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	if _, err := st.pending.WriteTo(st.w); err != nil {
		return err
	}
	return control.Flush()
}
