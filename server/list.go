package server

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

func (s *Server) list(ctx context.Context, query url.Values) (wire.Page, error) {
	filter, err := s.pageFilter(ctx, query)
	if err != nil {
		return wire.Page{}, err
	}
	behind := s.indexLags(ctx)
	page, err := s.index.List(ctx, filter)
	if err != nil {
		return wire.Page{}, err
	}
	explainer := s.explainer()
	actions := showAll(page.Actions, func(listed index.Listed) wire.Action {
		shown := explainer.show(ctx, listed.Action, listed.Standing)
		shown.Superseded = listed.Superseded
		return shown
	})
	answer := wire.Page{Actions: actions, NextCursor: page.Cursor, CatchingUp: behind}
	if filter.Cursor == "" {
		answer.Series, answer.MoreSeries, err = s.unmadeSeries(ctx, filter)
	}
	return answer, err
}

func (s *Server) listSeries(ctx context.Context, query url.Values) (wire.SeriesPage, error) {
	limit, err := limitParameter(query)
	if err != nil {
		return wire.SeriesPage{}, err
	}
	if err := s.checkPasted(ctx, query.Get("tag"), query.Get("tenant")); err != nil {
		return wire.SeriesPage{}, err
	}
	behind := s.indexLags(ctx)
	page, err := s.index.ListSeries(ctx, index.SeriesFilter{
		Kind: query.Get("kind"), State: action.SeriesState(query.Get("state")), KeyPrefix: query.Get("key_prefix"),
		Labels: labelsOf(query), Limit: limit, Cursor: query.Get("cursor"), Within: grantOf(ctx).Kinds,
	})
	return wire.SeriesPage{Series: showAll(page.Series, showSeries), NextCursor: page.Cursor, CatchingUp: behind}, err
}

// indexLags waits a while for the index to get the commands so far, and reports whether it still lacks some.
func (s *Server) indexLags(ctx context.Context) bool {
	waiting, cancel := context.WithTimeout(ctx, s.catchUpTimeout)
	defer cancel()
	return s.index.Sync(waiting) != nil
}

func labelsOf(query url.Values) index.Labels {
	return index.Labels{Tag: query.Get("tag"), Tenant: query.Get("tenant")}
}

func limitParameter(query url.Values) (int, error) {
	text := query.Get("limit")
	if text == "" {
		return wire.DefaultPageSize, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > wire.MaxPageSize {
		return 0, input.Refuse("limit", "must be a whole number from 1 to %d, not %.20q", wire.MaxPageSize, text)
	}
	return limit, nil
}

func timeParameter(query url.Values, name string) (*time.Time, error) {
	text := query.Get(name)
	if text == "" {
		return nil, nil
	}
	parsed, err := wire.ParseQueryTime(name, text)
	return &parsed, err
}
