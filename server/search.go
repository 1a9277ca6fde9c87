package server

import (
	"context"
	"net/url"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

func (s *Server) errorGroups(ctx context.Context, query url.Values) (wire.ErrorGroups, error) {
	filter, err := s.pageFilter(ctx, query)
	if err != nil {
		return wire.ErrorGroups{}, err
	}
	if len(filter.States) == 0 {
		filter.States = []action.State{action.StateFailed, action.StateCompensationFailed, action.StateRetrying}
	}
	behind := s.indexLags(ctx)
	found, err := s.index.Errors(ctx, filter)
	groups := showAll(found.Groups, func(g *index.ErrorGroup) wire.ErrorGroup {
		return wire.ErrorGroup{ID: g.ID, Kind: g.Kind, Error: g.Sample, Count: g.Count, States: g.States}
	})
	return wire.ErrorGroups{Groups: groups, Others: found.Others, Partial: found.Partial, CatchingUp: behind}, err
}

func (s *Server) findKeys(ctx context.Context, query url.Values) (wire.FoundKeys, error) {
	key, behind := query.Get("key"), s.indexLags(ctx)
	kinds, err := s.index.KindsOf(ctx, key, query.Get("kind"), grantOf(ctx).Kinds)
	keys := showAll(kinds, func(kind string) wire.FoundKey { return wire.FoundKey{Kind: kind, Key: key} })
	return wire.FoundKeys{Keys: keys, CatchingUp: behind}, err
}
