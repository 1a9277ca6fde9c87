package projections_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

// watched is the kind "job" on fake time, with its stats and their gauges.
type watched struct {
	*schedulertest.Env
	t      *testing.T
	kind   *scheduler.Kind[int]
	stats  *projections.Stats
	gauges sdkmetric.Reader
}

func watch(t *testing.T, handler func(context.Context, *scheduler.Job[int]) error, options ...scheduler.HandleOption) *watched {
	t.Parallel()
	w := &watched{Env: newEnv(t), t: t, gauges: sdkmetric.NewManualReader()}
	w.stats, _ = startStats(t, w.Scheduler().Store(), projections.StatsConfig{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(w.gauges))})
	w.kind = define(t, w.Scheduler(), "job")
	testkit.Check(t, w.kind.Handle(handler, options...))
	return w
}

// spread schedules perSecond actions for each of the next seconds.
func (w *watched) spread(perSecond, seconds int) {
	for s := range seconds {
		scheduleKeys(w.t, w.kind, "s"+strconv.Itoa(s)+"-", perSecond, time.Duration(s+1)*time.Second)
	}
}

// expect allows the figures to be a tenth off.
func (w *watched) expect(when string, status projections.Status, drain, arrival float64, left time.Duration) projections.KindStats {
	w.t.Helper()
	near := func(got, want float64) bool { return math.Abs(got-want) <= want/10 }
	f := readKind(w.t, w.stats, "job")
	if f.Status != status || !near(f.DrainRate, drain) || !near(f.ArrivalRate, arrival) || !near(f.TimeToDrain.Seconds(), left.Seconds()) {
		w.t.Errorf("%s: got %+v, want %s, with %v starts and %v arrivals a second and %s left", when, f, status, drain, arrival, left)
	}
	return f
}

func TestTheDrainRateLeavesOutAQuietMinuteAndAPause(t *testing.T) {
	w := watch(t, succeed, scheduler.Rate(5, time.Second))
	for i := range 12 {
		scheduleKeys(t, w.kind, "quiet"+strconv.Itoa(i)+"-", 1, time.Duration(i+1)*5*time.Second)
	}
	scheduleKeys(t, w.kind, "burst", 300, 62*time.Second)
	w.Advance(time.Minute)
	w.expect("in the quiet minute", projections.StatusOK, 0.2, 0.2, 0)
	w.Advance(5 * time.Second)
	w.expect("3 s into the burst", projections.StatusDraining, 5, 0, 57*time.Second)

	testkit.Check(t, w.kind.Pause(t.Context()))
	w.Advance(4 * time.Second)
	if f := readKind(t, w.stats, "job"); f.Status != projections.StatusPaused || f.TimeToDrain != 0 {
		t.Errorf("paused: %+v", f)
	}
	testkit.Check(t, w.kind.Resume(t.Context()))
	w.Advance(3 * time.Second)
	w.expect("3 s after the pause", projections.StatusDraining, 5, 0, 54*time.Second)
}

func TestASlowKindHasARate(t *testing.T) {
	w := watch(t, succeed, scheduler.Rate(3, time.Minute))
	scheduleKeys(t, w.kind, "k", 35, 0)
	w.Advance(95 * time.Second)
	w.expect("15 s after the fifth start", projections.StatusDraining, 0.05, 0, 10*time.Minute)
}

func TestTheTimeToDrainAllowsForArrivals(t *testing.T) {
	w := watch(t, succeed, scheduler.Rate(5, time.Second))
	scheduleKeys(t, w.kind, "burst", 100, 0)
	w.spread(3, 10)
	w.Advance(8 * time.Second)
	w.expect("83 overdue, and 2 fewer each second", projections.StatusDraining, 5, 3, 41*time.Second)
}

func TestAKindFallsBehindWhileMoreFallsDueThanStarts(t *testing.T) {
	w := watch(t, succeed, scheduler.Rate(5, time.Second))
	w.spread(12, 8)
	w.Advance(8 * time.Second)
	w.expect("under load", projections.StatusFallingBehind, 5, 12, 0)
	w.Advance(6 * time.Second)
	w.expect("once the load has ended", projections.StatusDraining, 5, 0, 6*time.Second)
}

func TestAKindIsFailingUntilItsAttemptsSucceed(t *testing.T) {
	w := watch(t, func(_ context.Context, job *scheduler.Job[int]) error {
		if job.Key[0] == 'k' {
			return scheduler.Permanent(errors.New("no"))
		}
		return nil
	}, scheduler.Rate(5, time.Second))
	scheduleKeys(t, w.kind, "k", 30, 0)
	w.Advance(3 * time.Second)
	if f := w.expect("while all fail", projections.StatusFailing, 5, 0, 0); math.Round(f.FailureRate) != 5 || f.CompletionRate != 0 {
		t.Errorf("while all fail: %+v", f)
	}
	gauges := collect(t, w.gauges)
	for name, want := range map[string]float64{
		"unless.status default job failing": 1, "unless.status default job ok": 0,
		"unless.failure.rate default job ": 5, "unless.handled default job ": 1, "unless.paused default job ": 0,
	} {
		if got, found := gauges[name]; !found || math.Round(got) != want {
			t.Errorf("%s is %v (reported: %t), want %v", name, got, found, want)
		}
	}
	if left, found := gauges["unless.drain.time default job "]; found {
		t.Errorf("a failing kind has %v s left", left)
	}
	w.Advance(10 * time.Minute)
	w.expect("long after the last attempt", projections.StatusFailing, 0, 0, 0)
	scheduleKeys(t, w.kind, "good", 10, 0)
	w.Advance(time.Minute)
	w.expect("after ten successes", projections.StatusOK, 0, 0, 0)
}

func TestAnEndlessSnoozeBlocksItsKeyButIsNoFailure(t *testing.T) {
	w := watch(t, func(_ context.Context, job *scheduler.Job[int]) error {
		if job.Key == "stuck" {
			return scheduler.Snooze(4 * time.Minute)
		}
		return nil
	}, scheduler.Rate(5, time.Second))
	for i := range 15 {
		testkit.Must(w.kind.Schedule(t.Context(), "stuck", 0, scheduler.After(time.Duration(i)*time.Second), scheduler.Mode(action.ModeAdd)))(t)
	}
	w.Advance(2 * time.Minute)
	if f := w.expect("with only blocked actions", projections.StatusOK, 0, 0, 0); f.Backlog != 14 || f.Blocked != 14 {
		t.Errorf("with only blocked actions: %+v", f)
	}
	scheduleKeys(t, w.kind, "k", 41, 0)
	w.Advance(4 * time.Second)
	w.expect("with 20 more that are not blocked", projections.StatusDraining, 5, 0, 4*time.Second)
	w.Advance(9 * time.Minute)
	if f := w.expect("after 11 minutes", projections.StatusSnoozing, 0, 0, 0); f.Snoozed != 1 {
		t.Errorf("after 11 minutes: %+v", f)
	}
}
