//go:build browser

package server

import (
	"strings"
	"testing"
)

func TestDashboardShowsTheSeriesThatAreDueTomorrow(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.scheduleFields("k", "daily", `"cron":"0 13 * * *","tenant":"z"`)
	r.scheduleFields("k", "single", `"after":"24h","tenant":"z"`)
	b := newBrowser(t)
	b.open(r.url + "/#/actions?tenant=z&due_from=tomorrow&due_to=tomorrow&tz=UTC")
	b.see("#view", "single")
	if shown := b.texts(".unmade"); !strings.Contains(shown, "daily") || !strings.Contains(shown, "2030-01-02 13:00") {
		t.Fatalf("the series that are shown: %q", shown)
	}
	b.click("[data-bulk=cancel]")
	b.see("dialog", "1 series will still run")
	b.click("dialog .primary")
	b.see("#notice", "1 series will still run")
}
