//go:build browser

package server

import (
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func TestDashboardSaysWhyAnActionHasNotRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleReturning("mail", errors.New("refused"), scheduler.Backoff(time.Hour, time.Hour))
	r.handleReturning("slow", nil, scheduler.Rate(1, 2*time.Minute))
	late := r.scheduleAs("nobody", "late", "late", `"after": "1s", "start_within": "5s"`)
	r.scheduleAs("mail", "again", "again", `"after": "1s"`)
	r.scheduleAs("slow", "a", "a", `"after": "1s"`)
	r.scheduleAs("slow", "b", "b", `"after": "2s"`)
	r.Advance(10 * time.Second)
	r.expectWhy("slow", "b", "b", wire.CauseRate, "")
	b := newBrowser(t)

	b.open(r.url + keyPage("nobody", "late"))
	deadline := late.DueAt.Add(5 * time.Second).Format(time.DateTime)
	b.see(".action .why", "by its deadline at "+deadline+", which is 5s after its fire time (start_within).")
	b.see(".timeline", "must start within 5s")
	b.see(".timeline", "the time to start had passed")
	b.look("why-key")

	b.visit(r.url + "/#/actions")
	b.see("tr .why", "by its deadline at "+deadline)
	b.see("tr .why", "the kind's rate of one start every 2m")
	b.see("td.due", "Next attempt "+r.timeline("mail", "again").Actions[0].NextAt.Format(time.DateTime))
	b.look("why-list")
}
