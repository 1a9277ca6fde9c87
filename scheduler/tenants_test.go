package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// addFor schedules the keys tenant0, tenant1 and so on, each a microsecond after the one before.
func (p *probe) addFor(tenant string, n int, after time.Duration) (made []action.Action) {
	p.t.Helper()
	items := make([]scheduler.Item[string], n)
	for i := range items {
		items[i] = scheduler.Item[string]{
			Key: fmt.Sprint(tenant, i), When: scheduler.After(after + time.Duration(i)*time.Microsecond), Options: []scheduler.ScheduleOption{scheduler.Tenant(tenant)},
		}
	}
	return each(testkit.Must(p.ScheduleMany(p.ctx(), items))(p.t), func(r scheduler.ItemResult) action.Action { return r.Action })
}

// startsOf returns when a tenant's actions began, in order, in whole seconds from a time.
func (p *probe) startsOf(tenant string, from time.Time) (seconds []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, runs := range p.runs {
		for _, r := range runs {
			if r.Tenant == tenant {
				seconds = append(seconds, int(r.at.Sub(from).Round(time.Second).Seconds()))
			}
		}
	}
	return slices.Sorted(slices.Values(seconds))
}

// The manual shows the body of this function.
func remindFairly(ctx context.Context, remind *scheduler.Kind[string], send scheduler.Handler[string]) error {
	if err := remind.Handle(send, scheduler.Rate(10, time.Second), scheduler.TenantConcurrency(2)); err != nil {
		return err
	}
	_, err := remind.Schedule(ctx, "clinic-7/visit-42", "See you at 9", scheduler.After(time.Hour), scheduler.Tenant("clinic-7"))
	return err
}

func TestAHandlerIsToldItsTenant(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	var tenant string
	testkit.Check(t, remindFairly(p.ctx(), p.Kind, func(_ context.Context, j *job) error { tenant = j.Tenant; return nil }))
	env.Advance(time.Hour)
	equal(t, "the tenant", tenant, "clinic-7")
	wantRefusal(t, errorOf(p.Schedule(p.ctx(), "k", "", scheduler.After(0), scheduler.Tenant(strings.Repeat("x", 129)))), "tenant", "128")
	wantRefusal(t, define(t, p.s, "other").Handle(succeed, scheduler.FleetConcurrency(0)), "fleet_concurrency", "1 to")
	wantRefusal(t, define(t, p.s, "other").Handle(succeed, scheduler.TenantRate(0, time.Second)), "tenant_rate", "between")
}

func TestTenantsTakeTurnsAndEachGoesOldestFirst(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.handle(succeed, scheduler.Rate(1, time.Second))
	start := env.Now()
	p.addFor("", 100, 0)
	env.Advance(1500 * time.Millisecond)
	p.addFor("busy", 100, 0)
	env.Advance(4 * time.Second)
	p.addFor("quiet", 1, 0)
	env.Advance(25 * time.Second)
	if quiet := p.startsOf("quiet", start); len(quiet) != 1 || quiet[0] > 8 {
		t.Errorf("the quiet tenant started at %v", quiet)
	}
	busy, none := p.startsOf("busy", start), p.startsOf("", start)
	if len(busy) < 13 || len(none) < 13 || len(p.starts()) != 31 {
		t.Errorf("the busy tenant started at %v, and those with none at %v", busy, none)
	}
	for i := range len(busy) - 1 {
		if a, b := p.runsOf(fmt.Sprint("busy", i)), p.runsOf(fmt.Sprint("busy", i+1)); len(a) != 1 || len(b) != 1 || !a[0].at.Before(b[0].at) {
			t.Fatalf("action %d ran as %v, and the next as %v", i, a, b)
		}
	}
}

func TestATenantsRateHoldsBackNoOtherAndCancelsUseNoTurn(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.handle(succeed, scheduler.TenantRate(1, 10*time.Second), scheduler.Rate(1, time.Second))
	start := env.Now()
	waiting := p.addFor("a", 5, 0)
	env.Advance(500 * time.Millisecond)
	p.addFor("b", 2, 0)
	p.cancel(action.Cancelled, "a1", scheduler.Force())
	p.cancel(action.Cancelled, "a2", scheduler.Force())
	env.Advance(time.Minute)
	equalSlices(t, "a's starts", p.startsOf("a", start), []int{0, 10, 20})
	equalSlices(t, "b's starts", p.startsOf("b", start), []int{1, 11})
	p.wantHistory(waiting[4].Key, "TaskScheduled", "TaskStarted", "TaskCompleted")
}

func TestASlowTenantRateOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.open(scheduler.Config{}).handle(succeed, scheduler.TenantRate(1, time.Hour))
	stop := first.start()
	first.await(first.add("first", "", 0, scheduler.Tenant("a")), action.StateCompleted)
	held := first.add("held", "", 0, scheduler.Tenant("a"))
	stop()
	second := s.open(scheduler.Config{}).handle(succeed, scheduler.TenantRate(1, time.Hour), scheduler.Concurrency(1))
	second.start()
	for i := range 3 {
		second.await(second.add(fmt.Sprint("other", i), "", 0, scheduler.Tenant(fmt.Sprint(i))), action.StateCompleted)
	}
	equal(t, "the state within the hour", second.stored(held).State, action.StateWaiting)
	s.jump(time.Hour)
	second.await(held, action.StateCompleted)
}

