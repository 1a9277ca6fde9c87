package dispatch_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// start is a handler that runs until the test closes finish.
type start struct {
	job     *scheduler.Job[int]
	version string
	ctx     context.Context
	finish  chan struct{}
}

// site is a running scheduler whose kind "job" is replaced. Its kind "probe" stays as it is.
type site struct {
	t          *testing.T
	s          *scheduler.Scheduler
	job, probe *scheduler.Kind[int]
	starts     chan start
	probed     chan struct{}
	scheduled  int
}

func newSite(t *testing.T) *site {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	s := testkit.Scheduler(t, js, scheduler.Config{Shards: 1, Lease: time.Hour, ShutdownTimeout: time.Millisecond})
	testkit.Run(t, s.Run)
	return &site{
		t: t, s: s, starts: make(chan start, 100), probed: make(chan struct{}, 100),
		job:   testkit.Must(scheduler.Define[int](s, "job"))(t),
		probe: testkit.Must(scheduler.Define[int](s, "probe"))(t),
	}
}

// adopt gives the kind a new handler, or removes it if the version is empty.
func (s *site) adopt(version string, options ...scheduler.HandleOption) {
	draft := engine.Attach(new(scheduler.Scheduler), engine.Of(s.s).Draft())
	probe := testkit.Must(scheduler.Define[int](draft, "probe"))(s.t)
	testkit.Check(s.t, probe.Handle(func(context.Context, *scheduler.Job[int]) error {
		s.probed <- struct{}{}
		return nil
	}))
	if version != "" {
		job := testkit.Must(scheduler.Define[int](draft, "job"))(s.t)
		testkit.Check(s.t, job.Handle(s.handler(version), options...))
	}
	engine.Of(s.s).Worker.Adopt(engine.Of(draft).Worker, func(kind string) bool { return kind == "probe" })
}

func (s *site) handler(version string) scheduler.Handler[int] {
	return func(ctx context.Context, job *scheduler.Job[int]) error {
		finish := make(chan struct{})
		s.starts <- start{job, version, ctx, finish}
		select {
		case <-finish:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *site) due(kind *scheduler.Kind[int], count int) {
	for range count {
		s.scheduled++
		testkit.Must(kind.Schedule(s.t.Context(), fmt.Sprint(s.scheduled), 0, scheduler.After(0)))(s.t)
	}
}

// expect returns the next starts, and checks that no other comes while some probes go all the way.
func (s *site) expect(count int, version string) (starts []start) {
	s.t.Helper()
	for range count {
		next := testkit.Receive(s.t, s.starts)
		if next.version != version || next.job.Attempt != 1 {
			s.t.Fatalf("attempt %d has started with the version %s, not %s", next.job.Attempt, next.version, version)
		}
		starts = append(starts, next)
	}
	for range 3 {
		s.due(s.probe, 1)
		testkit.Receive(s.t, s.probed)
	}
	if len(s.starts) > 0 {
		s.t.Fatalf("%d more than %d have started", len(s.starts), count)
	}
	return starts
}

func (s *site) complete(starts ...start) {
	s.t.Helper()
	for _, running := range starts {
		close(running.finish)
		testkit.Eventually(s.t, "the result is recorded", func() bool {
			last := testkit.Must(testkit.Engine(s.s).Last(s.t.Context(), "job", running.job.Key))(s.t)
			return last.Timeline.Actions()[0].State == action.StateCompleted
		})
	}
}

func TestRunningHandlersCountAgainstTheNewLimit(t *testing.T) {
	type limit func(int) scheduler.HandleOption
	for name, limits := range map[string][2]limit{
		"concurrency":     {scheduler.Concurrency, scheduler.Concurrency},
		"fleet":           {scheduler.FleetConcurrency, scheduler.FleetConcurrency},
		"tenant":          {scheduler.TenantConcurrency, scheduler.TenantConcurrency},
		"a new fleet one": {scheduler.Concurrency, scheduler.FleetConcurrency},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.adopt("first", limits[0](3))
			s.due(s.job, 10)
			first := s.expect(3, "first")

			s.adopt("lower", limits[1](2))
			s.complete(first[0])
			s.expect(0, "")
			s.complete(first[1])
			s.expect(1, "lower")

			s.adopt("higher", limits[1](4))
			s.expect(2, "higher")

			s.adopt("")
			s.complete(first[2])
			s.expect(0, "")
			s.adopt("back", limits[1](4))
			s.expect(1, "back")
		})
	}
}

func TestAnActionThatWaitsForTheOldRateGoesByTheNewOne(t *testing.T) {
	for name, rate := range map[string]func(int, time.Duration) scheduler.HandleOption{
		"own":    scheduler.Rate,
		"shared": func(n int, per time.Duration) scheduler.HandleOption { return scheduler.SharedRate("api", n, per) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.adopt("slow", rate(1, time.Hour))
			s.due(s.job, 3)
			s.expect(1, "slow")
			// A reload gives no extra turn.
			s.adopt("as slow", rate(1, time.Hour))
			s.expect(0, "")
			s.adopt("fast", rate(100, time.Second))
			s.expect(2, "fast")
		})
	}
}

func TestACancelStopsAHandlerWhoseKindIsGone(t *testing.T) {
	s := newSite(t)
	s.adopt("first")
	s.due(s.job, 1)
	running := s.expect(1, "first")[0]
	s.adopt("second")
	s.adopt("")
	if engine.Of(s.s).Worker.Handles("job") {
		t.Error("the kind still counts as handled")
	}
	testkit.Must(s.job.Cancel(t.Context(), running.job.Key, scheduler.Force()))(t)
	testkit.Receive(t, running.ctx.Done())
}
