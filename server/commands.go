package server

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func (s *Server) kind(name string) (*scheduler.Kind[json.RawMessage], error) {
	return scheduler.Define[json.RawMessage](s.scheduler, name)
}

// execute gives a command. A kind that cannot be is refused first, so that it never becomes a metric's label.
func (s *Server) execute(ctx context.Context, c command.Command) (rules.Decision, error) {
	if err := cmp.Or(input.ValidateName("kind", c.Kind), c.Invalid); err != nil {
		return rules.Decision{}, err
	}
	return engine.Of(s.scheduler).Execute(ctx, c)
}

func (s *Server) schedule(ctx context.Context, r wire.ScheduleRequest) (*wire.ScheduleResult, error) {
	decision, err := s.execute(ctx, s.settings.Load().scheduleOf(r))
	result := s.showDecided(ctx, decision).schedule(decision)
	result.Handled = s.namespace().Roster.Handled(r.Kind)
	result.Next = s.nextOf(ctx, decision)
	return result, err
}

func (s *Server) cancel(ctx context.Context, r wire.CancelRequest) (wire.CancelResult, error) {
	decision, err := s.execute(ctx, r.Command())
	show := s.showDecided(ctx, decision)
	return wire.CancelResult{
		Outcome: decision.Outcome, Actions: showAll(decision.Answers, show.answer),
		Spared:      showAll(decision.Spared, show),
		SeriesEnded: decision.SeriesEnded,
		WillRun:     decision.WillRun,
	}, err
}

func (s *Server) reschedule(ctx context.Context, r wire.RescheduleRequest) (wire.Result, error) {
	return s.amend(ctx, r.Command())
}

func (s *Server) skip(ctx context.Context, r wire.SkipRequest) (wire.SkipResult, error) {
	decision, err := s.execute(ctx, r.Command())
	show := s.showDecided(ctx, decision)
	return wire.SkipResult{Outcome: decision.Outcome, At: decision.SkippedAt.UTC(), Action: show.ifAny(decision.Action())}, err
}

func (s *Server) preview(_ context.Context, r wire.PreviewRequest) (wire.PreviewResult, error) {
	return r.Answer(s.scheduler.Now())
}

func (s *Server) retry(ctx context.Context, r wire.RetryRequest) (wire.Result, error) {
	decision, err := s.execute(ctx, r.Command())
	// This comes first, as it forgets the waits that the retry has ended.
	next := s.nextOfRetry(ctx, r, decision)
	result := s.showDecided(ctx, decision).result(decision)
	result.Next = next
	return result, err
}

func (s *Server) compensate(ctx context.Context, r wire.ActionRequest) (wire.Result, error) {
	return s.amend(ctx, command.Command{Operation: command.Compensate, Kind: r.Kind, Key: r.Key, ID: r.ID, Terms: rules.Terms{Tenant: r.Tenant}})
}

func (s *Server) amend(ctx context.Context, c command.Command) (wire.Result, error) {
	decision, err := s.execute(ctx, c)
	result := s.showDecided(ctx, decision).result(decision)
	// Unlike a schedule's, this duplicate is no success.
	if decision.Outcome != action.Duplicate {
		result.Next = s.nextOf(ctx, decision)
	}
	return result, err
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
