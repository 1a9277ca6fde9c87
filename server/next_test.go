package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server/internal/why"
)

// handleBusy gives a kind a handler that says "busy for an hour" at the first attempt of a key that begins with b.
func (r *rig) handleBusy(name string, busy func(time.Duration) error, options ...scheduler.HandleOption) {
	var seen sync.Map
	handler := func(_ context.Context, j *job) error {
		if _, again := seen.LoadOrStore(j.Key, true); j.Key[0] == 'b' && !again {
			return busy(time.Hour)
		}
		return nil
	}
	testkit.Check(r.t, testkit.Must(r.server.kind(name))(r.t).Handle(handler, options...))
}

// scheduleNow schedules an action of the kind hook, and lets it run if it can.
func (r *rig) scheduleNow(key, tenant string) wire.ScheduleResult {
	r.t.Helper()
	// The test is quicker than the cache's refresh.
	r.server.obstacleCache.forget("hook")
	body := fmt.Sprintf(`{"kind":"hook","key":%q,"tenant":%q,"after":"0s"}`, key, tenant)
	result := post[wire.ScheduleResult](r, "/v1/schedule", body)
	r.Advance(0)
	return result
}

func (r *rig) completedKeys() string { return r.listedKeys("/v1/actions?state=completed") }

// wayOut gives the cause and the body of the resume.
func wayOut(next *wire.Next) string {
	switch {
	case next == nil:
		return ""
	case next.Resume == nil:
		return string(next.Cause)
	}
	body, _ := wire.Marshal(next.Resume)
	return string(next.Cause) + " " + string(body)
}

func TestRetryNowEndsTheWaitOfTheKind(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleBusy("hook", scheduler.KindBusy)
	r.scheduleNow("b", "")
	r.Advance(time.Second)
	equal(t, "a schedule during the wait", wayOut(r.scheduleNow("c", "acme").Next), `retry_after {"kind":"hook"}`)
	later := post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"hook","key":"d","after":"2h"}`)
	equal(t, "a schedule for after it", wayOut(later.Next), "")
	equal(t, "completed during the wait", r.completedKeys(), "")

	equal(t, "the retry", wayOut(post[wire.Result](r, "/v1/retry", `{"kind":"hook","key":"b","now":true}`).Next), "")
	r.Advance(0)
	equal(t, "completed", r.completedKeys(), "bc")
}

func TestRetryNowOrAResumeEndsTheWaitOfOneTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleBusy("hook", scheduler.TenantBusy)
	for _, each := range [][2]string{{"b1", "acme"}, {"b2", "zeta"}} {
		r.scheduleNow(each[0], each[1])
		r.Advance(time.Second)
	}
	equal(t, "acme", wayOut(r.scheduleNow("c", "acme").Next), `retry_after {"kind":"hook","tenant":"acme"}`)
	r.scheduleNow("d", "zeta")

	equal(t, "the retry", wayOut(post[wire.Result](r, "/v1/retry", `{"kind":"hook","key":"b1","now":true}`).Next), "")
	r.Advance(time.Second)
	equal(t, "completed after the retry", r.completedKeys(), "b1c")

	const resume = `{"kind":"hook","tenant":"zeta"}`
	equal(t, "the resume", post[wire.PauseResult](r, "/v1/resume", resume).Outcome, action.Resumed)
	r.Advance(time.Second)
	equal(t, "completed after the resume", r.completedKeys(), "b1cd")
	equal(t, "a second resume", post[wire.PauseResult](r, "/v1/resume", resume).Outcome, action.NotFound)
	equal(t, "another tenant", wayOut(r.scheduleNow("e", "other").Next), "")

	r.scheduleNow("b3", "")
	equal(t, "no tenant", wayOut(r.scheduleNow("f", "").Next), `retry_after {"kind":"hook"}`)
	equal(t, "its resume", wayOut(post[wire.PauseResult](r, "/v1/resume", `{"kind":"hook"}`).Next), "")
	r.Advance(time.Second)
	equal(t, "the action with no tenant", r.timeline("hook", "f").Actions[0].State, action.StateCompleted)

	r.refused(r.do(http.MethodPost, "/v1/resume", `{"kind":"hook","tenant":"zeta","for":"1m"}`),
		http.StatusBadRequest, "for", "needs a key")
}

func TestRetryNowKeepsToTheRateOfTheTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleBusy("hook", scheduler.TenantBusy, scheduler.TenantRate(1, time.Minute))
	r.scheduleNow("b", "acme")
	post[wire.Result](r, "/v1/retry", `{"kind":"hook","key":"b","now":true}`)
	r.Advance(59 * time.Second)
	equal(t, "completed before its turn", r.completedKeys(), "")
	r.Advance(time.Second)
	equal(t, "completed at its turn", r.completedKeys(), "b")
}

func TestAnswersTellOfAPause(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleBusy("hook", scheduler.Snooze)
	equal(t, "before the pause", wayOut(r.scheduleNow("b", "").Next), "")
	equal(t, "the pause", wayOut(post[wire.PauseResult](r, "/v1/pause", `{"kind":"hook"}`).Next), "")

	const paused = `paused {"kind":"hook"}`
	scheduled := post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"hook","key":"c","after":"1h"}`)
	equal(t, "a schedule", wayOut(scheduled.Next), paused)
	batch := post[wire.BatchResult](r, "/v1/schedule/batch", `{"items":[{"kind":"hook","key":"d","after":"1h"}]}`)
	equal(t, "an item of a batch", wayOut(batch.Results[0].Next), paused)
	moved := post[wire.Result](r, "/v1/reschedule", `{"kind":"hook","key":"c","after":"0s"}`)
	equal(t, "a reschedule", wayOut(moved.Next), paused)
	equal(t, "a retry", wayOut(post[wire.Result](r, "/v1/retry", `{"kind":"hook","key":"b","now":true}`).Next), paused)
	equal(t, "a retry that did nothing", wayOut(post[wire.Result](r, "/v1/retry", `{"kind":"hook","key":"d"}`).Next), "")
	held := post[wire.Result](r, "/v1/retry", `{"kind":"hook","key":"c"}`)
	equal(t, "a retry of an overdue action", wayOut(held.Next), paused)
	r.Advance(time.Second)
	equal(t, "completed during the pause", r.completedKeys(), "")

	equal(t, "the resume", wayOut(post[wire.PauseResult](r, "/v1/resume", `{"kind":"hook"}`).Next), "")
	r.Advance(0)
	equal(t, "completed", r.completedKeys(), "bc")

	testkit.Eventually(t, "a resume says that the kind has no handler", func() bool {
		return wayOut(post[wire.PauseResult](r, "/v1/resume", `{"kind":"idle"}`).Next) == "unhandled"
	})
}

