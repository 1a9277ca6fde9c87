package server

import (
	"context"
	"encoding/json"
	"time"

	"github.com/unless/unless/internal/api/wire"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
)

// rawKind hands payloads over byte for byte.
type rawKind = scheduler.Kind[json.RawMessage]

func (s *Server) kind(name string) (*rawKind, error) {
	return scheduler.Define[json.RawMessage](s.scheduler, name)
}

func (s *Server) schedule(ctx context.Context, request wire.ScheduleRequest) (*wire.ScheduleResult, error) {
	kind, item, err := s.itemOf(request)
	if err != nil {
		return nil, err
	}
	result, err := kind.Schedule(ctx, item.Key, item.Payload, item.When, item.Options...)
	return showSchedule(result), err
}

func (s *Server) itemOf(request wire.ScheduleRequest) (*rawKind, scheduler.Item[json.RawMessage], error) {
	item := scheduler.Item[json.RawMessage]{
		Key: request.Key, Payload: request.Payload,
		Options: []scheduler.ScheduleOption{idOption(request.ID), stampOption(request.IssuedAt), scheduler.Mode(request.Mode)},
	}
	if request.Grace != nil {
		item.Options = append(item.Options, scheduler.Grace(time.Duration(*request.Grace)))
	}
	if request.StartWithin != nil {
		item.Options = append(item.Options, scheduler.StartWithin(time.Duration(*request.StartWithin)))
	}
	kind, err := s.kind(request.Kind)
	if err == nil {
		item.When, err = fireTime(request.At, request.After)
	}
	return kind, item, err
}

func (s *Server) cancel(ctx context.Context, request wire.CancelRequest) (wire.CancelResult, error) {
	kind, err := s.kind(request.Kind)
	if err != nil {
		return wire.CancelResult{}, err
	}
	options := []scheduler.CancelOption{idOption(request.ID), stampOption(request.IssuedAt), scheduler.Reason(request.Reason)}
	if request.Force {
		options = append(options, scheduler.Force())
	}
	if request.Seal {
		options = append(options, scheduler.Seal())
	}
	result, err := kind.Cancel(ctx, request.Key, options...)
	return wire.CancelResult{Outcome: result.Outcome, Actions: showAll(result.Actions, showResult), Spared: showAll(result.Spared, showAction)}, err
}

func (s *Server) reschedule(ctx context.Context, request wire.RescheduleRequest) (wire.Result, error) {
	when, err := fireTime(request.At, request.After)
	if err != nil {
		return wire.Result{}, err
	}
	return s.amend(request.Kind, func(kind *rawKind) (scheduler.Result, error) {
		return kind.Reschedule(ctx, request.Key, when, idOption(request.ID))
	})
}

func (s *Server) retry(ctx context.Context, request wire.ActionRequest) (wire.Result, error) {
	return s.amend(request.Kind, func(kind *rawKind) (scheduler.Result, error) {
		return kind.Retry(ctx, request.Key, idOption(request.ID))
	})
}

func (s *Server) compensate(ctx context.Context, request wire.ActionRequest) (wire.Result, error) {
	return s.amend(request.Kind, func(kind *rawKind) (scheduler.Result, error) {
		return kind.Compensate(ctx, request.Key, idOption(request.ID))
	})
}

func (s *Server) erase(ctx context.Context, request wire.KeyRequest) (wire.Result, error) {
	return s.amend(request.Kind, func(kind *rawKind) (scheduler.Result, error) { return kind.Erase(ctx, request.Key) })
}

func (s *Server) amend(name string, command func(*rawKind) (scheduler.Result, error)) (wire.Result, error) {
	kind, err := s.kind(name)
	if err != nil {
		return wire.Result{}, err
	}
	result, err := command(kind)
	return showResult(result), err
}

func (s *Server) pause(ctx context.Context, request wire.KindRequest) (wire.PauseResult, error) {
	kind, err := s.kind(request.Kind)
	if err == nil {
		err = kind.Pause(ctx)
	}
	return wire.PauseResult{Kind: request.Kind, Paused: true}, err
}

func (s *Server) resume(ctx context.Context, request wire.KindRequest) (wire.PauseResult, error) {
	kind, err := s.kind(request.Kind)
	if err == nil {
		err = kind.Resume(ctx)
	}
	return wire.PauseResult{Kind: request.Kind}, err
}

func (s *Server) pauseCleaning(ctx context.Context, request wire.CleaningPauseRequest) (result wire.CleaningPauseResult, _ error) {
	// The time is read first, so that the pause lasts at least as long as the answer says.
	if request.For > 0 {
		result = wire.CleaningPauseResult{Paused: true, Until: s.scheduler.Now().Add(time.Duration(request.For)).UTC()}
	}
	return result, s.scheduler.PauseCleaning(ctx, time.Duration(request.For))
}

func (s *Server) repair(ctx context.Context, _ wire.RepairRequest) (wire.Status, error) {
	return wire.Status{Status: "repairing"}, s.scheduler.Repair(ctx)
}

func fireTime(at time.Time, after *wire.Duration) (scheduler.When, error) {
	switch {
	case after == nil && at.IsZero():
		return scheduler.When{}, rules.Refuse("at", "or after is needed, to give the fire time")
	case after == nil:
		return scheduler.At(at), nil
	case at.IsZero():
		return scheduler.After(time.Duration(*after)), nil
	}
	return scheduler.When{}, rules.Refuse("at", "and after are both given; give only one")
}

func idOption(id string) scheduler.ActionOption {
	if id == "" {
		return nil
	}
	return scheduler.ID(id)
}

func stampOption(stamp time.Time) scheduler.StampOption {
	if stamp.IsZero() {
		return nil
	}
	return scheduler.IssuedAt(stamp)
}
