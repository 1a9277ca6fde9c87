//go:build browser

package server

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestDashboardShowsAndFiltersByLabels(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x> &amp; #?%`
	r := newRig(t, Config{}, atRoot)
	r.scheduleClinics()
	long := strings.Repeat("W", 128)
	post[wire.ScheduleResult](r.withKey(), "/v1/schedule", fmt.Sprintf(`{"kind":"remind","key":"z","after":"1m","tenant":%q,"tags":[%q,%q],"payload":1}`,
		long, markup, long))
	r.Advance(200 * time.Second)
	b := newBrowser(t)
	b.visit(r.url)
	b.see("[data-key=remind] .tenants li:first-child", "north 2 overdue, up to 2m 20s")
	b.look("tenants")

	b.tabTo("[data-key=remind] .tenants a", kb.Enter)
	b.seeKeys("ace")
	equal(t, "the tenant searched for", evaluate[string](b, `document.querySelector("[name=tenant]").value`), "north")
	b.look("labels")
	b.tabTo("a.tag", kb.Enter)
	b.seeKeys("abe")
	b.tabTo("[name=tenant]", "south"+kb.Enter)
	b.seeKeys("b")
	b.see(".bulk", "only a tag or only a tenant")
	equal(t, "buttons that would reach more than is listed", evaluate[int](b, `document.querySelectorAll(".bulk button").length`), 0)

	b.open(r.url + "/#/series")
	b.tabTo("a.tag", kb.Enter)
	b.seeKeys("e")
	b.tabTo("td.key > a", kb.Enter)
	b.see(".series .labels", "tenant northpatient:7")

	b.open(r.url + keyPage("remind", "z"))
	b.see(".action .payload", "encrypted")
	equal(t, "Edit buttons and markup", evaluate[int](b, `document.querySelectorAll("[data-command=update], main img").length`), 0)
	b.look("encrypted")
	b.tabTo("a.tag", kb.Enter)
	b.seeKeys("z")
	b.see("a.tag", markup)
	b.look("long-labels")
}

func TestDashboardCancelsAndErasesAllWithProgress(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.scheduleClinics()
	b := newBrowser(t)
	b.visit(r.url + "/#/actions?tag=patient:7&kind=remind")
	b.tabTo(cancelMatching, kb.Enter)
	b.see("dialog", "the kind remind and the tag patient:7")
	b.tabTo("dialog [name=reason]", "moved"+kb.Enter)
	b.see("#notice", "Done: 2 cancelled")
	equal(t, "waiting", r.listedKeys("/v1/actions?state=waiting"), "bcdf")

	// A handler that is still running keeps the erase from being done.
	started, released := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	testkit.Check(t, testkit.Must(r.server.kind("slow"))(t).Handle(func(context.Context, *job) error {
		close(started)
		<-released
		return nil
	}))
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind": "slow", "key": "g", "after": "0", "tenant": "south"}`)
	<-started
	b.open(r.url + "/#/actions?tenant=south")
	b.tabTo(`[data-command="erase/all"]`, kb.Enter)
	b.tabTo("dialog input", "sout"+kb.Enter)
	b.see("dialog .notice", "Nothing was erased")
	equal(t, "before the confirmation", r.listedKeys("/v1/actions?tenant=south"), "gb")
	b.tabTo("dialog input", "h"+kb.Enter)
	b.see("#progress", "Erasing all of south")
	b.look("progress")
	release()
	b.see("#notice", "is done: 2 erased")
	b.see("#view", "No action matches")
	equal(t, "progress", evaluate[string](b, `document.querySelector("#progress").textContent`), "")
	equal(t, "the actions left", r.listedKeys("/v1/actions?"), "acdef")
}

// seeKeys waits until the list has exactly these keys.
func (b *browser) seeKeys(keys string) {
	b.t.Helper()
	testkit.Eventually(b.t, "the list has the keys "+keys, func() bool {
		return evaluate[string](b, `[...document.querySelectorAll("td.key > a")].map(e => e.textContent).join("")`) == keys
	})
}

func TestDashboardSaysWhatAnEraseKeeps(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"remind","key":"slot","after":"1h","tags":["patient:7"]}`)
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"remind","key":"slot","after":"2h","tags":["patient:8"]}`)
	b := newBrowser(t)
	b.visit(r.url + "/#/actions?tag=patient:7")
	b.click(`[data-command="erase/all"]`)
	b.see("dialog", "is spared")
	b.tabTo("dialog input", "patient:7"+kb.Enter)
	b.see("#notice.good", "is done: 1 erased, 1 spared")
	b.openKey(r, "remind", "slot")
	b.see(".action .badge", "waiting")
	b.see(".timeline", "by an erase of a tag or a tenant")
}
