package server

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/api/index"
	"github.com/unless/unless/internal/api/wire"
	"github.com/unless/unless/internal/rules"
)

func (s *Server) list(ctx context.Context, query url.Values) (wire.Page, error) {
	filter, err := filterOf(query)
	if err != nil {
		return wire.Page{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, s.catchUpTimeout)
	defer cancel()
	behind := s.index.Sync(waiting) != nil
	page, err := s.index.List(ctx, filter)
	return wire.Page{Actions: showAll(page.Actions, showAction), NextCursor: page.Cursor, CatchingUp: behind}, err
}

func filterOf(query url.Values) (filter index.Filter, err error) {
	filter = index.Filter{
		Kind: query.Get("kind"), State: action.State(query.Get("state")), KeyPrefix: query.Get("key_prefix"),
		Limit: wire.DefaultPageSize, Cursor: query.Get("cursor"),
	}
	if text := query.Get("limit"); text != "" {
		if filter.Limit, err = strconv.Atoi(text); err != nil || filter.Limit < 1 || filter.Limit > wire.MaxPageSize {
			return filter, rules.Refuse("limit", "must be a whole number from 1 to %d, not %.20q", wire.MaxPageSize, text)
		}
	}
	if filter.DueFrom, err = timeParameter(query, "due_from"); err != nil {
		return filter, err
	}
	if filter.DueTo, err = timeParameter(query, "due_to"); err != nil {
		return filter, err
	}
	if filter.DueFrom != nil && filter.DueTo != nil && filter.DueFrom.After(*filter.DueTo) {
		return filter, rules.Refuse("due_from", "is after due_to")
	}
	return filter, nil
}

func timeParameter(query url.Values, name string) (*time.Time, error) {
	text := query.Get(name)
	if text == "" {
		return nil, nil
	}
	// An offset's plus sign arrives as a space unless it was escaped. It can mean nothing else.
	parsed, err := parseTime(name, strings.Replace(text, " ", "+", 1))
	if err != nil {
		_, err = parseTime(name, text)
	}
	return &parsed, err
}
