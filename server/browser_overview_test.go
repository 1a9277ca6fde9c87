//go:build browser

package server

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// scheduleSpread schedules n actions, the first at once and each a gap after the one before.
func (r *rig) scheduleSpread(kind, prefix string, n int, gap time.Duration) {
	var batch wire.BatchRequest
	for i := range n {
		batch.Items = append(batch.Items, wire.ScheduleRequest{Kind: kind, Key: fmt.Sprint(prefix, i), After: new(wire.Duration(time.Duration(i) * gap))})
	}
	post[wire.BatchResult](r, "/v1/schedule/batch", string(testkit.Must(wire.Marshal(batch))(r.t)))
}

func (r *rig) handleWith(name string, answer error, options ...scheduler.HandleOption) {
	testkit.Check(r.t, testkit.Must(r.server.kind(name))(r.t).Handle(func(context.Context, *job) error { return answer }, options...))
}

func (b *browser) figure(kind, name string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`document.querySelector('[data-key=%q] [data-key=%q] dd').textContent`, kind, name))
}

func (b *browser) kindsShown() string {
	b.t.Helper()
	return evaluate[string](b, `[...document.querySelectorAll(".kind-row")].map(e => e.dataset.key).join(" ")`)
}

func TestOverviewSuggestsOnlyAnActionThatWillFire(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Kinds: []string{"expire"}}, atRoot)
	b := newBrowser(t)
	b.visit(r.url)
	b.see(".empty", "No kind is being handled")

	r.handle("unless-demo")
	r.Advance(0)
	b.see(".empty pre", "unless schedule unless-demo first --after 5s --server "+r.url)
	printed := evaluate[string](b, `document.querySelectorAll(".empty pre")[1].textContent`)
	testkit.Check(t, exec.CommandContext(t.Context(), "sh", "-c", printed).Run())
	r.schedule("expire", "order-42", 0, "")
	r.Advance(5 * time.Second)
	b.see("[data-key=unless-demo] .counts", "1 completed")
	b.see(".hour", "1 completed")
	b.see(".attention", "expire No process handles it, so 1 action cannot run")
}

func TestOverviewFollowsRealDrainingAndHasDashesForTheUnknown(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleWith("mail", nil, scheduler.Rate(5, time.Second))
	r.scheduleSpread("mail", "slow-", 12, 5*time.Second)
	r.Advance(time.Minute)
	r.scheduleSpread("mail", "burst-", 300, 0)
	r.Advance(6 * time.Second)
	b := newBrowser(t)
	b.visit(r.url)
	b.see("[data-key=mail] .badge", "draining")
	b.see(".attention", "Nothing needs attention")
	if left := testkit.Must(time.ParseDuration(evaluate[string](b, fmt.Sprintf(`%q.replace(" ", "")`, b.figure("mail", "Time to drain")))))(t); left < 40*time.Second || left > 70*time.Second {
		t.Errorf("about 270 actions at 5/s are said to take %s, at %s", left, b.figure("mail", "Drain rate"))
	}

	b.tabTo("[data-command=pause]", kb.Enter)
	b.see(".attention", "mail Nothing starts until you resume it")
	equal(t, "the time to drain of a paused kind", b.figure("mail", "Time to drain"), "–")
}

func TestOverviewPutsTroubleFirstAmongManyKinds(t *testing.T) {
	t.Parallel()
	var idle []string
	for i := range 200 {
		idle = append(idle, fmt.Sprintf("idle-%03d", i))
	}
	r := newRig(t, Config{Kinds: idle}, atRoot)
	r.handleWith("webhook", errors.New("503"), scheduler.Backoff(time.Second, time.Second), scheduler.MaxAttempts(100))
	r.handleWith("slow", nil, scheduler.Rate(1, time.Second))
	r.schedule("unknown", "a", 0, "")
	r.scheduleSpread("webhook", "w", 3, 0)
	r.scheduleSpread("slow", "s", 80, time.Second/2)
	post[wire.Result](r, "/v1/pause", `{"kind":"stopped"}`)
	r.Advance(20 * time.Second)
	b := newBrowser(t)
	b.visit(r.url)
	b.see(".attention", "failingwebhook Most of its latest attempts failed")
	b.see(".attention", "falling behindslow Actions fall due at")
	const first = "unknown webhook slow stopped idle-000"
	equal(t, "the first kinds", b.kindsShown()[:len(first)], first)
	equal(t, "the times to drain", b.figure("webhook", "Time to drain")+b.figure("slow", "Time to drain"), "––")
	equal(t, "rows and details", evaluate[string](b, `[".kind-row", ".kind-details"].map(s => document.querySelectorAll(s).length).join()`), "50,0")
	r.server.namespace().Health.Report(t.Context(), health.LostRecords, "a shard that no watcher clears", errors.New("record 7 is gone"))
	b.see(".attention li:first-child", "A shard is held")
	b.look("trouble")

	b.tabTo(".kinds input", "idle-199")
	equal(t, "the kinds that match", b.kindsShown(), "idle-199")
	b.tabTo(".disclose", kb.Enter)
	b.see(".kind-details", "0 waiting")
	b.tabTo(".attention .name", kb.Enter)
	b.see("h1", "Overview of unknown")
	b.see(".kind-details", "Handledno")
}
