package server

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/why"
)

// readObstacles reads what may keep a kind's actions from starting.
func (s *Server) readObstacles(ctx context.Context, kind string) (why.Obstacles, error) {
	roster := s.namespace().Roster
	handled := roster.Handled(kind)
	found := why.Obstacles{Kind: kind, Unhandled: handled != nil && !*handled, Limits: roster.Limits(kind)}
	waits, err := s.worker().Waits(ctx, kind)
	if err != nil {
		return found, err
	}
	found.KindWait, found.TenantWait = waits.Kind, waits.OfTenant
	found.Paused, err = s.worker().Paused(ctx, kind)
	return found, err
}

// obstacleReader finds a kind's obstacles, and whether a shard is held.
type obstacleReader func(ctx context.Context, kind string, shard int) (_ why.Obstacles, held bool, _ error)

// showWithWhy reads the obstacles only if the action is due.
func (s *Server) showWithWhy(
	ctx context.Context, a action.Action, standing rules.Standing, read obstacleReader,
) wire.Action {
	shown := wire.ShowAction(a)
	now := s.scheduler.Now()
	var due bool
	if shown.Why, due = why.Own(shown, standing, now); !due {
		return shown
	}
	store := eventlog.Of(s.scheduler.Store())
	obstacles, held, err := read(ctx, a.Kind, store.Locate(a.Kind, a.Key).Shard())
	if err != nil {
		shown.Why = why.Unknown()
		return shown
	}
	log := why.Log{Held: held, Full: store.LacksRoomToStart(ctx, a)}
	shown.Why = obstacles.Explain(shown, standing, log, now)
	return shown
}

// showDecided is for the answer to a command.
func (s *Server) showDecided(ctx context.Context, d rules.Decision) showing {
	return func(a action.Action) wire.Action {
		return s.showWithWhy(ctx, a, d.Timeline.Standing(a.ID), s.readRecent)
	}
}

// readRecent is the [obstacleReader] of commands, which must not cost a further request each.
func (s *Server) readRecent(ctx context.Context, kind string, shard int) (why.Obstacles, bool, error) {
	found := s.recentObstacles(ctx, kind)
	return found.Obstacles, found.held[shard], nil
}

// explainer says why the actions of one read have not run. It asks the broker only if one is due, and then once for
// each kind and shard.
type explainer struct {
	server *Server

	kinds map[string]why.Obstacles
	held  map[int]bool
	// deadline bounds all its reads together, since an answer is worth having without them.
	deadline time.Time
}

func (s *Server) explainer() *explainer {
	return &explainer{server: s, kinds: map[string]why.Obstacles{}, held: map[int]bool{}}
}

func (x *explainer) showing(ctx context.Context, t rules.Timeline) showing {
	return func(a action.Action) wire.Action { return x.show(ctx, a, t.Standing(a.ID)) }
}

func (x *explainer) show(ctx context.Context, a action.Action, standing rules.Standing) wire.Action {
	return x.server.showWithWhy(ctx, a, standing, x.read)
}

func (x *explainer) read(ctx context.Context, kind string, shard int) (_ why.Obstacles, held bool, err error) {
	if !x.server.worker().JS.Conn().IsConnected() {
		return why.Obstacles{}, false, nats.ErrDisconnected
	}
	if x.deadline.IsZero() {
		x.deadline = time.Now().Add(x.server.catchUpTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, x.deadline)
	defer cancel()

	obstacles, known := x.kinds[kind]
	if !known {
		if obstacles, err = x.server.readObstacles(ctx, kind); err != nil {
			return why.Obstacles{}, false, err
		}
		x.kinds[kind] = obstacles
	}
	held, known = x.held[shard]
	if !known {
		if held, err = eventlog.Of(x.server.scheduler.Store()).Losses().Held(ctx, shard); err != nil {
			return why.Obstacles{}, false, err
		}
		x.held[shard] = held
	}
	return obstacles, held, nil
}
