//go:build browser

package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// handleOutage fails each action that has a payload for good, with the payload as its error, until the flag is set.
func (r *rig) handleOutage(kind string) (over *atomic.Bool) {
	over = new(atomic.Bool)
	testkit.Check(r.t, testkit.Must(r.server.kind(kind))(r.t).Handle(func(_ context.Context, j *job) error {
		if over.Load() || len(j.Payload) == 0 || string(j.Payload) == "null" {
			return nil
		}
		return scheduler.Permanent(errors.New(string(j.Payload)))
	}))
	return over
}

func (r *rig) countIn(state string) int {
	r.t.Helper()
	return len(get[wire.Page](r, "/v1/actions?limit=1000&state="+state).Actions)
}

func TestDashboardRetriesAnErrorGroupAsItWasCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	over := r.handleOutage("mail")
	for i := range 60 {
		r.schedule("mail", fmt.Sprint("order-", i), 0, fmt.Sprintf(`"<i>timeout</i> after %d ms"`, 100+i))
	}
	r.schedule("mail", "bad", 0, `"no such address"`)
	r.Advance(0)
	b := newBrowser(t)
	b.visit(r.url + "/#/actions")
	b.see(".errors li:first-child", "60 actions of mail")
	b.see(".errors li:last-child", "no such address")
	b.look("errors")
	b.click(".errors li:first-child a")
	b.see(".errors h2", "Only this error")
	b.click(".errors [data-bulk=retry]")
	b.see("dialog .primary", "Retry: 60 actions")
	b.see("dialog", "<i>timeout</i>")
	b.look("bulk-retry")
	equal(t, "elements made of users' text", b.texts("body i"), "")

	r.schedule("mail", "latecomer", 0, `"<i>timeout</i> after 5 ms"`)
	r.Advance(0)
	b.see(".errors", "61 actions")
	over.Store(true)
	b.click("dialog .primary")
	b.see("#notice", "Done: 60 retried")
	r.Advance(0)
	equal(t, "still failed", r.listedKeys("/v1/actions?state=failed&key_prefix=l"), "latecomer")
	equal(t, "failed", r.countIn("failed"), 2)
	equal(t, "completed", r.countIn("completed"), 60)
}

// firstLineWriter calls afterLine once a line has been sent, and loses the rest of the answer if that says so.
type firstLineWriter struct {
	http.ResponseWriter
	afterLine func() (goOn bool)
	sent      bool
}

func (w *firstLineWriter) Write(data []byte) (int, error) {
	if w.sent && !w.afterLine() {
		return len(data), nil
	}
	w.sent = true
	return w.ResponseWriter.Write(data)
}

func (w *firstLineWriter) FlushError() error {
	err := http.NewResponseController(w.ResponseWriter).Flush()
	w.afterLine()
	return err
}

func TestDashboardStopsABulkCommandAndOutlastsItsConnection(t *testing.T) {
	t.Parallel()
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	faults := make(chan func() bool, 1)
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Path == "/v1/bulk" && len(faults) > 0 {
				w = &firstLineWriter{ResponseWriter: w, afterLine: <-faults}
			}
			s.ServeHTTP(w, request)
			if request.URL.Path == "/v1/bulk/stop" {
				release()
			}
		})
	})
	for i := range 30 {
		r.schedule("mail", fmt.Sprint(i), time.Hour, "")
	}
	b := newBrowser(t)
	b.open(r.url + "/#/actions?kind=mail")
	cancelAll := func(fault func() bool) {
		t.Helper()
		b.click(cancelMatching)
		b.see("dialog .primary", "30 actions")
		faults <- fault
		b.click("dialog .primary")
	}
	cancelAll(func() bool {
		<-released
		return true
	})
	b.see("#progress", "It goes on if you leave")
	b.look("bulk-progress")
	b.click("[data-command=stop]")
	b.see("#notice.warn", "asked to stop")
	equal(t, "waiting", r.countIn("waiting"), 30)

	cancelAll(func() bool { return false })
	b.see("#notice.bad", "The connection to the server was lost")
	equal(t, "waiting", r.countIn("waiting"), 0)
	equal(t, "progress", b.texts("#progress"), "")
}

