//go:build browser

package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/wire"
)

func TestDashboardFollowsAPulledJobThroughASnoozeToItsErasure(t *testing.T) {
	const cause = "<b>the printer</b> is busy"
	r := newPulled(t)
	r.due("a")
	first := r.claim(1)[0]
	b := newBrowser(t)
	b.openKey(r, "job", "a")
	b.see(".action .badge", "started")
	b.see(".about", "which a process handles")

	r.finish(first, fmt.Sprintf(`"result":"snooze","after":"1h","error":%q`, cause))
	b.see(fact("Snooze cause"), cause)
	b.see(fact("Snoozed since"), "2030-01-01 12:00:00")
	b.see(fact("Next attempt"), "13:00:00 in 1h")
	equal(t, "a snooze shown as an error", b.texts("#view .error"), "")
	b.look("snoozed")

	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"job","key":"a","force":true}`)
	post[wire.EraseResult](r, "/v1/erase", `{"kind":"job","key":"a"}`)
	b.see(".timeline", "the earlier history was removed")
	equal(t, "actions after the erase", b.texts(".action"), "")
	equal(t, "events after the erase", b.texts(".event-head b"), "TimelineErased")
	b.look("erased")
}

// busyOutbox has twelve rows that are being retried, until its table cannot be read.
type busyOutbox struct{ unreadable atomic.Bool }

func (o *busyOutbox) Backlog(context.Context, []string) (wire.OutboxStats, error) {
	if o.unreadable.Load() {
		return wire.OutboxStats{}, errors.New("permission denied for table <i>outbox</i>")
	}
	return wire.OutboxStats{Waiting: 1200, Retrying: 12, OldestAge: wire.Duration(90 * time.Second)}, nil
}

func (o *busyOutbox) FailedRows(context.Context, int64) (rows []wire.OutboxRow, _ error) {
	for i := range int64(12) {
		rows = append(rows, wire.OutboxRow{
			Row: 1 + i, Attempts: 3, Operation: "schedule", Kind: "close", Key: fmt.Sprint("order-", i), Error: "storage is full",
		})
	}
	return rows, nil
}

func (o *busyOutbox) Discard(context.Context, int64) (bool, error) { return false, nil }

func TestOverviewShowsAnOutboxThatIsBehindOrCannotBeRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Kinds: []string{"close"}}, atRoot)
	outbox := new(busyOutbox)
	engine.Of(r.server.scheduler).ShowOutbox(outbox)
	b := newBrowser(t)
	b.open(r.url)
	b.see(".outbox", "To see them all, run unless outbox list")
	equal(t, "the figures", b.texts(".outbox .figures dd"), "1,200|1m 30s|12|0")
	equal(t, "rows", evaluate[int](b, `document.querySelectorAll(".outbox tbody tr").length`), 10)
	b.look("outbox-behind")

	b.click(`[aria-label="Discard row 2"]`)
	b.click("dialog .primary")
	b.see("#notice.warn", "The row is no longer there")

	outbox.unreadable.Store(true)
	r.Advance(time.Minute)
	b.see(".outbox", "permission denied for table <i>outbox</i>")
	equal(t, "figures that are not known", b.texts(".outbox dd"), "")
}

func TestOverviewOfAKindHasOnlyItsOwnSources(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Kinds: []string{"close", "mail"}}, atRoot)
	r.readOrders("e1")
	b := newBrowser(t)
	b.open(r.url + "/#/?kind=close")
	b.see(".sources", "ORDERS")
	equal(t, "the kinds", b.kindsShown(), "close")
	b.look("kind")

	b.visit(r.url + "/#/?kind=mail")
	b.see(".kind-row", "mail")
	equal(t, "sources of another kind", b.texts(".sources"), "")
}
