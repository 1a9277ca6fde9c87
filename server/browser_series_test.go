//go:build browser

package server

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestDashboardListsSkipsPausesAndEndsASeries(t *testing.T) {
	t.Parallel()
	const key, payload = "<i>ann</i>", `{"series": {"payload": 1}, "cents": 12345678901234567890}`
	r := newRig(t, Config{}, atRoot)
	r.handle("bill")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"bill","key":"`+key+`","every":"1mo","at":"2030-01-31T09:00:00Z","payload":`+payload+`}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"report","key":"nightly","cron":"0 3 * * *","tz":"Europe/Berlin"}`)
	r.Advance(31 * day)
	b := newBrowser(t)
	b.visit(r.url)
	b.tabTo(`[data-page="/series"]`, kb.Enter)
	b.see("td.zone", "Europe/Berlin")
	b.see("td.rule", "0 3 * * *")
	b.tabTo("[name=key_prefix]", "<i>"+kb.Enter)
	testkit.Eventually(t, "the search narrows the list", func() bool { return b.texts("td.rule") == "every 1mo" })
	b.tabTo("td.key a", kb.Enter)
	b.see(".series .facts", "every 1mo")
	equal(t, "coming times", b.texts(".times time"), "2030-02-28 09:00:00|2030-03-31 09:00:00|2030-04-30 09:00:00|2030-05-31 09:00:00|2030-06-30 09:00:00")
	equal(t, "the payload of the series", b.texts(".series .payload"), payload)

	b.confirm(`[data-key="2030-04-30T09:00:00Z"] button`)
	b.see(`[data-key="2030-04-30T09:00:00Z"] .badge`, "skipped")
	b.confirm(".series .card-head [data-command=skip]")
	b.see("#notice", "Skipped. The occurrence at 2030-02-28 09:00:00")
	b.see(".action .facts", "2030-03-31")
	equal(t, "the button that cancels an occurrence", b.texts(".action [data-command=cancel]"), "Skip")
	b.confirm(".action [data-command=cancel]")
	b.see("#notice", "Skipped. The occurrence never starts.")
	b.see(".action .facts", "2030-05-31")

	b.tabTo(".series [data-command=pause]", kb.Enter)
	b.see(".series .badge", "paused")
	equal(t, "the kind is paused", get[wire.Stats](r, "/v1/stats").Kinds[0].Paused, false)
	b.tabTo(".series [data-command=pause]", kb.Enter)
	b.see(".series .badge", "active")

	b.confirm(".series [data-command=cancel]")
	b.see("#notice", "The series has ended. No later occurrence starts.")
	b.see(".series .badge", "ended")
	equal(t, "buttons of an ended series", b.texts(".series button"), "")
	equal(t, "the stored state", r.timeline("bill", key).Series.State, action.SeriesStateEnded)
	equal(t, "elements made of users' text", b.texts("body i"), "")
}

func TestDashboardCountsMonthsFromTheStampOfASeriesWithNoStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.Advance(30 * day)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"bill","key":"a","every":"1mo","until":"2030-05-01T00:00:00Z"}`)
	b := newBrowser(t)
	b.openKey(r, "bill", "a")
	b.see(".series", "Coming times")
	equal(t, "coming times", b.texts(".times time"), "2030-02-28 12:00:00|2030-03-31 12:00:00|2030-04-30 12:00:00")
}

func TestDashboardNamesTheActionsThatACancelSpares(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","key":"a","cron":"0 9 * * *"}`)
	r.schedule("mail", "a", time.Hour, "")
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.confirm(`[aria-label="Action 2"] [data-command=cancel]`)
	b.see("#notice", "Cancelled")
	equal(t, "the answer", b.texts("#notice"), "a: Cancelled. The handler never started, and never will. Still waiting: the action for 2030-01-02 09:00:00.")
}

