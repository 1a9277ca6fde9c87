//go:build browser

package server

import (
	"context"
	"errors"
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

// racingRig can hold a command back while the test changes the action, which no check in the page can notice.
func racingRig(t *testing.T) (r *rig, race func(send, change func())) {
	var armed atomic.Bool
	arrived, changed := make(chan struct{}, 1), make(chan struct{})
	r = newRig(t, Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.Method == http.MethodPost && armed.Swap(false) {
				arrived <- struct{}{}
				<-changed
			}
			s.ServeHTTP(w, request)
		})
	})
	return r, func(send, change func()) {
		defer close(changed)
		armed.Store(true)
		send()
		testkit.Eventually(t, "the command arrives", func() bool { return len(arrived) > 0 })
		change()
	}
}

func TestDashboardOffersToCancelAReplacement(t *testing.T) {
	t.Parallel()
	r, race := racingRig(t)
	first := r.schedule("mail", "a", time.Hour, "")
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.click("[data-command=cancel]")
	b.see("dialog .subject", "The waiting action of mail for 2030-01-01 13:00:00, with the id "+first.ID)
	r.schedule("mail", "a", 2*time.Hour, "")
	b.see("dialog .warn", "another action of this key waits, for 2030-01-01 14:00:00")
	b.look("replaced")
	b.click("[data-next]")
	b.see("dialog .subject", "14:00:00")

	race(func() { b.click("dialog .primary") }, func() { r.schedule("mail", "a", 3*time.Hour, "") })
	b.see("#notice.warn", "another action of this key waits, for 2030-01-01 15:00:00")
	b.click("[data-next]")
	b.click("dialog .primary")
	b.see("#notice.good", "Cancelled")
	equal(t, "waiting", r.countIn("waiting"), 0)
	b.see(".action:first-child .badge", "cancelled")
	equal(t, "countdowns", b.texts(`[data-key="Fire time"] .distance`), "")
}

func TestDashboardDoesNotOverwriteAPayloadThatHasChanged(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.schedule("mail", "a", time.Hour, "1")
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.click("[data-command=update]")
	post[wire.Result](r, "/v1/update", `{"kind":"mail","key":"a","payload":2}`)
	evaluate[bool](b, `(document.querySelector("dialog form").requestSubmit(), true)`)
	b.see("dialog .warn", "It has another payload")
	equal(t, "the stored payload", string(r.timeline("mail", "a").Actions[0].Payload), "2")
}

func TestDashboardSendsTheVersionThatItShowed(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"update", "reschedule"} {
		r, race := racingRig(t)
		r.schedule("mail", "a", time.Hour, "1")
		b := newBrowser(t)
		b.openKey(r, "mail", "a")
		b.click("[data-command=" + command + "]")
		evaluate[string](b, `document.querySelector("dialog textarea, dialog input").value = "`+
			map[string]string{"update": "3", "reschedule": "5h"}[command]+`"`)
		var changed wire.Result
		race(func() { b.click("dialog .primary") }, func() {
			changed = post[wire.Result](r, "/v1/update", `{"kind":"mail","key":"a","payload":2}`)
		})
		b.see("dialog .warn", "someone else has just changed the action")
		b.see("[data-next]", "as it is now")
		equal(t, "the version after the "+command, r.timeline("mail", "a").Actions[0].Version, changed.Action.Version)
	}
}

