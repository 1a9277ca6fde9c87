package projections_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

func (w *watched) concerned(when string, want ...projections.Status) projections.KindStats {
	w.t.Helper()
	f := readKind(w.t, w.stats, "job")
	if !slices.Equal(f.Concerns, want) {
		w.t.Errorf("%s: got %+v, want the concerns %v", when, f, want)
	}
	return f
}

func (w *watched) scheduleFor(tenant string, n int, after time.Duration) {
	for i := range n {
		key := tenant + after.String() + strconv.Itoa(i)
		testkit.Must(w.kind.Schedule(w.t.Context(), key, 0, scheduler.After(after), scheduler.Tenant(tenant)))(w.t)
	}
}

func TestOneActionThatKeepsFailingIsStuckUntilItIsCancelled(t *testing.T) {
	w := watch(t, func(_ context.Context, job *scheduler.Job[int]) error {
		if job.Key == "bad0" {
			return errors.New("no")
		}
		return nil
	}, scheduler.Backoff(2*time.Minute, 2*time.Minute))
	scheduleKeys(t, w.kind, "good", 9, 0)
	scheduleKeys(t, w.kind, "bad", 1, 0)
	w.Advance(2 * time.Minute)
	w.concerned("after two minutes")
	w.Advance(2 * time.Minute)
	if f := w.concerned("after four", projections.StatusStuck); f.Stuck != 1 || f.StuckAge != 4*time.Minute {
		t.Errorf("got %+v", f)
	}
	rebuilt, _ := startStats(t, w.Scheduler().Store(), projections.StatsConfig{})
	if f := readKind(t, rebuilt, "job"); f.StuckAge != 4*time.Minute {
		t.Errorf("rebuilt: %+v", f)
	}
	testkit.Check(t, w.kind.Pause(t.Context()))
	w.concerned("paused", projections.StatusPaused, projections.StatusStuck)
	testkit.Must(w.kind.Cancel(t.Context(), "bad0", scheduler.Force()))(t)
	w.concerned("cancelled", projections.StatusPaused)
}

func TestAKindAtItsRateIsLeftAloneForAnHour(t *testing.T) {
	w := watch(t, succeed, scheduler.Rate(1, 20*time.Minute))
	scheduleKeys(t, w.kind, "k", 6, 0)
	w.Advance(15 * time.Minute)
	w.expect("between two starts", projections.StatusDraining, 1.0/1200, 0, 100*time.Minute)
	w.Advance(46 * time.Minute)
	if f := w.concerned("after an hour", projections.StatusLate); !f.AtRate {
		t.Errorf("got %+v", f)
	}
}

func TestATenantsWaitHoldsOnlyItsOwnBacklog(t *testing.T) {
	w := watch(t, func(_ context.Context, job *scheduler.Job[int]) error {
		if job.Tenant == "busy" {
			return scheduler.TenantBusy(time.Hour)
		}
		return nil
	})
	until := w.Now().Add(time.Hour)
	w.scheduleFor("busy", 1, 0)
	w.scheduleFor("busy", 3, time.Second)
	w.scheduleFor("other", 3, time.Second)
	w.Advance(20 * time.Minute)
	f := w.concerned("in the wait", projections.StatusHeld, projections.StatusSnoozing)
	if f.Held != 3 || !f.HeldUntil.Equal(until) {
		t.Errorf("got %+v", f)
	}
}

func TestATenantFloodsAKindWithoutMakingItFallBehind(t *testing.T) {
	w := watch(t, succeed, scheduler.TenantRate(1, 2*time.Minute))
	w.scheduleFor("loud", 52, 0)
	w.Advance(50 * time.Second)
	w.concerned("at first")
	w.Advance(20 * time.Second)
	w.concerned("after a minute", projections.StatusFlooded)
}