func TestAnswersTellOfAPausedSeries(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("report")
	const key = `"kind":"report","key":"k"`
	const paused = `series_paused {` + key + `,"series":true}`
	post[wire.ScheduleResult](r, "/v1/schedule", `{`+key+`,"every":"1h"}`)
	post[wire.PauseResult](r, "/v1/pause", `{`+key+`}`)
	equal(t, "a declaration", wayOut(post[wire.ScheduleResult](r, "/v1/schedule", `{`+key+`,"every":"1h"}`).Next), paused)
	equal(t, "a move to now", wayOut(post[wire.Result](r, "/v1/reschedule", `{`+key+`,"after":"0s"}`).Next), paused)
	single := post[wire.ScheduleResult](r, "/v1/schedule", `{`+key+`,"after":"1m","mode":"add"}`)
	equal(t, "a single action of the key", wayOut(single.Next), "")

	post[wire.PauseResult](r, "/v1/pause", `{"kind":"report"}`)
	equal(t, "the resume", wayOut(post[wire.PauseResult](r, "/v1/resume", `{`+key+`}`).Next), `paused {"kind":"report"}`)
}

func TestARetryTellsOfAClosedWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleFailing("hook")
	post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"hook","key":"k","after":"0s","window":"12:00-13:00","tz":"UTC"}`)
	r.Advance(2 * time.Hour)
	equal(t, "the retry", wayOut(post[wire.Result](r, "/v1/retry", `{"kind":"hook","key":"k","now":true}`).Next), "window")
}

func TestAnswersTellOfASourceThatIsBehind(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("hook")
	defer engine.Of(r.server.scheduler).CatchUp.Add(catchup.Source{
		Name:    "the outbox",
		Covers:  func(string) bool { return true },
		CatchUp: func(context.Context) error { return errors.New("it is down") },
	})()
	r.scheduleNow("a", "")
	r.Advance(time.Second)
	equal(t, "an action that is due", wayOut(r.scheduleNow("b", "").Next), "source")
	later := post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"hook","key":"c","after":"1h"}`)
	equal(t, "an action for later", wayOut(later.Next), "")
}

func TestCancelAllCountsWhatHasEndedApart(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleBusy("hook", scheduler.Snooze)
	r.scheduleNow("b", "acme")
	r.scheduleNow("c", "acme")
	r.Advance(time.Second)
	plain := post[wire.Operation](r, "/v1/cancel/all", `{"tenant":"acme","wait":true}`)
	equal(t, "without force", fmt.Sprint(plain.Outcomes), "map[already_ended:1 too_late:1]")
	forced := post[wire.Operation](r, "/v1/cancel/all", `{"tenant":"acme","wait":true,"force":true}`)
	equal(t, "with force", fmt.Sprint(forced.Outcomes), "map[already_ended:1 stopping:1]")
}

func TestASteadyFlowNeverWaitsForObstacles(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var cache obstacleCache
		var reads atomic.Int64
		slowRead := func(string) cachedObstacles {
			time.Sleep(time.Second)
			return cachedObstacles{Obstacles: why.Obstacles{Paused: reads.Add(1) > 1}}
		}
		equal(t, "paused at first", cache.get(t.Context(), "k", slowRead).Paused, false)

		began := time.Now()
		var last cachedObstacles
		for range 6000 {
			time.Sleep(time.Millisecond)
			last = cache.get(t.Context(), "k", slowRead)
		}
		equal(t, "the time that the flow took", time.Since(began), 6*time.Second)
		equal(t, "paused at last", last.Paused, true)
		time.Sleep(time.Minute)
		equal(t, "reads", reads.Load(), 5)
	})
}
