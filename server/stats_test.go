package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

func showHandled(handled *bool) string {
	if handled == nil {
		return "unknown"
	}
	return fmt.Sprint(*handled)
}

// standing gives each kind's name, whether it is handled, and its status.
func (r *rig) standing() string {
	return strings.Join(showAll(get[wire.Stats](r, "/v1/stats").Kinds, func(k wire.KindStats) string {
		return k.Kind + " " + showHandled(k.Handled) + " " + k.Status
	}), ", ")
}

func (r *rig) awaitStanding(want string) {
	r.t.Helper()
	testkit.Eventually(r.t, want, func() bool { return r.standing() == want })
}

func TestHandledFollowsAnotherProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	post[wire.PauseResult](r, "/v1/pause", `{"kind":"paused"}`)
	equal(t, "a paused kind with no actions", r.standing(), "paused false unhandled")
	equal(t, "a schedule", showHandled(post[wire.ScheduleResult](r, "/v1/schedule", `{"kind":"busy","key":"a","after":"0s"}`).Handled), "false")

	other, started, release := r.AddScheduler(scheduler.Config{}), make(chan struct{}, 1), make(chan struct{})
	for name, option := range map[string]scheduler.HandleOption{
		"busy": scheduler.Concurrency(1), "fair": scheduler.TenantConcurrency(1), "limited": scheduler.Rate(1, time.Hour), "paused": scheduler.Concurrency(1),
	} {
		testkit.Check(t, testkit.Must(scheduler.Define[json.RawMessage](other, name))(t).Handle(func(ctx context.Context, j *job) error {
			if j.Kind == "busy" {
				started <- struct{}{}
				select {
				case <-release:
				case <-ctx.Done():
				}
			}
			return nil
		}, option))
	}
	r.schedule("limited", "a", 0, "")
	r.schedule("limited", "b", 0, "")
	testkit.Receive(t, started)
	r.awaitStanding("busy true ok, fair true ok, limited true ok, paused true paused")
	if timeline := r.timeline("paused", "none"); !timeline.Paused || showHandled(timeline.Handled) != "true" {
		t.Errorf("got %+v", timeline)
	}

	// A process that stops says nothing of it, so this is also what a kill looks like.
	close(release)
	r.Stop(other)
	r.awaitStanding("busy false unhandled, limited false unhandled, paused false unhandled")
}

func TestAPulledKindIsHandledWhileItsWorkersCall(t *testing.T) {
	r := newPulled(t)
	equal(t, "before any claim", r.standing(), "job false unhandled")
	r.due("a")
	claimed := r.claim(1)[0]
	for range 3 {
		r.Jump(defaultLease / 2)
		equal(t, "with heartbeats", r.standing(), "job true ok")
		r.beat(claimed)
	}
	r.finish(claimed, success)
	r.Jump(defaultLease)
	equal(t, "a lease after the last call", r.standing(), "job false unhandled")
}

func TestTheHistoryAndDueNextCountFailures(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	r.handle("mine")
	testkit.Check(t, testkit.Must(r.server.kind("theirs"))(t).Handle(func(_ context.Context, j *job) error {
		if j.Key == "later" {
			return scheduler.Snooze(30 * time.Minute)
		}
		return scheduler.Permanent(errors.New("no"))
	}))
	for _, name := range [][2]string{{"mine", "a"}, {"mine", "b"}, {"theirs", "a"}, {"theirs", "later"}, {"unhandled", "a"}} {
		okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", fmt.Sprintf(`{"kind":%q,"key":%q,"after":"1m"}`, name[0], name[1]))
	}
	r.Advance(2 * time.Minute)
	lastTwo := func(token, query string) (text string) {
		minutes := okAs[wire.History](r, token, "/v1/stats/history"+query, "").Minutes
		if len(minutes) != 60 || !minutes[59].At.Equal(r.Now()) || minutes[0].Backlog != nil {
			t.Fatalf("got %+v", minutes)
		}
		return fmt.Sprintf("%d completed, %d failed, then %d overdue", minutes[58].Completed, minutes[58].Failed, *minutes[59].Backlog)
	}
	equal(t, "all kinds", lastTwo("read", ""), "2 completed, 1 failed, then 1 overdue")
	equal(t, "one kind", lastTwo("read", "?kind=theirs"), "0 completed, 1 failed, then 0 overdue")
	equal(t, "a limited token", lastTwo("limited", ""), "2 completed, 0 failed, then 0 overdue")
	equal(t, "another's kind", r.as("limited", "/v1/stats/history?kind=theirs", "").status, http.StatusForbidden)
	equal(t, "a bad kind", r.as("read", "/v1/stats/history?kind=a+b", "").status, http.StatusBadRequest)
	equal(t, "retries within the hour", okAs[wire.Stats](r, "read", "/v1/stats", "").Kinds[1].DueNext[2].Count, 1)
}

func TestTroublesHideOtherKindsFromALimitedToken(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	troubles := func(token string) string { return fmt.Sprint(okAs[wire.Stats](r, token, "/v1/stats", "").Troubles) }
	equal(t, "when all is well", troubles("read"), "[]")
	r.server.namespace().Health.Report(t.Context(), health.Queue, "kind theirs", errors.New("broken"))
	if got := troubles("read"); !strings.HasPrefix(got, "[{queue ") || !strings.Contains(got, "kind theirs: broken") {
		t.Errorf("got %s", got)
	}
	if got := troubles("limited"); !strings.HasPrefix(got, "[{unhealthy ") || strings.Contains(got, "theirs") {
		t.Errorf("a limited token got %s", got)
	}
}

func TestStorageIsNearlyFullBeforeSmallSchedulesAreRefused(t *testing.T) {
	t.Parallel()
	s := testkit.Scheduler(t, testkit.Broker(t, embedded.Config{MaxBytes: 4 << 20}).JetStream(), scheduler.Config{Shards: 1})
	r, kind := serve(t, s, Config{}, atRoot), testkit.Must(scheduler.Define[string](s, "small"))(t)
	testkit.Run(t, s.Run) // On a slow machine, the unserved shard would otherwise be the first trouble.
	for n := 0; ; n++ {
		testkit.Must(kind.Schedule(t.Context(), fmt.Sprint(n), "", scheduler.After(time.Hour)))(t) // A refusal would have come first.
		if n%50 != 0 {
			continue
		}
		if stats := get[wire.Stats](r, "/v1/stats"); len(stats.Troubles) > 0 {
			equal(t, "the cause", stats.Troubles[0].Cause, "storage_nearly_full")
			equal(t, "whether it is a real share of the limit", stats.Storage.UsedBytes > *stats.Storage.LimitBytes/10, true)
			return
		}
	}
}
