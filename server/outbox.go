package server

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// outboxStats returns nil if this server relays no outbox.
func (s *Server) outboxStats(ctx context.Context) *wire.OutboxStats {
	outbox := engine.Of(s.scheduler).Outbox()
	if outbox == nil {
		return nil
	}
	stats, err := outbox.Backlog(ctx, grantOf(ctx).Kinds)
	if err != nil {
		return &wire.OutboxStats{Problem: plainWords.Replace(err.Error())}
	}
	return &stats
}

// ownParkedRows is the trouble of a token that is limited to kinds, which is not shown that of the whole outbox.
func ownParkedRows(ctx context.Context, stats *wire.OutboxStats) []wire.Trouble {
	if !grantOf(ctx).Limited() || stats == nil || stats.Parked == 0 {
		return nil
	}
	summary, advice := explain(health.Outbox)
	detail := summary + " (it has parked rows of this token's kinds). " + advice
	return []wire.Trouble{{Cause: string(health.Outbox), Detail: detail}}
}

func (s *Server) relayedOutbox() (engine.Outbox, error) {
	if outbox := engine.Of(s.scheduler).Outbox(); outbox != nil {
		return outbox, nil
	}
	return nil, newProblem(http.StatusNotFound, wire.CodeNotFound,
		"this server relays no outbox; unless serve does so with UNLESS_OUTBOX_URL or --outbox-url-file")
}

// outboxUnavailable keeps the database's silence from being blamed on the broker.
func outboxUnavailable(err error) error {
	return unavailable("the outbox's database cannot be used: %s", plainWords.Replace(err.Error()))
}

func (s *Server) listOutbox(ctx context.Context, query url.Values) (wire.OutboxPage, error) {
	page := wire.OutboxPage{Rows: []wire.OutboxRow{}}
	var after int64
	if cursor := query.Get("cursor"); cursor != "" {
		var err error
		if after, err = strconv.ParseInt(cursor, 10, 64); err != nil {
			return page, input.Refuse("cursor", "is not the next_cursor of a page of the outbox")
		}
	}
	outbox, err := s.relayedOutbox()
	if err != nil {
		return page, err
	}
	rows, err := outbox.FailedRows(ctx, after)
	if err != nil {
		return page, outboxUnavailable(err)
	}
	if len(rows) == engine.OutboxPageSize {
		page.NextCursor = strconv.FormatInt(rows[len(rows)-1].Row, 10)
	}
	for _, row := range rows {
		if grantOf(ctx).Reaches(row.Kind) {
			page.Rows = append(page.Rows, row)
		}
	}
	return page, nil
}

// discardRow answers for the row of a kind that the caller may not use as if there were none.
func (s *Server) discardRow(ctx context.Context, request wire.DiscardRequest) (wire.DiscardResult, error) {
	outbox, err := s.relayedOutbox()
	if err != nil {
		return wire.DiscardResult{}, err
	}
	if request.Row < 1 {
		return wire.DiscardResult{}, input.Refuse("row", "must be the number of a row, not %d", request.Row)
	}
	ctx, cancel := context.WithTimeout(ctx, s.readTimeout)
	defer cancel()
	number := int64(request.Row)
	rows, err := outbox.FailedRows(ctx, number-1)
	if err != nil {
		return wire.DiscardResult{}, outboxUnavailable(err)
	}
	i := slices.IndexFunc(rows, func(row wire.OutboxRow) bool { return row.Row == number })
	if i < 0 || !grantOf(ctx).Reaches(rows[i].Kind) {
		return wire.DiscardResult{}, nil
	}
	discarded, err := outbox.Discard(ctx, number)
	if err != nil {
		return wire.DiscardResult{}, outboxUnavailable(err)
	}
	if discarded {
		s.logger.InfoContext(ctx, "a row of the outbox was discarded", "row", number, "kind", rows[i].Kind)
	}
	return wire.DiscardResult{Discarded: discarded}, nil
}
