//go:build browser

package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// handleByKey handles a kind with a function of the action's key.
func (r *rig) handleByKey(name string, answer func(key string) error, options ...scheduler.HandleOption) {
	kind := testkit.Must(r.server.kind(name))(r.t)
	testkit.Check(r.t, kind.Handle(func(_ context.Context, j *job) error { return answer(j.Key) }, options...))
}

func TestAttentionNoticesAStuckActionAFloodAndAnOldBacklog(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleByKey("quiet", func(key string) error {
		if key == "bad" {
			return errors.New("no such mailbox")
		}
		return nil
	}, scheduler.Backoff(10*time.Minute, 10*time.Minute))
	r.handleWith("shared", nil, scheduler.TenantRate(1, time.Hour))
	r.handleWith("slow", nil, scheduler.Rate(1, time.Hour))
	r.scheduleSpread("quiet", "good", 15, 0)
	r.schedule("quiet", "bad", time.Second, "")
	r.scheduleSpread("slow", "s", 4, 0)
	for i := range 55 {
		post[wire.ScheduleResult](r, "/v1/schedule", fmt.Sprintf(`{"kind":"shared","key":"k%d","after":"0s","tenant":"<b>acme"}`, i))
	}
	r.Advance(20 * time.Minute)
	b := newBrowser(t)
	b.open(r.url)
	b.see(".attention", "stuckquiet It has 1 action whose attempts keep failing")
	b.see(".attention", "floodedshared One tenant has 54 of its 54 overdue actions")
	b.see(".attention", "The tenant is <b>acme.")
	equal(t, "the kind that works at its rate", b.texts("[data-key=slow] .kind-head .badge"), "draining")

	r.Advance(45 * time.Minute)
	b.see(".attention", "lateslow The oldest action is 1h5m overdue. The kind works at its rate of one start every 1h")
	b.look("attention")
	b.click("[data-key='quiet stuck'] a:last-child")
	b.see(".errors", "no such mailbox")
}

func TestAttentionAdvisesNoWorkersForAWaitOrARate(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleWith("busy", scheduler.KindBusy(time.Hour))
	r.handleWith("slow", nil, scheduler.Rate(1, 2*time.Minute))
	r.handleWith("swamped", nil, scheduler.Rate(1, time.Second))
	r.scheduleSpread("busy", "b", 4, time.Second)
	r.scheduleSpread("slow", "s", 4, 0)
	r.Advance(90 * time.Second)
	r.scheduleSpread("swamped", "s", 40, time.Second/3)
	r.Advance(12 * time.Second)
	b := newBrowser(t)
	b.open(r.url)
	b.see(".attention", "busy It has 3 actions overdue that cannot start, because a service has asked for a wait")
	equal(t, "the slow kind", b.texts("[data-key=slow] .kind-head .badge"), "draining")
	equal(t, "its time to drain", b.figure("slow", "Time to drain"), "6m")
	if shown := b.texts(".attention"); strings.Contains(shown, "Add workers") {
		t.Errorf("no worker would help: %s", shown)
	}
}

func TestTheKindsAreFoundByAnyWordOfTheirStatus(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Kinds: []string{"one", "two"}}, atRoot)
	r.handleWith("swamped", nil, scheduler.Rate(1, time.Second))
	r.scheduleSpread("swamped", "s", 40, time.Second/3)
	r.Advance(12 * time.Second)
	b := newBrowser(t)
	b.open(r.url)
	b.see("[data-key=swamped] .badge", "falling behind")
	b.tabTo(".kinds input", "behind")
	equal(t, "the kinds that match", b.kindsShown(), "swamped")
}

func TestTheChartHasThePeakOfABacklogThatNobodyWatched(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleWith("mail", nil, scheduler.Rate(1, time.Second))
	r.scheduleSpread("mail", "m", 31, 0)
	r.Advance(2 * time.Minute)
	b := newBrowser(t)
	b.open(r.url)
	b.see(".hour", "Backlog, at most 30")
}

func TestEveryErrorOfAPausedKindIsOneClickAway(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	texts := []string{"answered 522", "answered 499", "refused", "reset", "timed out", "no route", "bad name"}
	r.handleByKey("hook", func(key string) error {
		if key == "later" {
			return scheduler.Snooze(time.Hour)
		}
		return scheduler.Permanent(errors.New(texts[key[1]-'0']))
	})
	r.scheduleSpread("hook", "k", len(texts), 0)
	r.schedule("hook", "later", 0, "")
	r.Advance(time.Second)
	post[wire.Result](r, "/v1/pause", `{"kind":"hook"}`)
	b := newBrowser(t)
	b.open(r.url)
	b.see(".attention", "Nothing starts until you resume it")
	b.see(".attention", "See the errors")
	b.click("[data-key='hook failing'] a:last-child")
	b.see(".errors", "Show all 7 errors")
	b.click("[data-command=all-errors]")
	for _, text := range texts {
		b.see(".errors", text)
	}
}
