//go:build browser

package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestDashboardFindsAndCancelsAKeyOfMarkupByKeyboard(t *testing.T) {
	t.Parallel()
	const key = `<script>document.title="run"</script><img src=x> &amp; #?%`
	const payload = `{"html": "<b>]}\"</b>",  "payload": [12345678901234567890]}`
	r := newRig(t, Config{Kinds: []string{"expire"}}, atRoot)
	b := newBrowser(t)
	b.visit(r.url)
	b.see("#view", "Nothing is scheduled yet")
	r.schedule("expire", "another", time.Hour, "")
	r.schedule("expire", key, time.Hour, "")
	r.schedule("expire", key, 2*time.Hour, payload)
	b.see(".counts", "2 waiting")
	equal(t, "first steps", evaluate[int](b, `document.querySelectorAll(".empty").length`), 0)

	b.tabTo("[name=key_prefix]", "<script>"+kb.Enter)
	b.see("td.key", key)
	equal(t, "rows", evaluate[int](b, `document.querySelectorAll("tbody tr").length`), 2)
	b.tabTo("td.key a", kb.Enter)
	b.see(".timeline", "reason: replaced")
	equal(t, "the heading", evaluate[string](b, `document.querySelector("h1").textContent`), key)
	equal(t, "payloads", evaluate[string](b, `[...document.querySelectorAll(".payload")].map(e => e.textContent).join("|")`), payload)

	// The focus outlasts a refresh, so that the next Enter still presses the button.
	b.tabTo("[data-command=cancel]", "")
	r.Advance(time.Minute)
	b.see(".facts", "in 1h 59m")
	b.press(kb.Enter)
	b.tabTo("dialog input", "<i>paid</i>"+kb.Enter)
	b.see("#notice", "Cancelled")
	b.see(".action:first-child .badge", "cancelled")
	b.see(".timeline", "reason: <i>paid</i>")

	equal(t, "elements made of users' text", evaluate[int](b, `document.querySelectorAll("body :is(script, i), main img, .payload *").length`), 0)
	equal(t, "the stored state", r.timeline("expire", key).Actions[1].State, action.StateCancelled)
	equal(t, "the other key", r.timeline("expire", "another").Actions[0].State, action.StateWaiting)
}

func TestDashboardCommandsWorkBehindATokenAndAPrefix(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	r := newRig(t, Config{Token: "sesame"}, func(s *Server) http.Handler {
		return http.StripPrefix("/ops", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if down.Load() {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			s.ServeHTTP(w, request)
		}))
	})
	// The password in the address stands in for the one that a person types when asked.
	r.url = strings.Replace(r.url, "//", "//anyone:sesame@", 1) + "/ops"
	r.handle("pay")
	r.handleFailing("mail")
	r.schedule("pay", "a", time.Hour, "")
	r.schedule("mail", "b", 0, `"<u>bounced</u>"`)
	r.Advance(0)
	b := newBrowser(t)
	b.visit(r.url + "/")

	b.tabTo("[data-key=mail] [data-command=pause]", kb.Enter)
	b.see("[data-key=mail] .badge", "paused")
	b.tabTo("[data-key=failed] a", kb.Enter)
	b.see(".error", "<u>bounced</u>")
	b.tabTo("td.key a", kb.Enter)
	b.tabTo("[data-command=retry]", kb.Enter)
	b.tabTo("dialog .primary", kb.Enter)
	b.see(".action .badge", "retrying")
	b.tabTo(".brand", kb.Enter)
	b.tabTo("[data-key=mail] [data-command=pause]", kb.Enter)
	b.see("#notice", "running again")
	equal(t, "paused", get[wire.Stats](r, "/v1/stats").Kinds[0].Paused, false)

	b.click("[name=key_prefix]")
	b.press("a" + kb.Enter)
	b.tabTo("td.key a", kb.Enter)
	b.tabTo("[data-command=reschedule]", kb.Enter)
	b.tabTo("dialog input", "5"+kb.Enter)
	b.see("dialog .notice", "is not a time")
	b.press("m" + kb.Enter)
	b.see(".facts", "2030-01-01 12:05:00")
	r.Advance(5 * time.Minute)
	b.tabTo("[data-command=compensate]", kb.Enter)
	b.tabTo("dialog .primary", kb.Enter)
	b.see(".action .badge", "compensated")

	down.Store(true)
	b.see("#trouble", "502")
	down.Store(false)
	b.see("#pulse", "Live")
}