func TestDashboardSaysThatAnOverdueActionCanStillBeStopped(t *testing.T) {
	t.Parallel()
	r, race := racingRig(t)
	r.handle("mail")
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"mail"}`)
	r.schedule("mail", "a", time.Minute, "")
	r.schedule("mail", "b", time.Hour, "")
	b := newBrowser(t)
	stop := func(key string) {
		t.Helper()
		b.see("dialog .warn", "can still be stopped")
		b.click("[data-next]")
		b.see("dialog .primary", "Cancel by force")
		b.click("dialog .primary")
		b.see("#notice", "Cancelled")
		equal(t, "the state of "+key, r.timeline("mail", key).Actions[0].State, action.StateCancelled)
	}
	b.openKey(r, "mail", "a")
	b.see("[data-key=paused]", "The kind mail is paused")
	b.click("[data-command=cancel]")
	r.Advance(time.Minute)
	stop("a")

	b.openKey(r, "mail", "b")
	b.click("[data-command=cancel]")
	race(func() { b.click("dialog .primary") }, func() { r.Advance(time.Hour) })
	stop("b")
	b.see(".timeline", "stamped 2030-01-01 13:01:00, not before the fire time")
}

func TestDashboardPreviewsANewFireTimeAndWarnsOfAPastOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.schedule("mail", "a", time.Hour, "")
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.click("[data-command=reschedule]")
	evaluate[bool](b, `{
		const picker = document.querySelector("[type=datetime-local]");
		picker.value = "2030-01-03T09:30";
		picker.dispatchEvent(new Event("input", {bubbles: true}));
	}`)
	b.see("dialog .preview", "2030-01-03 09:30:00 in 1d 21h")
	b.click("dialog .primary")
	b.see("#notice", "Rescheduled for 2030-01-03 09:30:00")
	b.see(".facts", "2030-01-03")

	b.click("[data-command=reschedule]")
	b.tabTo("[name=when]", "2029-01-01 13:00:00"+kb.Enter)
	b.see("dialog .warn", "would run at once")
	b.see("dialog .bad", "Not moved")
	b.look("past-time")
	equal(t, "the year of the fire time", r.timeline("mail", "a").Actions[0].DueAt.Year(), 2030)
	b.click("[name=at_once]")
	b.click("dialog .primary")
	b.see("#notice", "Rescheduled for 2029-01-01 13:00:00")
}

func TestDashboardFindsAPastedKeyAndOneWithOnlyACancel(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.schedule("mail", "order-42", time.Minute, "")
	r.schedule("mail", " spaced", time.Hour, "")
	r.schedule("mail", "spaced", time.Hour, "")
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"bill","key":"order-7"}`)
	r.Advance(time.Hour)
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"mail","key":"order-42","issued_at":"2030-01-01T12:00:30Z"}`)
	b := newBrowser(t)
	search := func(text string) {
		b.visit(r.url + "/#/actions?key_prefix=" + strings.ReplaceAll(text, " ", "+"))
	}
	search(" spaced")
	b.seeKeys(" spaced")
	search(" order-42 ")
	b.seeKeys("order-42")
	b.see(".trimmed", "without the spaces")
	b.click("td.key a")
	b.see(".timeline", "stamped 2030-01-01 12:00:30, before the fire time")

	search("order-7 ")
	b.see(".other-keys", "order-7 in the kind bill")
	b.click(".other-keys a")
	b.see(".timeline", "CancelRecorded")
}

func TestDashboardSaysWhetherAKeysKindIsHandled(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.schedule("mail", "a", time.Hour, "")
	b := newBrowser(t)
	b.openKey(r, "mail", "a")
	b.see("[data-key=unhandled]", "No process handles the kind mail")
	r.handle("mail")
	r.Advance(time.Minute)
	b.see(".about", "which a process handles")
	equal(t, "warnings", b.texts("#view .notice"), "")
}

func TestDashboardSaysThatAStoppedAttemptMayHaveDoneItsWork(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	testkit.Check(t, testkit.Must(r.server.kind("hook"))(t).Handle(func(ctx context.Context, _ *job) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	r.schedule("hook", "a", 0, "")
	b := newBrowser(t)
	b.openKey(r, "hook", "a")
	b.see(".action .badge", "started")
	b.click("[data-command=cancel]")
	b.see("dialog", "request may have arrived")
	b.click("dialog .primary")
	b.see("#notice", "request may have arrived")
	b.see(".action .badge", "aborted")
}

func TestDashboardCompensatesAndRetriesAFailedUndo(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	var runs, undos atomic.Int32
	testkit.Check(t, testkit.Must(r.server.kind("pay"))(t).HandleWithUndo(func(context.Context, *job) error {
		runs.Add(1)
		return nil
	}, func(context.Context, *job) error {
		if undos.Add(1) == 1 {
			return scheduler.Permanent(errors.New("the bank is closed"))
		}
		return nil
	}))
	r.schedule("pay", "a", 0, "")
	r.Advance(0)
	b := newBrowser(t)
	b.openKey(r, "pay", "a")
	b.confirm("[data-command=compensate]")
	b.see(".action .badge", "compensation failed")
	b.see(".action .error", "the bank is closed")
	b.click("[data-command=retry]")
	b.see("dialog", "Its undo runs again")
	b.click("dialog .primary")
	b.see(".action .badge", "compensated")
	equal(t, "runs and undos", [2]int32{runs.Load(), undos.Load()}, [2]int32{1, 2})
}
