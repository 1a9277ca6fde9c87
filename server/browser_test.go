//go:build browser

package server

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save a picture of every page")

type browser struct {
	t   *testing.T
	ctx context.Context
}

// newBrowser fails the test if a page throws, or breaks its content security policy.
func newBrowser(t *testing.T, extra ...chromedp.ExecAllocatorOption) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("this test needs chromium on the PATH: %v", err)
	}
	// With no folder given, chromedp makes a fresh profile and removes it.
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.WSURLReadTimeout(testkit.Patience), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for _, name := range []string{
		"headless", "hide-scrollbars", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, stopTimer := context.WithTimeout(context.Background(), 5*testkit.Patience)
	ctx, stopProcess := chromedp.NewExecAllocator(ctx, append(options, extra...)...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopProcess()
		stopTimer()
		console.Wait()
	})
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the page's console: %s", message)
			}
		}
	})
	return &browser{t: t, ctx: ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testkit.Check(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	return testkit.Must(chromedp.Run(b.ctx, chromedp.Evaluate[T](expression)))(b.t)
}

// see waits until an element holds the text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	testkit.Eventually(b.t, fmt.Sprintf("%s shows %q", selector, text), func() bool {
		return evaluate[bool](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.textContent.includes(%q))`, selector, text))
	})
}

// tabTo presses Tab until the focus is on a matching element, and then presses the keys.
func (b *browser) tabTo(selector, keys string) {
	b.t.Helper()
	b.see(selector, "")
	for range 60 {
		if evaluate[bool](b, fmt.Sprintf(`document.activeElement.matches(%q)`, selector)) {
			b.do(chromedp.KeyEvent(keys))
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("the keyboard cannot reach %s", selector)
}

// look fails the test if the page does not fit one of three screens.
func (b *browser) look(name string) {
	t := b.t
	t.Helper()
	for device, size := range map[string][2]int64{"desktop": {1200, 690}, "tablet": {920, 690}, "phone": {360, 720}} {
		b.do(chromedp.EmulateViewport(size[0], size[1]))
		if overflow := evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); overflow > 0 {
			t.Errorf("%s is %d pixels too wide for a %s", name, overflow, device)
		}
		if evaluate[bool](b, `[...document.querySelectorAll(".chart .label")].some(e => e.scrollWidth > e.clientWidth)`) {
			t.Errorf("the labels of a chart of %s overlap on a %s", name, device)
		}
		if *screenshots != "" {
			b.savePictures(name + "-" + device)
		}
	}
}

func (b *browser) savePictures(name string) {
	for _, scheme := range []string{"dark", "light"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		testkit.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media))(b.t)
		picture := testkit.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
		testkit.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
	}
}

func keyPage(kind, key string) string {
	return "/#/key?" + url.Values{"kind": {kind}, "key": {key}}.Encode()
}

func TestDashboardFindsAndCancelsAKeyOfMarkupByKeyboard(t *testing.T) {
	const key = `<script>document.title="run"</script><img src=x> &amp; #?%`
	const payload = `{"html": "<b>]}\"</b>",  "payload": [12345678901234567890]}`
	r := newRig(t, Config{Kinds: []string{"expire"}}, atRoot)
	b := newBrowser(t)
	b.do(chromedp.Navigate(r.url))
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
	b.do(chromedp.KeyEvent(kb.Enter))
	b.tabTo("dialog input", "<i>paid</i>"+kb.Enter)
	b.see("#notice", "Cancelled")
	b.see(".action:first-child .badge", "cancelled")
	b.see(".timeline", "reason: <i>paid</i>")

	equal(t, "elements made of users' text", evaluate[int](b, `document.querySelectorAll("body :is(script, i), main img, .payload *").length`), 0)
	equal(t, "the stored state", r.timeline("expire", key).Actions[1].State, action.StateCancelled)
	equal(t, "the other key", r.timeline("expire", "another").Actions[0].State, action.StateWaiting)
}

func TestDashboardCommandsWorkBehindATokenAndAPrefix(t *testing.T) {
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
	b.do(chromedp.Navigate(r.url + "/"))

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

	evaluate[string](b, fmt.Sprintf("location.hash = %q", keyPage("pay", "a")[1:]))
	b.tabTo("[data-command=reschedule]", kb.Enter)
	b.tabTo("dialog input", "5"+kb.Enter)
	b.see("dialog .notice", "is not a time")
	b.do(chromedp.KeyEvent("m" + kb.Enter))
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
	r := newRig(t, Config{}, atRoot)
	b := newBrowser(t)
	visit := func(name, page, selector, text string) {
		t.Helper()
		b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(r.url+page))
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

	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(r.url+"/#/actions?key_prefix=order-"))
	b.see("td.key", "order-1049")
	b.do(chromedp.Click(chromedp.CSS("[data-key=next]")))
	b.see("tr:first-child td.key", "order-1050")
}