// fillShop gives the pages something of everything to show.
func (r *rig) fillShop() {
	r.handle("close-order")
	testkit.Check(r.t, testkit.Must(r.server.kind("send-reminder"))(r.t).Handle(func(_ context.Context, j *job) error {
		if strings.HasSuffix(j.Key, "07") {
			return errors.New("the mail service answered 503 Service Unavailable")
		}
		return nil
	}, scheduler.MaxAttempts(2), scheduler.Backoff(time.Second, time.Second), scheduler.Rate(1, time.Second)))
	var batch wire.BatchRequest
	add := func(kind, key string, after time.Duration) {
		batch.Items = append(batch.Items, wire.ScheduleRequest{
			Kind: kind, Key: key, After: new(wire.Duration(after)), Payload: []byte(`{"customer": 8841, "channel": "email", "total": "59.90"}`),
		})
	}
	for i := range 120 {
		add("close-order", fmt.Sprint("order-", 1000+i), time.Duration(i*i*i/4)*time.Second/10)
		add("send-reminder", fmt.Sprint("booking-", 200+i), time.Duration(max(0, i-70)*max(0, i-70))*7*time.Minute)
	}
	post[wire.BatchResult](r, "/v1/schedule/batch", string(testkit.Must(wire.Marshal(batch))(r.t)))
	for i := range 9 {
		post[wire.CancelResult](r, "/v1/cancel", fmt.Sprintf(`{"kind":"close-order","key":"order-%d","reason":"paid"}`, 1014+3*i))
	}
	r.Advance(40 * time.Second)
}

func TestEveryPageFitsADesktopAndAPhone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	b := newBrowser(t)
	visit := func(name, page, selector, text string) {
		t.Helper()
		b.open(r.url + page)
		b.see(selector, text)
		b.look(name)
	}
	visit("empty", "/", "#view", "Nothing is scheduled yet")
	r.fillShop()
	visit("overview", "/", "[data-key=send-reminder]", "Time to drain")
	r.Advance(2 * time.Minute)
	visit("actions", "/#/actions?key_prefix=booking-20", "td.key", "503")
	visit("no-match", "/#/actions?key_prefix=none", "#view", "No action matches")
	r.schedule("send-reminder", "booking-207", day, "{\n  \"customer\": 8841,\n  \"channel\": \"sms\"\n}")
	visit("key", keyPage("send-reminder", "booking-207"), ".timeline", "TaskFailed")
	b.tabTo("[data-command=reschedule]", kb.Enter)
	b.look("dialog")
	visit("unknown-key", keyPage("close-order", "none"), "#view", "Nothing is on record")

	visit("no-series", "/#/series", "#view", "No series matches")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"send-reminder","key":"team-4","cron":"30 9 * * MON-FRI","tz":"America/Argentina/Buenos_Aires","jitter":"1m","payload":{"channel": "chat"}}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"close-order","key":"standing-order-7","every":"1mo"}`)
	post[wire.Result](r, "/v1/skip", `{"kind":"send-reminder","key":"team-4","at":"2030-01-03T12:30:00Z"}`)
	visit("series", "/#/series", "td.key", "standing-order-7")
	visit("series-key", keyPage("send-reminder", "team-4"), ".times", "skipped")
	b.tabTo("[data-command=update]", kb.Enter)
	b.look("edit")

	kind, key := strings.Repeat("k", 64), strings.Repeat("W", 512)
	r.schedule(kind, key, time.Hour, `"`+key+`"`)
	visit("long-overview", "/", "h2", kind)
	visit("long-actions", "/#/actions?kind="+kind, "td.key", key)
	visit("long-key", keyPage(kind, key), ".payload", key)
	post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":%q,"key":%q,"cron":"%s0 3 * * *"}`, kind, key, strings.Repeat("1,", 59)))
	visit("long-series", "/#/series", "td.key", key)

	b.open(r.url + "/#/actions?key_prefix=order-")
	b.see("td.key", "order-1049")
	b.click("[data-key=next]")
	b.see("tr:first-child td.key", "order-1050")
}