func TestConcurrencyLimitsHoldAcrossProcessesAndTheirRestarts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var (
		mu            sync.Mutex
		running, most = map[string]int{}, map[string]int{}
	)
	count := func(tenant string, by int) {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range []string{tenant, "all"} {
			running[name] += by
			most[name] = max(most[name], running[name])
		}
	}
	g := newGate()
	handler := func(ctx context.Context, j *job) error {
		count(j.Tenant, 1)
		defer count(j.Tenant, -1)
		return g.block(ctx, j)
	}
	open := func() *probe {
		return s.open(scheduler.Config{}).handle(handler, scheduler.FleetConcurrency(5), scheduler.TenantConcurrency(2), scheduler.Concurrency(3))
	}
	first, second := open(), open()
	stopFirst := first.start()
	second.start()
	made := slices.Concat(first.addFor("a", 60, -time.Second), first.addFor("b", 60, -time.Second), first.addFor("", 60, -time.Second))
	for range 5 {
		testkit.Receive(t, g.entered)
	}
	open().start()
	g.open()
	stopFirst()
	for _, a := range made {
		second.await(a, action.StateCompleted)
	}
	mu.Lock()
	defer mu.Unlock()
	if most["all"] != 5 || max(most["a"], most["b"], most[""]) != 2 {
		t.Errorf("the most at once were %v", most)
	}
}

func TestABusyServiceHoldsBackItsKindOrItsTenant(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		busy  func(time.Duration) error
		other int
	}{"kind": {scheduler.KindBusy, 60}, "tenant": {scheduler.TenantBusy, 1}} {
		t.Run(name, func(t *testing.T) {
			env, p := onFakeTime(t)
			var refused atomic.Bool
			p.handle(func(context.Context, *job) error {
				if !refused.Swap(true) {
					return test.busy(time.Minute)
				}
				return nil
			})
			start := env.Now()
			p.add("first", "", 0, scheduler.Tenant("a"))
			p.addFor("a", 2, time.Second)
			p.addFor("b", 1, time.Second)
			env.Advance(2 * time.Minute)
			equalSlices(t, "the tenant's starts", p.startsOf("a", start), []int{0, 60, 60, 60})
			equalSlices(t, "the other's starts", p.startsOf("b", start), []int{test.other})
			equal(t, "the attempt", p.runsOf("first")[1].Attempt, 1)
		})
	}
}

func TestABusyTenantAlsoHoldsBackTheActionThatWaitsForTheKindsRate(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	var refused atomic.Bool
	p.handle(func(context.Context, *job) error {
		if !refused.Swap(true) {
			time.Sleep(50 * time.Millisecond) // A service takes time to answer, and the next turn is given meanwhile.
			return scheduler.TenantBusy(time.Minute)
		}
		return nil
	}, scheduler.Rate(1, 10*time.Second))
	start := env.Now()
	p.addFor("a", 2, -time.Second)
	env.Advance(2 * time.Minute)
	equalSlices(t, "the tenant's starts", p.startsOf("a", start), []int{0, 60, 70})
}

func TestABusyKindHoldsBackANewProcessUntilItIsResumed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.open(scheduler.Config{}).handle(func(context.Context, *job) error { return scheduler.KindBusy(time.Hour) })
	stop := first.start()
	first.awaitRetry(first.add("first", "", 0), 1)
	stop()
	second := s.open(scheduler.Config{}).handle(succeed)
	second.start()
	held := second.add("held", "", 0)
	testkit.Eventually(t, "the process rests", func() bool {
		resting, _, _ := engine.Of(second.s).Rest(t.Context())
		return resting
	})
	second.wantRuns("held")
	testkit.Check(t, first.Resume(first.ctx()))
	second.await(held, action.StateCompleted)
}

func TestMoreTenantsThanFitInMemoryAllRunAndLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.handle(succeed)
	testkit.Check(t, p.Pause(p.ctx()))
	items := make([]scheduler.Item[string], 3000)
	for i := range items {
		items[i] = scheduler.Item[string]{Key: fmt.Sprint(i), When: scheduler.After(time.Hour), Options: []scheduler.ScheduleOption{scheduler.Tenant(fmt.Sprint(i % 1500))}}
	}
	testkit.Must(p.ScheduleMany(p.ctx(), items))(t)
	env.Advance(time.Hour)
	equal(t, "the starts during a pause", len(p.starts()), 0)
	testkit.Check(t, p.Resume(p.ctx()))
	env.Advance(0)
	equal(t, "the starts", len(p.starts()), len(items))
	testkit.Eventually(t, "DUE is empty", func() bool { return testkit.Must(engine.Of(p.s).Handles.Due.Info(t.Context()))(t).State.Msgs == 0 })
}

func TestTenantsHintsAreRebuiltWhenTheirStreamIsLost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	keeper := s.open(scheduler.Config{})
	stop := keeper.start()
	made := keeper.addFor("a", 3, -time.Second)
	testkit.Eventually(t, "the hints are in DUE", func() bool {
		resting, _, _ := engine.Of(keeper.s).Rest(t.Context())
		return resting
	})
	stop()
	testkit.Check(t, s.broker.JetStream().DeleteStream(t.Context(), "UNLESS_default_DUE"))
	p := s.open(scheduler.Config{}).handle(succeed)
	p.start()
	for _, a := range made {
		p.await(a, action.StateCompleted)
	}
}
