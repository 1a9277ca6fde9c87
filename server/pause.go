package server

import (
	"context"
	"encoding/json"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server/internal/why"
)

func (s *Server) pause(ctx context.Context, request wire.KindRequest) (wire.PauseResult, error) {
	if request.Key != nil {
		return s.pauseOrResumeKey(ctx, request.Command(command.Pause))
	}
	kind, err := s.wholeKind(request)
	if err == nil {
		err = kind.Pause(ctx)
		s.obstacleCache.forget(request.Kind)
	}
	return wire.PauseResult{Kind: request.Kind, Paused: true}, err
}

func (s *Server) resume(ctx context.Context, request wire.KindRequest) (wire.PauseResult, error) {
	if request.Key != nil {
		return s.pauseOrResumeKey(ctx, request.Command(command.Resume))
	}
	tenant := request.Tenant
	request.Tenant = ""
	kind, err := s.wholeKind(request)
	if err != nil {
		return wire.PauseResult{}, err
	}
	result := wire.PauseResult{Kind: request.Kind}
	if tenant == "" {
		err = kind.Resume(ctx)
	} else {
		result.Outcome, err = s.endTenantWait(ctx, request.Kind, tenant)
	}
	s.obstacleCache.forget(request.Kind)
	if err != nil {
		return result, err
	}
	found := s.recentObstacles(ctx, request.Kind)
	result.Paused = tenant != "" && found.Paused
	start := why.Start{Tenant: tenant, FirstAttempt: true, Held: len(found.held) > 0}
	result.Next = found.Next(start, s.scheduler.Now())
	return result, nil
}

func (s *Server) endTenantWait(ctx context.Context, kind, tenant string) (action.Outcome, error) {
	if err := input.ValidateLabel("tenant", tenant); err != nil {
		return "", err
	}
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	ended, err := s.worker().EndTenantWait(ctx, kind, tenant)
	if !ended {
		return action.NotFound, err
	}
	return action.Resumed, err
}

// wholeKind refuses what would lead the caller to expect less than a pause of all the kind, with no end.
func (s *Server) wholeKind(request wire.KindRequest) (*scheduler.Kind[json.RawMessage], error) {
	switch {
	case request.Tenant != "":
		return nil, input.Refuse("tenant", "needs a key: a kind is paused for all its tenants")
	case request.Series:
		return nil, input.Refuse("series", "needs the key whose series is meant")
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
		Next:    s.nextOf(ctx, decision),
	}
	show := s.showDecided(ctx, decision)
	for _, answer := range decision.Answers {
		result.Actions = append(result.Actions, show(answer.Action))
		result.Paused = result.Paused || !answer.Action.PausedUntil.IsZero()
	}
	return result, err
}
