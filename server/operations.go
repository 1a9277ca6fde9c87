package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

func (s *Server) cancelAll(ctx context.Context, r wire.CancelAllRequest) (wire.Operation, error) {
	if err := s.checkPasted(ctx, r.Tag, r.Tenant); err != nil {
		return wire.Operation{}, err
	}
	return s.executeAll(ctx, r.Command(), time.Duration(r.Wait))
}

func (s *Server) eraseAll(ctx context.Context, r wire.EraseAllRequest) (wire.Operation, error) {
	if err := s.checkPasted(ctx, r.Tag, r.Tenant); err != nil {
		return wire.Operation{}, err
	}
	return s.executeAll(ctx, r.Command(), time.Duration(r.Wait))
}

func (s *Server) executeAll(ctx context.Context, c command.Command, wait time.Duration) (wire.Operation, error) {
	// As in execute, a kind that cannot be must never become a metric's label.
	if c.Kind != "" {
		c.Invalid = cmp.Or(input.ValidateName("kind", c.Kind), c.Invalid)
	}
	if c.Invalid != nil {
		return wire.Operation{}, c.Invalid
	}
	operation, err := engine.Of(s.scheduler).ExecuteAll(ctx, c)
	if err == nil && wait > 0 && !operation.Done {
		operation = s.await(ctx, operation, wait)
	}
	return showOperation(operation), err
}

// await returns the operation as last seen, and no error: it is durable by now, and the caller needs its id.
func (s *Server) await(ctx context.Context, started engine.Operation, wait time.Duration) engine.Operation {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	// A server that is stopping would otherwise wait for this request.
	defer context.AfterFunc(s.streaming, cancel)()
	operation, err := engine.Of(s.scheduler).AwaitOperation(waiting, started.ID)
	if err != nil && waiting.Err() != nil {
		reading, cancel := context.WithTimeout(ctx, s.readTimeout)
		defer cancel()
		operation, err = engine.Of(s.scheduler).Operation(reading, started.ID)
	}
	if err == nil {
		return operation
	}
	if ctx.Err() == nil {
		s.logger.WarnContext(ctx, "an operation has begun, but its progress could not be read", "id", started.ID, "error", err)
	}
	return started
}

func (s *Server) operation(ctx context.Context, query url.Values) (wire.Operation, error) {
	id := query.Get("id")
	if id == "" {
		return wire.Operation{}, input.Refuse("id", "is missing")
	}
	operation, err := engine.Of(s.scheduler).Operation(ctx, id)
	if err == nil {
		err = s.checkOperation(ctx, id)
	}
	if errors.Is(err, eventstore.ErrNotFound) {
		return wire.Operation{}, newProblem(http.StatusNotFound, wire.CodeNotFound, "there is no operation %.100q, or its retention has ended", id)
	}
	return showOperation(operation), err
}

// checkOperation hides an operation that the caller may not read and could not have begun, as if there were none.
func (s *Server) checkOperation(ctx context.Context, id string) error {
	grant := grantOf(ctx)
	if grant.HasAny(access.Read) && !grant.Limited() {
		return nil
	}
	stored, err := engine.Of(s.scheduler).Operations.Get(ctx, id)
	if err == nil && (!grant.Reaches(stored.Kind) || stored.Erase && !grant.HasAny(access.Read)) {
		return eventstore.ErrNotFound
	}
	return err
}

func showOperation(o engine.Operation) wire.Operation {
	return wire.Operation{ID: o.ID, Done: o.Done, Outcomes: o.Outcomes, IssuedAt: o.IssuedAt.UTC()}
}
