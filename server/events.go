package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/listen"
	"github.com/unless/unless/internal/wire"
)

const (
	maxStreams = 2500
	// heartbeat keeps proxies from closing a quiet stream, and finds clients that have gone.
	heartbeat = 15 * time.Second
)

// stream sends the log's events to one client.
type stream struct {
	w        http.ResponseWriter
	control  *http.ResponseController
	follower *listen.Follower
	coder    coding.Coder
	places   places
	// unflushed says that something has been written since the last flush.
	unflushed bool
}

func (s *Server) serveEvents(w http.ResponseWriter, r *http.Request) error {
	kind := r.URL.Query().Get("kind")
	if err := input.ValidateName("kind", kind); kind != "" && err != nil {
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
	var st *stream
	err := engine.Of(s.scheduler).Listeners.Apart(ctx, func() (err error) {
		st, err = s.openStream(ctx, w, r)
		return err
	})
	if err != nil {
		return err
	}
	defer st.follower.Close()

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method == http.MethodHead {
		return nil
	}
	switch err := st.run(ctx); {
	case ctx.Err() != nil:
	case errors.Is(err, http.ErrNotSupported):
		s.logger.ErrorContext(ctx, "events cannot be streamed: a middleware's ResponseWriter has neither Flush nor Unwrap")
	default:
		s.logger.WarnContext(ctx, "an event stream ended", "error", err)
	}
	return nil
}

func (s *Server) openStream(ctx context.Context, w http.ResponseWriter, r *http.Request) (*stream, error) {
	first, err := s.firstPlaces(ctx, r)
	if err != nil {
		return nil, err
	}
	var from []eventlog.Position
	for _, at := range first {
		from = append(from, eventlog.Position(at.resume()))
	}
	ctx, cancel := context.WithTimeout(ctx, s.readTimeout)
	defer cancel()
	parts := engine.Of(s.scheduler)
	follower, err := parts.Listeners.Follow(ctx, from, keysOf(r))
	if err != nil {
		return nil, err
	}
	if first == nil {
		for _, now := range follower.Began() {
			first = append(first, place{Position: eventstore.Position(now)})
		}
	}
	return &stream{w: w, control: http.NewResponseController(w), follower: follower, coder: parts.Log.Coder, places: first}, nil
}

// keysOf tells the keys whose events a request asks for and may see.
func keysOf(r *http.Request) func(kind, key string) bool {
	query, grant := r.URL.Query(), grantOf(r.Context())
	onlyKind, onlyKey := query.Get("kind"), query.Get("key")
	return func(kind, key string) bool {
		return (onlyKey == "" || key == onlyKey) && (onlyKind == "" || kind == onlyKind) && grant.Reaches(kind)
	}
}

// firstPlaces prefers the header, which a browser adds to its first address when it reconnects.
// It returns nil for a stream that begins now.
func (s *Server) firstPlaces(ctx context.Context, r *http.Request) (first places, err error) {
	log, timeout := s.scheduler.Store(), s.readTimeout
	field, id := "Last-Event-ID", r.Header.Get("Last-Event-ID")
	if id == "" {
		field, id = "cursor", r.URL.Query().Get("cursor")
	}
	if id == "" {
		return nil, nil
	}
	first = make(places, log.Shards())
	if id != "start" {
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
		_, err := log.End(ctx, shard, first[shard].Position)
		switch {
		case errors.Is(err, eventstore.ErrAheadOfLog):
			return nil, input.Refuse(field, "is the id of an event that this log does not have; leave it out to begin now, or give \"start\"")
		case err != nil:
			return nil, err
		}
		gap, err := history.GapAfter(ctx, eventlog.Of(log), shard, eventlog.Position(first[shard].resume()))
		if err != nil {
			return nil, err
		}
		if gap != nil {
			first[shard], missed = place{Position: eventstore.Position(gap.Next)}, true
		}
	}
	if missed && id != "start" {
		return nil, input.Refuse(field, "is older than the retention, which has removed events that came after it; "+
			"to go on with what is left, give %s", first)
	}
	return first, nil
}

// run ends at a gap, like at any error. The client is told of the gap when it resumes.
func (st *stream) run(ctx context.Context) error {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	err := st.mark()
	for err == nil {
		if err := st.flush(); err != nil {
			return err
		}
		select {
		case <-st.follower.News():
			err = st.sendNews(ctx)
		case <-ticker.C:
			if err = st.sendNews(ctx); err == nil {
				err = st.mark()
			}
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

// mark gives a client that has had no event, or none for long, a place to resume from.
func (st *stream) mark() error { return st.write("id: %s\n\n", st.places) }

func (st *stream) sendNews(ctx context.Context) error {
	entries, ended := st.follower.Take()
	for _, entry := range entries {
		if err := st.send(ctx, entry); err != nil {
			return err
		}
	}
	return ended
}

func (st *stream) send(ctx context.Context, entry *listen.Entry) error {
	events := st.coder.Texts(entry.Kind, entry.Key).Events(ctx, entry.Events)
	if ctx.Err() != nil {
		return ctx.Err() // The codec may have been cut short, or the token withdrawn.
	}
	at := &st.places[entry.Shard]
	sent := 0
	if entry.To.Seq == at.Seq {
		sent = at.partly
	}
	*at = place{Position: eventstore.Position(entry.To)}
	for i := sent; i < len(events); i++ {
		shown := wire.StreamEvent{Kind: entry.Kind, Key: entry.Key, Event: wire.ShowEvent(events[i]), State: entry.States[i]}
		data, err := wire.Marshal(shown)
		if err != nil {
			return err
		}
		at.partly = (i + 1) % len(events)
		if err := st.write("id: %s\ndata: %s\n\n", st.places, data); err != nil {
			return err
		}
	}
	return nil
}

// write keeps nothing, so a slow client costs no more than its connection's buffer.
func (st *stream) write(format string, args ...any) error {
	_ = st.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	st.unflushed = true
	_, err := fmt.Fprintf(st.w, format, args...)
	return err
}

func (st *stream) flush() error {
	if !st.unflushed {
		return nil
	}
	st.unflushed = false
	return st.control.Flush()
}
