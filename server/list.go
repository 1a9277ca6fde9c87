package server

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/server/internal/index"
)

func (s *Server) list(ctx context.Context, query url.Values) (wire.Page, error) {
	filter, err := filterOf(query)
	if err != nil {
		return wire.Page{}, err
	}
	filter.Within = grantOf(ctx).Kinds
	behind := s.indexLags(ctx)
	page, err := s.index.List(ctx, filter)
	return wire.Page{Actions: showAll(page.Actions, showListed), NextCursor: page.Cursor, CatchingUp: behind}, err
}

func showListed(listed index.Listed) wire.Action {
	shown := wire.ShowAction(listed.Action)
	shown.Superseded = listed.Superseded
	return shown
}

func (s *Server) listSeries(ctx context.Context, query url.Values) (wire.SeriesPage, error) {
	limit, err := limitParameter(query)
	if err != nil {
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

func filterOf(query url.Values) (filter index.Filter, err error) {
	filter = index.Filter{
		Kind: query.Get("kind"), States: statesOf(query), KeyPrefix: query.Get("key_prefix"),
		Labels: labelsOf(query), Error: query.Get("error"), Cursor: query.Get("cursor"),
	}
	if filter.Limit, err = limitParameter(query); err != nil {
		return filter, err
	}
	if filter.DueFrom, err = timeParameter(query, "due_from"); err != nil {
		return filter, err
	}
	if filter.DueTo, err = timeParameter(query, "due_to"); err != nil {
		return filter, err
	}
	if filter.DueFrom != nil && filter.DueTo != nil && filter.DueFrom.After(*filter.DueTo) {
		return filter, input.Refuse("due_from", "is after due_to")
	}
	return filter, nil
}

func labelsOf(query url.Values) index.Labels {
	return index.Labels{Tag: query.Get("tag"), Tenant: query.Get("tenant")}
}

// statesOf takes a parameter that is repeated, or has commas, or both.
func statesOf(query url.Values) (states []action.State) {
	if list := strings.Join(query["state"], ","); list != "" {
		for state := range strings.SplitSeq(list, ",") {
			states = append(states, action.State(state))
		}
	}
	return states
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
	// An offset's plus sign arrives as a space unless it was escaped. It can mean nothing else.
	parsed, err := wire.ParseTime(name, strings.Replace(text, " ", "+", 1))
	if err != nil {
		_, err = wire.ParseTime(name, text)
	}
	return &parsed, err
}
