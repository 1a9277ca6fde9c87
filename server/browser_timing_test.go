//go:build browser

package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
)

// fact selects the value that a card shows under the name.
func fact(name string) string { return fmt.Sprintf(`.facts [data-key=%q] dd`, name) }

func TestDashboardPausesAndResumesACountdown(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("expire")
	r.schedule("expire", "seat", 15*time.Minute, "")
	r.Advance(5 * time.Minute)
	b := newBrowser(t)
	b.openKey(r, "expire", "seat")
	b.click("[data-command=pause]")
	b.tabTo("[name=for]", "1h 30"+kb.Enter)
	b.see("dialog .bad", "is not a length of time")
	b.press("m" + kb.Enter)
	b.see("#notice.good", "Paused. The fire time is now 2030-01-01 13:45:00.")
	b.see(".action .badge", "paused")
	b.see(".timeline", "a pause of at most 1h30m")

	r.Advance(20 * time.Minute)
	b.visit(r.url + "/#/actions")
	b.see("td.state", "paused")
	b.see("td.due", "13:45:00 unless resumed")
	b.click("td.key a")
	b.see(fact("Paused until"), "13:35:00 in 1h 10m")
	equal(t, "the time left", b.texts(fact("Time left")), "10m")
	b.see(".timeline", "its countdown is paused until 2030-01-01 13:35:00")
	b.look("paused-countdown")

	b.click("[data-command=resume]")
	b.see("#notice.good", "Resumed. The fire time is now 2030-01-01 12:35:00.")
	b.see(fact("Fire time"), "in 10m")

	// A pause that runs out leaves no record, and must still leave the page.
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"expire","key":"seat","for":"2m"}`)
	b.see("[data-command=resume]", "")
	r.Advance(3 * time.Minute)
	b.see(fact("Fire time"), "in 9m")
	equal(t, "the key's buttons", b.texts(".key-buttons button"), "Pause the countdown")
}

func TestDashboardSaysThatAPauseWasTooLate(t *testing.T) {
	t.Parallel()
	r, race := racingRig(t)
	r.schedule("expire", "seat", time.Minute, "")
	b := newBrowser(t)
	b.openKey(r, "expire", "seat")
	b.click("[data-command=pause]")
	race(func() { b.tabTo("[name=for]", "5m"+kb.Enter) }, func() { r.Advance(time.Minute) })
	b.see("#notice.warn", "Too late")
	b.see(fact("Fire time"), "12:01:00 now")
	equal(t, "the key's buttons", b.texts(".key-buttons button"), "")
}

func TestDashboardShowsStepsInOrderAndCancelsThoseThatRemain(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("mail")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","key":"cart","id":"cart-7","payload":"any",
		"sequence":[{"after":"1h"},{"after":"1d"},{"after":"2d"},{"after":"3d","payload":"last"}]}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","key":"cart","after":"9d","mode":"add"}`)
	r.Advance(2 * time.Hour)
	b := newBrowser(t)
	b.visit(r.url + "/#/actions")
	b.see("td.state", "step 4 of 4")
	b.click("td.key a")
	b.see(".timeline", "step 2 of 4")
	equal(t, "steps", b.texts(".action [data-key=step]"), "step 1 of 4|step 2 of 4|step 3 of 4|step 4 of 4")
	b.see(`[data-key="cart-7-4"] .payload`, "last")
	b.look("sequence")

	const states = ".action .card-head .badge:first-of-type"
	b.click(`[data-key="cart-7-2"] [data-command=cancel]`)
	b.see("dialog", "other steps of its sequence are left alone")
	b.click("dialog .primary")
	b.see(`[data-key="cart-7-2"] .badge`, "cancelled")
	equal(t, "states", b.texts(states), "waiting|completed|cancelled|waiting|waiting")

	b.click(".key-buttons [data-command=cancel]")
	b.click("dialog .primary")
	b.see("#notice", "The remaining steps never start")
	b.see(`[data-key="cart-7-4"] .badge`, "cancelled")
	equal(t, "states", b.texts(states), "waiting|completed|cancelled|cancelled|cancelled")
}

