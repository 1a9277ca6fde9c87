package server

import (
	"context"
	"net/url"
	"time"

	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

// indexFilter narrows a filter to the caller's kinds, and reads words such as "today" as of now.
// The index checks the other fields.
func (s *Server) indexFilter(ctx context.Context, f wire.Filter, now time.Time) (filter index.Filter, err error) {
	filter = index.Filter{
		Kind: f.Kind, Within: grantOf(ctx).Kinds, States: f.States, KeyPrefix: f.KeyPrefix, Error: f.Error,
		Labels: index.Labels{Tag: f.Tag, Tenant: f.Tenant},
	}
	if filter.DueFrom, filter.DueTo, err = f.DueRange(now); err != nil {
		return filter, err
	}
	return filter, s.checkPasted(ctx, f.Tag, f.Tenant)
}

// pageFilter reads the query of a list.
func (s *Server) pageFilter(ctx context.Context, query url.Values) (index.Filter, error) {
	filter, err := s.indexFilter(ctx, wire.FilterOf(query), s.scheduler.Now())
	if err != nil {
		return filter, err
	}
	filter.Cursor = query.Get("cursor")
	filter.Limit, err = limitParameter(query)
	return filter, err
}
