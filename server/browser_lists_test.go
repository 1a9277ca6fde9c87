//go:build browser

package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
)

// enter replaces the text of a field, as typing does.
func (b *browser) enter(selector, text string) {
	b.t.Helper()
	b.see(selector, "")
	evaluate[bool](b, fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q})
		.dispatchEvent(new Event("input", {bubbles: true}))`, selector, text))
}

func (b *browser) valueOf(selector string) string {
	b.t.Helper()
	b.see(selector, "")
	return evaluate[string](b, fmt.Sprintf(`document.querySelector(%q).value`, selector))
}

func TestDashboardFiltersByFireTimeInTheReadersZone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	// It is noon in UTC, and 07:00 in New York.
	for key, after := range map[string]string{"evening": "14h", "morning": "26h", "night": "40h"} {
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":"mail","tenant":"acme","key":%q,"after":%q}`, key, after))
	}
	b := newBrowser(t, inZone("America/New_York"))
	b.open(r.url + "/#/actions?due_from=2030-01-03T00:00:00Z")
	b.seeKeys("night")
	b.click("[data-due=tomorrow]")
	b.seeKeys("eveningmorning")
	evaluate[bool](b, `Object.assign(zone, {value: "local"}).dispatchEvent(new Event("change"))`)
	b.seeKeys("morningnight")
	b.enter("[name=due_to]", "tomorrow 12:00")
	b.click("#search .primary")
	b.seeKeys("morning")
	b.see(".due-note", "due from tomorrow through tomorrow 12:00 (America/New_York)")
	b.look("due-tomorrow")

	b.resize(360, 720)
	equal(t, "the zone menu shows its text", evaluate[bool](b, `(() => {
		const shown = zone.offsetWidth;
		Object.assign(zone.style, {width: "auto", maxWidth: "none", flex: "none"});
		return zone.offsetWidth <= shown;
	})()`), true)

	b.enter("[name=due_to]", "soonish")
	b.click("#search .primary")
	equal(t, "the field refuses", evaluate[bool](b, `search.elements.due_to.validationMessage.includes("not a time")`), true)

	b.open(r.url + "/#/actions?tenant=acme&due_from=tomorrow&due_to=tomorrow+12:00&tz=America/New_York")
	b.seeKeys("morning")
	equal(t, "an erase, which knows no times, is offered", strings.Contains(b.texts("#view button"), "Erase"), false)
	b.click("[data-bulk=cancel]")
	b.see("dialog", "through tomorrow 12:00")
	b.click("dialog .primary")
	b.see("#notice", "1 cancelled")
	equal(t, "waiting", r.countIn("waiting"), 2)
}

func TestDashboardDropsNoFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, tag := range []string{"vip", "odd ", "odd"} {
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":"mail","key":"(%s)","after":"1h","tags":[%q]}`, tag, tag))
	}
	b := newBrowser(t)
	b.open(r.url + "/#/actions?tag=vip+")
	b.seeKeys("(vip)")
	b.see(".trimmed", "without the spaces")
	b.visit(r.url + "/#/actions?tag=odd+")
	b.seeKeys("(odd )")
	for address, cause := range map[string]string{
		"actions?tennant=acme":      `no filter "tennant"`,
		"actions?tag=vip&tag=other": `"tag" is given twice`,
		"actions?due_to=soon":       "due_to must be",
		"series?due_from=today":     `no filter "due_from"`,
	} {
		b.visit(r.url + "/#/" + address)
		b.see("#trouble", cause)
		equal(t, "buttons of "+address, b.texts("#view button"), "")
	}
}

func TestDashboardLeadsBackFromAnyPage(t *testing.T) {
	t.Parallel()
	// One row to a page makes for many pages.
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			request.URL.RawQuery = strings.Replace(request.URL.RawQuery, "limit=50", "limit=1", 1)
			s.ServeHTTP(w, request)
		})
	})
	const pages = 23
	for i := range pages {
		r.schedule("mail", fmt.Sprint(i), time.Duration(i+1)*time.Hour, "")
	}
	b := newBrowser(t)
	b.open(r.url + "/#/actions")
	turn := func(button string, page int) {
		b.see("[data-key="+button+"]", "")
		evaluate[bool](b, `document.querySelector("[data-key=`+button+`]").click(), true`)
		b.seeKeys(fmt.Sprint(page))
	}
	for page := 1; page < pages; page++ {
		turn("next", page)
	}
	for page := pages - 2; page >= 0; page-- {
		turn("previous", page)
	}
}

