package projections_test

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

type counts = map[action.State]int

func startStats(t *testing.T, store *eventstore.Store, config projections.StatsConfig) (_ *projections.Stats, stop func()) {
	stats := testkit.Must(projections.NewStats(store, config))(t)
	return stats, testkit.Run(t, stats.Run)
}

func readKind(t *testing.T, stats *projections.Stats, kind string) projections.KindStats {
	t.Helper()
	for _, f := range testkit.Must(stats.Read(bounded(t)))(t) {
		if f.Kind == kind {
			return f
		}
	}
	return projections.KindStats{}
}

func wantStates(t *testing.T, f projections.KindStats, want counts) {
	t.Helper()
	got := maps.Clone(f.Counts)
	maps.DeleteFunc(got, func(_ action.State, n int) bool { return n == 0 })
	if !maps.Equal(got, want) {
		t.Errorf("the states are %v, want %v", got, want)
	}
}

func TestStatsFollowABacklogAsItDrains(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	stats, _ := startStats(t, env.Scheduler().Store(), projections.StatsConfig{})
	kind := define(t, env.Scheduler(), "expire")
	testkit.Check(t, kind.Handle(succeed, scheduler.Rate(2, time.Second)))
	scheduleKeys(t, kind, "k", 100, time.Minute)
	for i := range 40 {
		testkit.Must(kind.Cancel(t.Context(), "k"+strconv.Itoa(i)))(t)
	}
	if f := readKind(t, stats, "expire"); f.Backlog != 0 || f.BacklogAge != 0 || f.DrainRate != 0 {
		t.Errorf("before anything is due: %+v", f)
	}

	env.Advance(time.Minute + 10*time.Second - time.Microsecond)
	f := readKind(t, stats, "expire")
	wantStates(t, f, counts{action.StateWaiting: 40, action.StateCompleted: 20, action.StateCancelled: 40})
	if f.Backlog != 40 || f.BacklogAge != 10*time.Second-time.Microsecond ||
		f.DrainRate < 1.999 || f.DrainRate > 2.001 || f.TimeToDrain.Round(time.Millisecond) != 20*time.Second {
		t.Errorf("10 s into 60 actions at 2 a second: %+v", f)
	}

	env.Advance(2 * time.Minute)
	if f := readKind(t, stats, "expire"); f.Backlog != 0 || f.BacklogAge != 0 || f.DrainRate != 0 || f.TimeToDrain != 0 {
		t.Errorf("over a minute after the last start: %+v", f)
	}
}

func TestGraceAndBackoffAreNotOverdue(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	stats, _ := startStats(t, env.Scheduler().Store(), projections.StatsConfig{})
	kind := define(t, env.Scheduler(), "job")
	testkit.Check(t, kind.Handle(func(_ context.Context, job *scheduler.Job[int]) error {
		if job.Key == "parked" {
			return scheduler.Permanent(errors.New("no"))
		}
		return scheduler.Snooze(10 * time.Minute)
	}))
	testkit.Must(kind.Schedule(t.Context(), "parked", 0, scheduler.After(0)))(t)
	testkit.Must(kind.Schedule(t.Context(), "snoozed", 0, scheduler.After(0)))(t)
	testkit.Must(kind.Schedule(t.Context(), "graced", 0, scheduler.After(0), scheduler.Grace(12*time.Minute)))(t)
	env.Advance(5 * time.Minute)
	f := readKind(t, stats, "job")
	wantStates(t, f, counts{action.StateWaiting: 1, action.StateRetrying: 1, action.StateFailed: 1})
	if f.Backlog != 0 {
		t.Errorf("%d are overdue while held back", f.Backlog)
	}

	testkit.Check(t, kind.Pause(t.Context()))
	env.Advance(10 * time.Minute)
	if f := readKind(t, stats, "job"); f.Backlog != 2 || f.BacklogAge != 5*time.Minute || f.TimeToDrain != 0 {
		t.Errorf("paused, 5 minutes after the snooze ended: %+v", f)
	}
}