func TestDashboardActsOnASelection(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	testkit.Check(t, testkit.Must(r.server.kind("mail"))(t).Handle(func(_ context.Context, j *job) error {
		if j.Attempt == 1 {
			return errors.New("down")
		}
		return nil
	}, scheduler.Backoff(6*time.Hour, 6*time.Hour)))
	for _, key := range []string{"a", "b", "c"} {
		r.schedule("mail", key, 0, "")
	}
	r.schedule("mail", "d", day, "")
	r.Advance(0)
	b := newBrowser(t)
	b.visit(r.url + "/#/actions")
	b.tabTo(`[aria-label="Select b"]`, " ")
	b.click(`[aria-label="Select d"]`)
	b.see(".toolbar", "2 actions selected")
	b.click(".selection [data-bulk=retry-now]")
	b.see("dialog", "1 will be left")
	b.click("dialog .primary")
	b.see("#notice", "Done: 1 retried, 1 left.")
	b.see("td.state", "completed")
	equal(t, "completed", r.listedKeys("/v1/actions?state=completed"), "b")
	equal(t, "errors that are shown as current", b.texts("td .error"), "down|down")

	b.click("[name=page]")
	b.click(`[aria-label="Select c"]`)
	b.click(".selection [data-bulk=cancel]")
	b.click("dialog [name=force]")
	b.see("dialog", "1 action will be stopped")
	b.tabTo("dialog [name=reason]", "obsolete"+kb.Enter)
	b.see("#notice", "1 stopped")
	b.see("#notice", "1 cancelled")
	equal(t, "left alone", r.listedKeys("/v1/actions?state=retrying,waiting"), "c")
	b.see("tr:last-child .state", "cancelled")
	equal(t, "the fire time of a cancelled action", b.texts("tr:last-child .due"), "2030-01-02 12:00:00")

	b.openKey(r, "mail", "b")
	b.see(".action .badge", "completed")
	equal(t, "errors on a completed action", b.texts(".action .error"), "")
}

func TestDashboardWarnsOfASupersededAction(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	over := r.handleOutage("price")
	r.schedule("price", "a", 0, "100")
	r.schedule("price", "b", 0, "100")
	r.Advance(time.Second)
	over.Store(true)
	r.schedule("price", "a", 0, "80")
	r.Advance(0)
	b := newBrowser(t)
	b.openKey(r, "price", "a")
	b.click("[data-command=retry]")
	b.see("dialog .warn", "This action is superseded")
	b.look("superseded")

	b.visit(r.url + "/#/actions?state=failed")
	b.see("td.state", "superseded")
	b.click(".toolbar [data-bulk=retry]")
	b.see("dialog .forecast", "superseded")
	b.see("dialog .primary", "Retry: 1 action")
	b.click("dialog .primary")
	b.see("#notice", "1 retried, 1 left.")
	equal(t, "the older price", r.timeline("price", "a").Actions[0].State, action.StateFailed)

	b.click(".toolbar [data-bulk=retry]")
	b.see("dialog .primary", "Retry: 0 actions")
	b.click("dialog [name=leave_out]")
	b.see("dialog .warn", "older payload after the newer")
	b.see("dialog .primary", "Retry: 1 action")
	b.click("dialog .primary")
	b.see("#view", "No action matches")
}

func TestDashboardRetriesByForceOnlyWhatItWarnedOf(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	over := r.handleOutage("price")
	r.schedule("price", "a", 0, "100")
	r.Advance(time.Second)
	over.Store(true)
	b := newBrowser(t)
	b.visit(r.url + "/#/actions?state=failed")
	b.click(".toolbar [data-bulk=retry]")
	b.see("dialog .primary", "Retry: 1 action")
	r.schedule("price", "a", 0, "80")
	r.Advance(0)
	b.click("dialog .primary")
	b.see("#notice", "Done: 1 left.")
	b.see("#notice", "superseded")

	b.openKey(r, "price", "a")
	b.click("[data-command=retry]")
	b.see("dialog .primary", "Retry anyway")
	b.click("dialog .primary")
	b.see("#notice", "Put back")
}

func TestDashboardKeepsItsPlaceInAList(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for i := range 110 {
		r.schedule("mail", fmt.Sprintf("k%03d", i), time.Duration(1+i)*time.Minute, "")
	}
	b := newBrowser(t)
	b.visit(r.url + "/#/actions")
	for _, step := range [][2]string{{"next", "k050"}, {"next", "k100"}, {"previous", "k050"}} {
		b.click("[data-key=" + step[0] + "]")
		b.see("tr:first-child td.key", step[1])
	}
	top := evaluate[int](b, `(scrollTo(0, 1200), document.querySelector("tr:nth-child(30) td.key a").click(), scrollY)`)
	equal(t, "the place in the list", top, 1200)
	b.see(".timeline", "TaskScheduled")
	evaluate[bool](b, `(history.back(), true)`)
	b.see("tr:first-child td.key", "k050")
	equal(t, "the place after Back", evaluate[int](b, `scrollY`), top)
	b.click("[data-key=previous]")
	b.see("tr:first-child td.key", "k000")
	equal(t, "links on the first page", b.texts("main nav a"), "Next page")
}
