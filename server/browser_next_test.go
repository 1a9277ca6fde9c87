//go:build browser

package server

import (
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestDashboardSaysWhatFollowsARetry(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleBusy("hook", scheduler.TenantBusy)
	r.scheduleNow("b", "acme")
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"hook"}`)
	b := newBrowser(t)
	b.openKey(r, "hook", "b")
	b.click("[data-command=retry]")
	b.click("dialog .primary")
	b.see("#notice.warn", "The kind hook is paused")
	b.look("next-paused")

	// The tenant's wait has ended with the retry, so the pause is all that is left.
	b.click("#notice [data-way-out]")
	b.see("#notice.good", "Resumed")
	r.Advance(time.Second)
	b.see(".action .badge", "completed")

	r.schedule("idle", "k", time.Hour, "")
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"idle"}`)
	b.visit(r.url + "/#/")
	b.see(".attention", "No process handles")
	b.click(`[aria-label="Resume idle"]`)
	b.see("#notice.warn", "Resumed. No process handles the kind idle.")
}

func TestDashboardSaysThatAPausedSeriesRunsNothingAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("report")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"report","key":"k","every":"1h"}`)
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"report","key":"k"}`)
	b := newBrowser(t)
	b.openKey(r, "report", "k")
	b.click("[data-command=reschedule]")
	b.tabTo("dialog [name=when]", "now")
	b.see("dialog .warn", "series is paused")
	b.click("[name=at_once]")
	b.click("dialog .primary")
	b.see("#notice.warn", "this occurrence is left out and never runs")
	b.click("#notice [data-way-out]")
	b.see(".series .badge", "active")
}
