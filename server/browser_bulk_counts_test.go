//go:build browser

package server

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

const (
	cancelMatching  = ".toolbar [aria-label='Cancel all that match']"
	cancelSelection = ".toolbar [aria-label='Cancel the selection']"
)

func TestDashboardSaysWhatACancelOfATagLeaves(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	testkit.Check(t, testkit.Must(r.server.kind("mail"))(t).Handle(func(_ context.Context, j *job) error {
		if j.Key == "down" {
			return errors.New("down")
		}
		return nil
	}, scheduler.Backoff(6*time.Hour, 6*time.Hour)))
	for key, after := range map[string]string{"sent": "0s", "down": "0s", "later": "1h"} {
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":"mail","key":%q,"after":%q,"tags":["x"]}`, key, after))
	}
	r.Advance(time.Second)
	b := newBrowser(t)
	b.open(r.url + "/#/actions?tag=x")
	b.click(cancelMatching)
	b.see("dialog .forecast", "1 action will be cancelled")
	b.see("dialog .forecast", "1 will be left")
	b.look("cancel-all")
	b.click("dialog .primary")
	b.see("#notice.warn", "Done: 1 cancelled, 1 left.")
	equal(t, "retrying", r.listedKeys("/v1/actions?state=retrying"), "down")

	b.click(cancelMatching)
	b.click("dialog .primary")
	b.see("dialog .bad", "nothing would change")
	b.click("dialog [name=force]")
	b.see("dialog .forecast", "1 action will be stopped")
	b.click("dialog .primary")
	b.see("#notice.good", "Done: 1 stopped")
	equal(t, "stopped", r.listedKeys("/v1/actions?state=aborted"), "down")
}

func TestDashboardEndsTheSeriesThatMatchACancel(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, key := range []string{"a", "b"} {
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":"report","key":%q,"every":"1h"}`, key))
	}
	b := newBrowser(t)
	b.open(r.url + "/#/actions?kind=report")
	b.click(`[aria-label="Select a"]`)
	b.click(cancelSelection)
	b.see("dialog .forecast", "whose series goes on")
	b.click("dialog .primary")
	b.see("#notice", "Done: 1 cancelled.")
	equal(t, "active after a skip", len(get[wire.SeriesPage](r, "/v1/series?state=active").Series), 2)

	b.click(cancelMatching)
	b.see("dialog .forecast", "2 series will be ended")
	b.click("dialog .primary")
	b.see("#notice.good", "2 series ended")
	equal(t, "active", len(get[wire.SeriesPage](r, "/v1/series?state=active").Series), 0)
	equal(t, "waiting", r.countIn("waiting"), 0)
}

func TestDashboardDoesNotCountAReplacedActionAsCancelled(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, key := range []string{"a", "b", "c"} {
		r.schedule("mail", key, time.Hour, "")
	}
	b := newBrowser(t)
	b.open(r.url + "/#/actions")
	b.click("[name=page]")
	b.click(cancelSelection)
	b.see("dialog .primary", "Cancel: 3 actions")
	r.schedule("mail", "b", 2*time.Hour, "")
	b.click("dialog .primary")
	b.see("#notice.warn", "Done: 2 cancelled, 1 left.")
	b.see("#notice", "replaced")
	equal(t, "waiting", r.listedKeys("/v1/actions?state=waiting"), "b")
}

func TestDashboardKeepsASelectionThatIsOutOfSight(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for i := range 52 {
		r.schedule("mail", fmt.Sprintf("k%02d", i), time.Duration(1+i)*time.Minute, "")
	}
	b := newBrowser(t)
	b.open(r.url + "/#/actions?kind=mail&state=waiting")
	b.click(`[aria-label="Select k01"]`)
	b.click("[data-key=next]")
	b.click(`[aria-label="Select k51"]`)
	b.see(".toolbar", "2 actions selected, 1 not on this page")
	b.look("selection")
	b.click("td.key a")
	b.see(".timeline", "TaskScheduled")
	evaluate[bool](b, `(history.back(), true)`)
	b.see(".toolbar", "2 actions selected, 1 not on this page")

	b.visit(r.url + "/#/actions?key_prefix=k0")
	b.see("td.key", "k01")
	equal(t, "the selection of another search", b.texts(".selection"), "")
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"mail","key":"k51"}`)
	evaluate[bool](b, `(history.back(), true)`)
	b.see(".toolbar", "2 actions selected, 2 not on this page")
	b.click(cancelSelection)
	b.see("dialog", "your selection: k01, k51")
	b.click("dialog .primary")
	b.see("#notice", "Done: 1 cancelled, 1 left.")
	equal(t, "waiting", r.countIn("waiting"), 50)
	equal(t, "the selection after the command", b.texts(".selection"), "")
}

func TestDashboardCancelsEverythingOnlyAfterATypedConfirmation(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.schedule("mail", "a", time.Hour, "")
	r.schedule("pay", "b", time.Hour, "")
	b := newBrowser(t)
	b.open(r.url + "/#/actions?state=waiting")
	b.click(cancelMatching)
	b.see("dialog", "of every kind and tenant")
	b.click("dialog .primary")
	b.see("dialog .bad", "Nothing was cancelled")
	b.look("cancel-everything")
	equal(t, "waiting", r.countIn("waiting"), 2)
	r.schedule("pay", "latecomer", time.Hour, "")
	b.tabTo("dialog [name=confirmation]", "cancel all"+kb.Enter)
	b.see("#notice", "Done: 2 cancelled")
	equal(t, "left alone", r.listedKeys("/v1/actions?state=waiting"), "latecomer")
}

func TestDashboardWarnsThatNothingHasTheTag(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	b := newBrowser(t)
	b.open(r.url + "/#/series?tag=none")
	b.click(".bulk [data-bulk=cancel]")
	b.see("dialog h2", "Nothing to cancel")
	b.click("dialog [data-key=back]")
	b.click(`[data-command="erase/all"]`)
	b.tabTo("dialog input", "none"+kb.Enter)
	b.see("#notice.warn", "nothing matched")
}
