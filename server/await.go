package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/await"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// maxWaiters bounds the calls of /v1/await that wait.
const maxWaiters = 2500

func (s *Server) serveAwait(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	wait, err := waitOf(query)
	if err != nil {
		return err
	}
	if query.Has("id") && query.Get("id") == "" {
		return input.Refuse("id", "is empty; leave it out to wait for the key")
	}
	if err := s.allowWait(w, wire.Duration(wait)); err != nil {
		return err
	}
	waiter := engine.Of(s.scheduler).Waiter(query.Get("kind"), query.Get("key"), query.Get("id"))
	var result wire.AwaitResult
	if err = s.awaitAction(r.Context(), waiter, wait); err == nil {
		result, err = s.showAwaited(r.Context(), waiter)
	}
	if errors.Is(err, eventstore.ErrNotFound) {
		return newProblem(http.StatusNotFound, wire.CodeNotFound, "the key has been erased, so there is no action to wait for")
	}
	if err != nil {
		return err
	}
	return sendJSON(w, result)
}

func waitOf(query url.Values) (time.Duration, error) {
	if !query.Has("wait") {
		return wire.DefaultAwait, nil
	}
	wait, err := wire.ParseDuration(query.Get("wait"))
	if err != nil || wait < 0 || wait > wire.MaxAwait {
		return 0, input.Refuse("wait", "must be a duration from 0s to %s, not %.40q; to wait longer, ask again",
			wire.MaxAwait, query.Get("wait"))
	}
	return wait, nil
}

// awaitAction returns nil also if the wait is over first, or the server stops.
func (s *Server) awaitAction(ctx context.Context, waiter *await.Waiter, wait time.Duration) error {
	waiting, endWait := context.WithTimeout(ctx, wait)
	defer endWait()
	reading, cancel := context.WithTimeout(ctx, s.readTimeout)
	err := waiter.Look(reading)
	cancel()
	if err != nil || waiter.Done() || wait == 0 {
		return err
	}
	// An answer that is not done would make the client ask again at once.
	if s.streaming.Err() != nil {
		return unavailable("the server is stopping; ask again once it is back, or ask another")
	}
	defer s.waiters.Add(-1)
	if s.waiters.Add(1) > maxWaiters {
		return unavailable("%d calls are waiting for actions, which is the limit; try again later", maxWaiters)
	}
	defer context.AfterFunc(s.streaming, endWait)()
	err = waiter.Wait(waiting)
	if err != nil && waiting.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (s *Server) showAwaited(ctx context.Context, waiter *await.Waiter) (wire.AwaitResult, error) {
	ctx, cancel := context.WithTimeout(ctx, s.readTimeout)
	defer cancel()
	result := wire.AwaitResult{Done: waiter.Done()}
	if waiter.Found() {
		result.Action = new(s.explainer().show(ctx, waiter.Action(ctx), waiter.Standing()))
	}
	output, err := waiter.Output(ctx)
	encrypted := errors.Is(err, eventstore.ErrEncrypted) && ctx.Err() == nil
	switch {
	case err != nil && !encrypted:
		return result, err
	case !grantOf(ctx).HasAny(access.Read):
		// An output is as private as a payload, and nothing records which token scheduled the action.
		result.OutputWithheld = encrypted || output != nil
	default:
		result.Output, result.OutputEncrypted = output, encrypted
	}
	return result, ctx.Err()
}
