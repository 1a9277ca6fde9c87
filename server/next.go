package server

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/why"
)

// nextOf says what will keep the action or the series that a command has answered for from running, if anything.
func (s *Server) nextOf(ctx context.Context, d rules.Decision) *wire.Next {
	a := d.Action()
	switch d.Outcome {
	case action.Scheduled, action.Duplicate:
		if d.Series.State == action.SeriesStatePaused {
			return why.SeriesPaused(d.Series.Kind, d.Series.Key)
		}
	case action.Rescheduled:
		switch paused := d.Timeline.Series != nil && d.Timeline.Series.Paused; {
		case !paused || a.SeriesID == "":
		case a.DueAt.After(s.scheduler.Now()):
			return why.SeriesPaused(a.Kind, a.Key)
		default:
			return why.OccurrenceLeftOut(a.Kind, a.Key)
		}
	case action.Resumed:
		a = d.Timeline.Next()
	case action.Retried, action.Compensating:
	default:
		return nil
	}
	return s.nextOfAction(ctx, d, a)
}

func (s *Server) nextOfAction(ctx context.Context, d rules.Decision, a action.Action) *wire.Next {
	standing := d.Timeline.Standing(a.ID)
	if !a.State.Live() || a.State == action.StateStarted || standing.Running {
		return nil
	}

	found := s.recentObstacles(ctx, a.Kind)
	start := why.StartOf(a)
	start.Held = len(found.held) > 0 && found.held[eventlog.Of(s.scheduler.Store()).Locate(a.Kind, a.Key).Shard()]
	next := found.Next(start, s.scheduler.Now())
	if next == nil && d.Outcome == action.Retried {
		return why.AfterRetry(a, standing)
	}
	return next
}

// nextOfRetry allows for the waits that a retry with now has just ended. The cache is spared otherwise, as a bulk
// command gives many retries.
func (s *Server) nextOfRetry(ctx context.Context, r wire.RetryRequest, d rules.Decision) *wire.Next {
	if d.Outcome == action.NotFound {
		return s.nextOfOverdue(ctx, d, r.ID)
	}
	next := s.nextOf(ctx, d)
	if r.Now && next != nil && next.Cause == wire.CauseRetryAfter {
		s.obstacleCache.forget(r.Kind)
		return s.nextOf(ctx, d)
	}
	return next
}

// nextOfOverdue gives the way out for an action that is held before its first attempt, which a retry cannot hurry.
func (s *Server) nextOfOverdue(ctx context.Context, d rules.Decision, id string) *wire.Next {
	for _, a := range d.Timeline.Actions() {
		if a.State == action.StateWaiting && (id == "" || a.ID == id) && !a.DueAt.After(s.scheduler.Now()) {
			s.obstacleCache.forget(a.Kind)
			return s.nextOfAction(ctx, d, a)
		}
	}
	return nil
}

// recentObstacles makes no request to the broker for most calls.
func (s *Server) recentObstacles(ctx context.Context, kind string) cachedObstacles {
	found := s.obstacleCache.get(ctx, kind, s.readForCache)
	// The roster is in memory, so its word need not be old.
	handled := s.namespace().Roster.Handled(kind)
	found.Kind, found.Unhandled = kind, handled != nil && !*handled
	return found
}

// readForCache returns what it could read, since a command that has succeeded must not fail for a note.
func (s *Server) readForCache(kind string) (found cachedObstacles) {
	ctx, cancel := context.WithTimeout(context.Background(), s.readTimeout/obstaclesReadShare)
	defer cancel()
	defer context.AfterFunc(s.streaming, cancel)()

	var err error
	found.Obstacles, err = s.readObstacles(ctx, kind)
	store := eventlog.Of(s.scheduler.Store())
	found.held = map[int]bool{}
	for shard := 0; shard < store.Shards() && err == nil; shard++ {
		var held bool
		if held, err = store.Losses().Held(ctx, shard); held {
			found.held[shard] = true
		}
	}
	if err != nil && s.streaming.Err() == nil {
		s.logger.WarnContext(ctx, "answers may not say what holds a kind up, which could not be read",
			"kind", kind, "error", err)
	}
	return found
}
