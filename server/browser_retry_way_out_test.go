//go:build browser

package server

import (
	"testing"

	"github.com/unless/unless/scheduler"
)

func TestDashboardPointsFromRetryAllToRetryAllNow(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleBusy("hook", scheduler.TenantBusy)
	r.scheduleNow("b", "acme")
	b := newBrowser(t)
	b.visit(r.url + "/#/actions?kind=hook")
	b.click("[data-bulk=retry]")
	b.see("dialog", `1 action is retrying. Choose "Retry all now"`)
	b.see("dialog", "Nothing to retry")
}
