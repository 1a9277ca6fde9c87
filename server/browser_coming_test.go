//go:build browser

package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
)

// setField gives a field of the dialog a value, as typing or a picker would.
func (b *browser) setField(selector, value string) {
	b.t.Helper()
	b.see("dialog "+selector, "")
	evaluate[bool](b, fmt.Sprintf(`((field) => {
		field.value = %q;
		return field.dispatchEvent(new Event("input", {bubbles: true}));
	})(document.querySelector(%q))`, value, "dialog "+selector))
}

// skipTyped skips by a typed time, and returns the answer.
func (b *browser) skipTyped(clock string) string {
	b.t.Helper()
	b.click(".series .card-head [data-command=skip]")
	b.setField("[name=when]", "2030-01-01 "+clock)
	b.click("dialog .primary")
	b.see("#notice", clock)
	return b.texts("#notice")
}

func skippedAt(clock string) string {
	return "a: Skipped. The occurrence at 2030-01-01 " + clock + " never starts."
}

func TestDashboardSkipsTheOccurrenceInATypedSecond(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	r.Advance(250 * time.Millisecond)
	r.declare(`"every":"6s"`)
	post[wire.Result](r, "/v1/reschedule", onKey(`"at":"2030-01-01T12:00:09.5Z"`))
	b := newBrowser(t)
	b.openKey(r, "k", "a")
	equal(t, "beyond those listed", b.skipTyped("12:00:48"), skippedAt("12:00:48"))
	equal(t, "after a move", b.skipTyped("12:00:09"), skippedAt("12:00:09"))
	post[wire.PauseResult](r, "/v1/pause", onKey(""))
	equal(t, "while paused", b.skipTyped("12:00:18"), skippedAt("12:00:18"))
	equal(t, "off the rule", b.skipTyped("12:00:19"),
		"a: Nothing was skipped, as the series has no occurrence at 2030-01-01 12:00:19.")
	b.see("[data-key=strays]", "12:00:19")
	equal(t, "shown as skipped", b.texts(".times li:has([data-key=skipped]) time"),
		"2030-01-01 12:00:09|2030-01-01 12:00:18|2030-01-01 12:00:48")
	b.look("series-skips")

	r.Advance(13 * time.Second)
	post[wire.PauseResult](r, "/v1/resume", onKey(""))
	r.Advance(42 * time.Second)
	equal(t, "ran", r.secondsThatRan(), "24 30 36 42 54")
}

func TestDashboardListsMovedAndOverdueOccurrences(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.declare(`"every":"1h"`)
	post[wire.Result](r, "/v1/reschedule", onKey(`"after":"20m"`))
	b := newBrowser(t)
	b.open(r.url + "/#/series")
	b.see("td.due", "2030-01-01 12:20:00")
	b.openKey(r, "k", "a")
	b.see(".times li:first-child", "moved from 2030-01-01 13:00:00")
	b.look("series-moved")
	b.confirm(".series .card-head [data-command=skip]")
	b.see("#notice", skippedAt("12:20:00"))

	r.Advance(8*time.Hour + time.Minute) // Nothing handles the kind, so the series is held up.
	b.openKey(r, "k", "a")
	b.see(".times", "and 2 more overdue")
	b.see(".times li:first-child", "overdue")
	b.see(".times li:last-child", "2030-01-02 01:00:00")
	b.look("series-overdue")
	b.confirm(".series .card-head [data-command=skip]")
	b.see("#notice", skippedAt("21:00:00"))
}

func TestDashboardDoesNotSayThatATimeWhichAPauseLeftOutHasFired(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("k")
	r.declare(`"every":"1h"`)
	post[wire.PauseResult](r, "/v1/pause", onKey(""))
	r.Advance(3*time.Hour + time.Minute)
	b := newBrowser(t)
	b.openKey(r, "k", "a")
	equal(t, "during the pause", b.skipTyped("14:00:00"), skippedAt("14:00:00"))
	post[wire.PauseResult](r, "/v1/resume", onKey(""))
	r.Advance(time.Hour)
	equal(t, "after a later one has run", b.skipTyped("15:00:00"), skippedAt("15:00:00"))
}

func TestDashboardKeepsTheOffsetInAnHourThatRepeats(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.declare(`"at":"2030-11-03T01:30:00-05:00"`)
	b := newBrowser(t, inZone("America/New_York"))
	b.open(r.url)
	evaluate[bool](b, `(localStorage.setItem("unless.zone", "local"), true)`)
	b.openKey(r, "k", "a")
	b.click("[data-command=reschedule]")
	b.setField("[type=datetime-local]", "2030-11-03T01:31")
	b.click("dialog .primary")
	b.see("#notice", "Rescheduled")
	equal(t, "the fire time in UTC", clockOf(r.timeline("k", "a").Actions[0].DueAt), "Nov 3 06:31")

	b.see(".facts", "01:31:00 -05:00")
	b.click("[data-command=reschedule]")
	b.setField("[name=when]", "2030-11-03 01:32")
	b.click("dialog .primary")
	b.see("dialog .notice", "twice. Give 2030-11-03 01:32:00 -04:00 or 2030-11-03 01:32:00 -05:00.")
}
