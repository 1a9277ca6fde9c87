//go:build browser

package server

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/wire"
)

// oneRowOutbox has a parked row until that is discarded. The program's tests have the outbox on PostgreSQL.
type oneRowOutbox struct {
	row       wire.OutboxRow
	discarded atomic.Bool
}

func (o *oneRowOutbox) Backlog(context.Context, []string) (wire.OutboxStats, error) {
	if o.discarded.Load() {
		return wire.OutboxStats{}, nil
	}
	return wire.OutboxStats{Parked: 1}, nil
}

func (o *oneRowOutbox) FailedRows(context.Context, int64) ([]wire.OutboxRow, error) {
	if o.discarded.Load() {
		return nil, nil
	}
	return []wire.OutboxRow{o.row}, nil
}

func (o *oneRowOutbox) Discard(_ context.Context, row int64) (bool, error) {
	return row == o.row.Row && o.discarded.CompareAndSwap(false, true), nil
}

func TestOverviewShowsAParkedRowAsTextAndDiscardsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Kinds: []string{"close"}}, atRoot)
	const markup = "<b>order-1</b>"
	outbox := &oneRowOutbox{row: wire.OutboxRow{
		Row: 7, Parked: true, Attempts: 1, Operation: "cancel", Kind: "close", Key: markup,
		Command: `{"operation": "cancel", "forced": true}`, Error: `"forced" is an unknown field`,
	}}
	engine.Of(r.server.scheduler).ShowOutbox(outbox)
	b := newBrowser(t)
	b.visit(r.url)
	b.see(".outbox", markup)
	b.see(".outbox", "is an unknown field")
	b.look("outbox")
	b.click(`[data-command="outbox/discard"]`)
	b.see("#dialog", outbox.row.Command)
	b.click("#dialog .primary")
	b.see("body", "Discarded.")
	equal(t, "it is discarded", outbox.discarded.Load(), true)
}
