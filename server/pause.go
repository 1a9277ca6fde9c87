package server

import (
	"context"
	"encoding/json"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func (s *Server) pause(ctx context.Context, request wire.KindRequest) (wire.PauseResult, error) {
	if request.Key != nil {
		return s.pauseOrResumeKey(ctx, request.Command(command.Pause))
	}
	kind, err := s.wholeKind(request)
	if err == nil {
		err = kind.Pause(ctx)
	}
	return wire.PauseResult{Kind: request.Kind, Paused: true}, err
}

func (s *Server) resume(ctx context.Context, request wire.KindRequest) (wire.PauseResult, error) {
	if request.Key != nil {
		return s.pauseOrResumeKey(ctx, request.Command(command.Resume))
	}
	kind, err := s.wholeKind(request)
	if err == nil {
		err = kind.Resume(ctx)
	}
	return wire.PauseResult{Kind: request.Kind}, err
}

// wholeKind refuses what would lead the caller to expect less than a pause of all the kind, with no end.
func (s *Server) wholeKind(request wire.KindRequest) (*scheduler.Kind[json.RawMessage], error) {
	switch {
	case request.Tenant != "":
		return nil, input.Refuse("tenant", "needs a key: a kind is paused or resumed for all its tenants")
	case request.For != nil:
		return nil, input.Refuse("for", "needs a key: a kind is paused until it is resumed")
	case !request.IssuedAt.IsZero():
		return nil, input.Refuse("issued_at", "needs a key: a kind is paused or resumed when the request arrives")
	}
	return s.kind(request.Kind)
}

func (s *Server) pauseOrResumeKey(ctx context.Context, c command.Command) (wire.PauseResult, error) {
	decision, err := s.execute(ctx, c)
	result := wire.PauseResult{
		Kind:    c.Kind,
		Key:     c.Key,
		Outcome: decision.Outcome,
		Paused:  decision.Series.State == action.SeriesStatePaused,
		Series:  showSeriesIfAny(decision.Series),
		Actions: []wire.Action{},
	}
	for _, answer := range decision.Answers {
		result.Actions = append(result.Actions, wire.ShowAction(answer.Action))
		result.Paused = result.Paused || !answer.Action.PausedUntil.IsZero()
	}
	return result, err
}