func TestStatsLetGoOfWhatTheLogForgets(t *testing.T) {
	t.Parallel()
	env, ctx := newEnv(t), t.Context()
	stats, _ := startStats(t, env.Scheduler().Store(), projections.StatsConfig{})
	kind := define(t, env.Scheduler(), "job")
	for i := range 30 {
		testkit.Must(kind.Schedule(ctx, "busy", 0, scheduler.After(time.Duration(i+1)*time.Second), scheduler.Mode(action.ModeAdd)))(t)
	}
	scheduleKeys(t, kind, "k", 2, time.Second)
	wantStates(t, readKind(t, stats, "job"), counts{action.StateWaiting: 32})

	// This one record cancels 30 actions and forgets 14 of them.
	testkit.Must(kind.Cancel(ctx, "busy"))(t)
	testkit.Must(kind.Erase(ctx, "k0"))(t)
	env.Advance(retention)
	f := readKind(t, stats, "job")
	wantStates(t, f, counts{action.StateWaiting: 1, action.StateCancelled: 16})
	if f.Backlog != 1 {
		t.Errorf("%d are overdue, want 1", f.Backlog)
	}

	env.Advance(time.Second)
	wantStates(t, readKind(t, stats, "job"), counts{action.StateWaiting: 1})
	testkit.Must(kind.Erase(ctx, "k1"))(t)
	if all := testkit.Must(stats.Read(bounded(t)))(t); len(all) != 0 {
		t.Errorf("an empty log has stats: %+v", all)
	}
}

func TestGaugesAreRightAfterARestart(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	kind := define(t, site.Scheduler, "job")
	scheduleKeys(t, kind, "later", 3, time.Hour)
	testkit.Must(kind.Cancel(t.Context(), "later0"))(t)
	testkit.Must(kind.Schedule(t.Context(), "late", 0, scheduler.At(time.Now().Add(-time.Hour))))(t)
	site.whileStopped(func() {})

	reader := sdkmetric.NewManualReader()
	stats, stop := startStats(t, site.Store(), projections.StatsConfig{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	readKind(t, stats, "job")
	got := collect(t, reader)
	if age := got["unless.backlog.age default job "]; age < 3600 || age > 7200 {
		t.Errorf("the oldest is %v s overdue, want an hour", age)
	}
	for name, want := range map[string]float64{
		"unless.actions default job waiting": 3, "unless.actions default job cancelled": 1, "unless.actions default job failed": 0,
		"unless.backlog default job ": 1, "unless.drain.rate default job ": 0,
	} {
		if value, found := got[name]; !found || value != want {
			t.Errorf("%s is %v (reported: %t), want %v", name, value, found, want)
		}
	}
	if left, found := got["unless.drain.time default job "]; found {
		t.Errorf("a backlog that is not draining has %v s left", left)
	}

	testkit.Must(define(t, site.Scheduler, "job").Cancel(t.Context(), "late", scheduler.Force()))(t)
	readKind(t, stats, "job")
	if left, found := collect(t, reader)["unless.drain.time default job "]; !found || left != 0 {
		t.Errorf("no backlog has %v s left (reported: %t)", left, found)
	}
	stop()
	if got := collect(t, reader); len(got) != 0 {
		t.Errorf("gauges outlive Run: %v", got)
	}
}

// collect returns each gauge by its name, namespace, kind and state.
func collect(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	var collected metricdata.ResourceMetrics
	testkit.Check(t, reader.Collect(t.Context(), &collected))
	values := map[string]float64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			addPoints[int64](values, m)
			addPoints[float64](values, m)
		}
	}
	return values
}

func addPoints[N int64 | float64](values map[string]float64, m metricdata.Metrics) {
	gauge, _ := m.Data.(metricdata.Gauge[N])
	for _, point := range gauge.DataPoints {
		namespace, _ := point.Attributes.Value("unless.namespace")
		kind, _ := point.Attributes.Value("unless.kind")
		state, _ := point.Attributes.Value("unless.state")
		if status, ok := point.Attributes.Value("unless.status"); ok {
			state = status
		}
		values[m.Name+" "+namespace.AsString()+" "+kind.AsString()+" "+state.AsString()] = float64(point.Value)
	}
}