func TestDashboardEditsAPayloadByteForByte(t *testing.T) {
	t.Parallel()
	const payload = "{\"id\": 12345678901234567890,\n \"text\": \"</textarea>\\u00e9\", \"price\": 1.50}"
	r := newRig(t, Config{}, atRoot)
	r.schedule("mail", "a", time.Hour, payload)
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.tabTo("[data-command=update]", kb.Enter)
	evaluate[bool](b, `document.querySelector("textarea").setSelectionRange(999, 999), true`)
	b.tabTo("textarea", `,"a":1`)
	b.tabTo("dialog .primary", kb.Enter)
	b.see("dialog .notice", "The payload is not JSON")

	evaluate[bool](b, `document.querySelector("textarea").setRangeText("", document.querySelector("textarea").value.lastIndexOf("}"), 999, "end"), true`)
	b.tabTo("textarea", "1}")
	b.tabTo("dialog .primary", kb.Enter)
	b.see("#notice", "Updated")
	b.see(".timeline", "its payload was changed")
	equal(t, "the stored payload", string(r.timeline("mail", "a").Actions[0].Payload), payload[:len(payload)-1]+"1}")
}

func TestDashboardEndsABackoff(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	var attempts atomic.Int32
	testkit.Check(t, testkit.Must(r.server.kind("mail"))(t).Handle(func(context.Context, *job) error {
		if attempts.Add(1) == 1 {
			return errors.New("down")
		}
		return nil
	}, scheduler.Backoff(6*time.Hour, 6*time.Hour)))
	r.schedule("mail", "a", 0, "")
	r.Advance(0)
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.see("[data-command=retry]", "Retry now")
	b.confirm("[data-command=retry]")
	b.see("#notice", "The wait is over")
	b.see(".action .badge", "completed")
	b.see(".timeline", "its wait was cut short")
}

func TestDashboardExplainsWhatDidNotRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"job","key":"hourly","cron":"30 * * * *","catch_up":"latest"}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"job","key":"late","after":"1m","give_up_after":"5m"}`)
	for range 2 {
		post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"job","key":"typing","after":"1d","mode":"debounce","max_wait":"2d"}`)
		r.Advance(3 * time.Hour)
	}
	r.handle("job")
	r.Advance(0)
	b := newBrowser(t)
	for key, text := range map[string]string{
		"hourly": "5 occurrences from 2030-01-01 12:30:00 to 2030-01-01 16:30:00 do not run · a newer occurrence was already due",
		"late":   "given up, as its deadline had passed",
		"typing": "triggered again before it started · for 2030-01-02 15:00:00",
	} {
		b.openKey(r, "job", key)
		b.see(".timeline li", text)
	}
}

func TestDashboardOffersToPauseOrSealASeriesThatWouldComeBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	declare := func() action.Outcome {
		return post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"report","key":"a","every":"1h","tags":["x"]}`).Outcome
	}
	declare()
	b := newBrowser(t)
	b.openKey(r, "report", "a")
	b.click(".series [data-command=cancel]")
	b.see("dialog .primary", "End the series")
	equal(t, "warnings about a series that was declared once", b.texts("dialog .warn"), "")

	declare()
	b.openKey(r, "report", "a")
	b.click(".series [data-command=cancel]")
	b.see("dialog .warn", "its program will bring it back")
	b.look("end-series")
	b.click("dialog [data-instead]")
	b.see(".series .badge", "paused")

	b.visit(r.url + "/#/series?tag=x")
	b.confirm(".bulk [data-bulk=cancel]")
	b.see("#notice.warn", "A program will bring back the series of report a")
	b.openKey(r, "report", "a")
	b.see(".series .warn", "its program will bring it back")
	b.confirm(".series [data-command=cancel]")
	b.see(".series .badge", "sealed")
	equal(t, "a declaration after the seal", declare(), action.Cancelled)
	b.visit(r.url + "/#/series")
	b.see("td.state", "sealed")

	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"report","key":"b","every":"1h"}`)
	b.openKey(r, "report", "b")
	b.click(".series [data-command=cancel]")
	b.click("dialog [name=seal]")
	b.click("dialog .primary")
	b.see(".series .badge", "sealed")
}
