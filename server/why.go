package server

import (
	"context"
	"sync"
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

// explainer says why the actions of one answer have not run. It asks the broker only if one is due, and then once for
// each kind and shard. It is safe for concurrent use.
type explainer struct {
	server *Server

	mu    sync.Mutex
	kinds map[string]why.Obstacles
	held  map[int]bool
	// deadline bounds all its reads together, since an answer is worth having without them.
	deadline time.Time
}

func (s *Server) explainer() *explainer {
	return &explainer{server: s, kinds: map[string]why.Obstacles{}, held: map[int]bool{}}
}

// explainAll fills in the actions of one timeline.
func (x *explainer) explainAll(ctx context.Context, t rules.Timeline, actions []wire.Action) {
	for i := range actions {
		x.explainIfAny(ctx, t, &actions[i])
	}
}

func (x *explainer) explainIfAny(ctx context.Context, t rules.Timeline, a *wire.Action) {
	if a != nil {
		x.explain(ctx, a, t.Standing(a.ID))
	}
}

func (x *explainer) explain(ctx context.Context, a *wire.Action, standing rules.Standing) {
	now := x.server.scheduler.Now()
	own, due := why.Own(*a, standing, now)
	if !due {
		a.Why = own
		return
	}
	obstacles, log, err := x.read(ctx, a)
	if err != nil {
		a.Why = why.Unknown()
		return
	}
	a.Why = obstacles.Explain(*a, standing, log, now)
}

func (x *explainer) read(ctx context.Context, a *wire.Action) (obstacles why.Obstacles, log why.Log, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.server.worker().JS.Conn().IsConnected() {
		return obstacles, log, nats.ErrDisconnected
	}
	if x.deadline.IsZero() {
		x.deadline = time.Now().Add(x.server.catchUpTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, x.deadline)
	defer cancel()

	obstacles, known := x.kinds[a.Kind]
	if !known {
		if obstacles, err = x.server.readObstacles(ctx, a.Kind); err != nil {
			return obstacles, log, err
		}
		x.kinds[a.Kind] = obstacles
	}
	store := eventlog.Of(x.server.scheduler.Store())
	shard := store.Locate(a.Kind, a.Key).Shard()
	if log.Held, known = x.held[shard]; !known {
		if log.Held, err = store.Losses().Held(ctx, shard); err != nil {
			return obstacles, log, err
		}
		x.held[shard] = log.Held
	}
	log.Full = store.LacksRoomToStart(ctx, action.Action{State: a.State, SeriesID: a.SeriesID, NextAt: a.NextAt})
	return obstacles, log, nil
}