func TestDashboardCancelsAKeyThatKeepsBeingTriggered(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	trigger := func(n int) {
		r.Advance(time.Second)
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":"mail","key":"a","after":"1h","mode":"debounce","payload":%d}`, n))
	}
	for n := range 12 {
		trigger(n)
	}
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.click("[data-command=cancel]")
	b.enter("dialog [name=reason]", "noisy")
	trigger(12)
	b.see("dialog .subject", "13:00:13")
	trigger(13)
	b.click("dialog .primary")
	b.see("#notice.good", "Cancelled")
	b.see(".timeline", "reason: noisy")

	b.see(".timeline button", "Show 11 more like these")
	b.look("folded-triggers")
	const rows = `document.querySelectorAll(".timeline li").length`
	equal(t, "rows", evaluate[int](b, rows), 5)
	b.click(".timeline button")
	equal(t, "rows when opened", evaluate[int](b, rows), 15)
}

func TestDashboardKeepsWhatWasTypedAndDropsOldErrors(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	first := r.schedule("mail", "a", time.Hour, "1")
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.click("[data-command=update]")
	b.enter("textarea", "{")
	b.click("dialog .primary")
	b.see("dialog .bad", "not JSON")
	b.enter("textarea", `"mine"`)
	equal(t, "the error after typing", b.texts("dialog .bad"), "")

	post[wire.Result](r, "/v1/reschedule", fmt.Sprintf(`{"kind":"mail","key":"a","id":%q,"after":"2h"}`, first.ID))
	b.click("dialog .primary")
	b.click("[data-next]")
	equal(t, "the text after a move", b.valueOf("textarea"), `"mine"`)

	post[wire.Result](r, "/v1/update", `{"kind":"mail","key":"a","payload":"theirs"}`)
	b.click("dialog .primary")
	b.click("[data-next]")
	b.see("dialog .payload", "theirs")
	b.look("edit-after-a-change")
	b.click("dialog .primary")
	b.see("#notice.good", "Updated")
	equal(t, "the payload", string(r.timeline("mail", "a").Actions[0].Payload), `"mine"`)
}

func TestDashboardOffersATokenOnlyWhatItMayDo(t *testing.T) {
	t.Parallel()
	tokens := []Token{
		{Name: "viewer", Secret: "viewer", Roles: []Role{RoleRead}},
		{Name: "support", Secret: "support", Roles: []Role{RoleRead, RoleSchedule}, Kinds: []string{"mail"}},
	}
	// The first part of the path stands for a sign-in.
	r := newRig(t, Config{Token: "v1", Tokens: tokens}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			secret := strings.Split(request.URL.Path, "/")[1]
			request.SetBasicAuth("", secret)
			if secret == "v1" {
				s.ServeHTTP(w, request)
				return
			}
			http.StripPrefix("/"+secret, s).ServeHTTP(w, request)
		})
	})
	r.handleFailing("mail")
	for _, fields := range []string{`"key":"a","after":"1h"`, `"key":"s","every":"1h"`, `"key":"f","after":"1s"`} {
		post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"mail","tags":["t"],"payload":1,`+fields+`}`)
	}
	r.schedule("bill", "b", time.Hour, "")
	r.Advance(time.Second)
	b := newBrowser(t)
	const controls = "#view :is(button:not(.disclose), [type=checkbox])"
	for page, shown := range map[string]string{
		"/": ".kind-row", "/actions?tag=t": ".errors", "/series?tag=t": "td.key",
		"/key?kind=mail&key=a": ".action", "/key?kind=mail&key=s": ".series", "/key?kind=mail&key=f": ".action",
	} {
		b.open(r.url + "/viewer/#" + page)
		b.see(shown, "")
		equal(t, "controls on "+page, evaluate[int](b, fmt.Sprintf(`document.querySelectorAll(%q).length`, controls)), 0)
		b.see(".grant", `The token "viewer" can only read`)
	}
	b.look("read-only")

	b.open(r.url + "/support/#/actions?tag=t")
	b.see(controls, "Cancel")
	equal(t, "an erase is offered", strings.Contains(b.texts(controls), "Erase"), false)
	b.visit(r.url + "/support/#/")
	b.see(".kind-row", "mail")
	equal(t, "a pause is offered", strings.Contains(b.texts(controls), "Pause"), false)
	b.visit(r.url + "/support/#/?kind=bill")
	b.see("#view h2", "Your token may not see this kind")
}