func TestDashboardListsAndWithdrawsTheItemsOfADigest(t *testing.T) {
	t.Parallel()
	const first, second = `{"id":12345678901234567890,"text":"<b>],\"</b>"}`, `[1.50,{"a":[]}]`
	r := newRig(t, Config{}, atRoot)
	for _, item := range [][2]string{{"<i>z</i>", first}, {"b", second}, {"c", "null"}} {
		const request = `{"kind":"mail","key":"ann","mode":"digest","after":"1h","item":%q,"payload":%s}`
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(request, item[0], item[1]))
		r.Advance(time.Second)
	}
	b := newBrowser(t)
	b.visit(r.url + "/#/actions")
	b.see("td.state", "digest of 3 items")
	b.click("td.key a")
	b.see(".timeline", "item <i>z</i> added")
	equal(t, "ids", b.texts(".items .user"), "<i>z</i>|b|c")
	equal(t, "payloads", b.texts(".items .payload"), first+"|"+second+"|null")
	equal(t, "elements made of users' text", b.texts("body i, .payload *"), "")
	equal(t, "buttons that edit", b.texts("[data-command=update]"), "")
	b.look("digest")

	b.confirm(`[aria-label="Withdraw b"]`)
	b.see("#notice.good", "Withdrawn")
	b.see(".timeline", "item b withdrawn")
	equal(t, "the stored list", string(r.timeline("mail", "ann").Actions[0].Payload), "["+first+",null]")

	// No process handles the kind, so the digest is overdue.
	r.Advance(2 * time.Hour)
	b.see(fact("Fire time"), "ago")
	b.confirm(`[aria-label="Withdraw c"]`)
	b.see(".action .badge", "digest of 1 item")
	b.confirm(".items button")
	b.see(".action .badge", "cancelled")
	equal(t, "the stored state", r.timeline("mail", "ann").Actions[0].State, action.StateCancelled)
}

func TestDashboardLeavesAStartedDigestAloneWhenAWithdrawalIsLate(t *testing.T) {
	t.Parallel()
	r, race := racingRig(t)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","key":"ann","mode":"digest","after":"0s","item":"a"}`)
	b := newBrowser(t)
	b.openKey(r, "mail", "ann")
	b.click(".items button")
	b.see("dialog .primary", "Withdraw by force")
	race(func() { b.click("dialog .primary") }, func() {
		r.handle("mail")
		r.Advance(0)
	})
	b.see("#notice.warn", "Too late")
	b.see(".action .badge", "completed")
	equal(t, "buttons that withdraw", b.texts(".items button"), "")
}

func TestDashboardShowsAWindowAndAPriority(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","key":"offer","after":"10h",
		"window":"MON-FRI 08:00-20:00","tz":"Europe/Berlin","priority":"low"}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","key":"reset","after":"1m","priority":"high"}`)
	r.schedule("mail", "receipt", time.Hour, "")
	b := newBrowser(t)
	b.visit(r.url + "/#/actions")
	b.see("td.key", "Only MON-FRI 08:00-20:00 in Europe/Berlin")
	equal(t, "priorities", b.texts("[data-key=priority]"), "high priority|low priority")
	b.look("priorities")

	b.openKey(r, "mail", "offer")
	b.see(fact("Window"), "MON-FRI 08:00-20:00 in Europe/Berlin")
	b.see(fact("Fire time"), "2030-01-02 07:00:00")
	b.see(fact("Moved from"), "2030-01-01 22:00:00")
	b.see(".action .badge", "low priority")
	b.click("[data-command=reschedule]")
	b.see("dialog", "moves to the next opening")
	b.tabTo("[name=when]", "2030-01-05 12:00"+kb.Enter)
	b.see("#notice", "Rescheduled for 2030-01-07 07:00:00")
}

func TestDashboardShowsAnRRuleAndACount(t *testing.T) {
	t.Parallel()
	const lastWorkingDay = "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1"
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"pay","key":"salary","priority":"high",
		"rrule":"DTSTART;TZID=Europe/Berlin:20300131T170000\nRRULE:`+lastWorkingDay+`\nEXDATE;TZID=Europe/Berlin:20300228T170000"}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"pay","key":"instalments","cron":"0 9 * * *","count":3}`)
	r.Advance(day)
	b := newBrowser(t)
	b.visit(r.url + "/#/series")
	b.see("td.rule", lastWorkingDay)
	b.see("td.rule", "ends after 3 occurrences")
	b.see("td.state", "high priority")
	b.look("rrule-list")

	b.openKey(r, "pay", "salary")
	b.see(fact("Rule"), "EXDATE")
	equal(t, "coming times", b.texts(".times time"),
		"2030-01-31 16:00:00|2030-03-29 16:00:00|2030-04-30 15:00:00|2030-05-31 15:00:00|2030-06-28 15:00:00")
	b.look("rrule")

	b.openKey(r, "pay", "instalments")
	b.see(fact("Ends after"), "3 occurrences")
	equal(t, "the times that are left", b.texts(".times time"), "2030-01-03 09:00:00|2030-01-04 09:00:00")
}
