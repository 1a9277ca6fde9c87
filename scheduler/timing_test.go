package scheduler_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"
	_ "time/tzdata" // The test of daylight saving needs a zone on any machine.

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestNothingStartsEarlyOnTheRealClock(t *testing.T) {
	t.Parallel()
	k := define(t, testkit.Scheduler(t, testkit.Broker(t, embedded.Config{}).JetStream(), scheduler.Config{}), "k").handle(succeed)
	k.start()
	k.await(k.add("warm", "", 0), action.StateCompleted)
	start := k.s.Now().Add(100 * time.Millisecond)
	for _, a := range k.addMany("f", 250, func(i int) scheduler.When { return scheduler.At(start.Add(time.Duration(i) * 4_000_037)) }) {
		k.await(a, action.StateCompleted)
		if early := a.DueAt.Sub(k.runsOf(a.Key)[0].at); early > 0 {
			t.Errorf("%s started %s early", a.Key, early)
		}
	}
}

func TestAFireTimeIsKeptToTheNanosecond(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	unhandled := define(t, env.Scheduler(), "unhandled", scheduler.StartWithin(time.Second))
	start := env.Now()
	fractions := []time.Duration{1, 999, 1000, 1001, 499_999, time.Millisecond - 1, 250_000_001, 500 * time.Millisecond, time.Second - 1}
	dueAt := func(i int) time.Time {
		return start.Add(time.Duration(i/len(fractions))*time.Hour + fractions[i%len(fractions)])
	}
	made := k.addMany("f", 2*len(fractions), func(i int) scheduler.When { return scheduler.At(dueAt(i)) })
	missed := unhandled.schedule(action.Scheduled, "key", "", scheduler.At(dueAt(0))).Action
	env.Advance(2 * time.Hour)
	for i, a := range made {
		k.wantRuns(a.Key, "f")
		ran := k.runsOf(a.Key)[0]
		equal(t, "the fire time", ran.DueAt, dueAt(i))
		if late := ran.at.Sub(ran.DueAt); late < 0 || late >= time.Microsecond {
			t.Errorf("the action due at %s started %s after that", ran.DueAt, late)
		}
	}
	unhandled.await(missed, action.StateMissed)
}

func TestFireTimesFromThePastToACenturyAhead(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	start := env.Now()
	k.add("just now", "", -time.Second)
	k.schedule(action.Scheduled, "ten years ago", "", scheduler.At(start.AddDate(-10, 0, 0)))
	k.add("two years", "", 2*year)
	k.schedule(action.Scheduled, "a century", "", scheduler.At(start.AddDate(100, 0, 0)))

	for _, refused := range []struct {
		when          scheduler.When
		field, detail string
	}{
		{scheduler.At(start.AddDate(100, 0, 0).Add(1)), "at", "100 years"},
		{scheduler.At(time.Date(2263, time.January, 1, 0, 0, 0, 0, time.UTC)), "at", "100 years"},
		{scheduler.At(time.Date(300_000, time.January, 1, 0, 0, 0, 0, time.UTC)), "at", "100 years"},
		{scheduler.At(time.UnixMilli(start.Unix())), "at", "over 10 years ago"},
		{scheduler.At(time.Unix(0, -1)), "at", "before 1970"},
		{scheduler.At(time.Time{}), "at", "zero time"},
		{scheduler.After(math.MaxInt64), "after", "100 years"},
		{scheduler.After(math.MinInt64), "after", "before 1970"},
	} {
		wantRefusal(t, errorOf(k.Schedule(t.Context(), "refused", "", refused.when)), refused.field, refused.detail)
		wantRefusal(t, errorOf(k.Reschedule(t.Context(), "two years", refused.when)), refused.field, refused.detail)
	}

	env.Advance(101 * year)
	k.wantRunsAt("just now", start, 0)
	k.wantRunsAt("ten years ago", start, 0)
	k.wantRunsAt("two years", start, 2*year)
	k.wantRunsAt("a century", start, start.AddDate(100, 0, 0).Sub(start))
	k.wantRuns("refused")
}

func TestTheRepeatedHourOfDaylightSavingIsTwoFireTimes(t *testing.T) {
	t.Parallel()
	london, tokyo := testkit.Must(time.LoadLocation("Europe/London"))(t), testkit.Must(time.LoadLocation("Asia/Tokyo"))(t)
	midnight := time.Date(2030, time.October, 27, 0, 0, 0, 0, time.UTC)
	env := schedulertest.New(t, schedulertest.Config{Start: midnight.In(tokyo)})
	k := define(t, env.Scheduler(), "k", scheduler.Mode(action.ModeAdd)).handle(succeed)
	summer, winter := midnight.Add(30*time.Minute).In(london), midnight.Add(90*time.Minute).In(london)
	equal(t, "the fire times", summer.Format("15:04-07 ")+winter.Format("15:04-07"), "01:30+01 01:30+00")

	k.schedule(action.Scheduled, "key", "", scheduler.At(summer))
	k.schedule(action.Scheduled, "key", "", scheduler.At(winter))
	env.Advance(3 * time.Hour)
	k.schedule(action.Duplicate, "key", "", scheduler.At(winter.In(tokyo)))
	k.wantRunsAt("key", midnight, 30*time.Minute, 90*time.Minute)
	equalSlices(t, "the business keys", each(k.runsOf("key"), run.BusinessKey), []string{"k:key:2030-10-27T00:30:00Z", "k:key:2030-10-27T01:30:00Z"})
}

func TestAnActionIsMissedIfWorkersAreDownPastItsWindow(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	caller := site.open(scheduler.Config{})
	past := caller.add("past", "", time.Minute, scheduler.StartWithin(time.Minute))
	onTheDot := caller.add("on the dot", "", time.Minute, scheduler.StartWithin(time.Hour))
	within := caller.add("within", "", time.Minute, scheduler.StartWithin(time.Hour+time.Microsecond))
	site.jump(time.Minute + time.Hour)

	worker := site.open(scheduler.Config{}).handle(succeed)
	stop := worker.start()
	worker.await(within, action.StateCompleted)
	for _, a := range []action.Action{past, onTheDot} {
		worker.await(a, action.StateMissed)
		worker.wantHistory(a.Key, "TaskScheduled", "TaskMissed")
	}
	stop()
	equal(t, "the number of runs", len(worker.starts()), 1)
	caller.cancel(action.Cancelled, "past")
}

func TestStartWithinDoesNotLimitRetries(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.StartWithin(time.Second))
	k.handle(fail, scheduler.MaxAttempts(2), scheduler.Backoff(time.Hour, time.Hour))
	a := k.add("key", "x", time.Minute)
	env.Advance(day)
	k.await(a, action.StateFailed)
	k.wantRuns("key", "x", "x")
}

// Advance returns only when all that is due has run, so it would hang if what waits held a slot or the head of a queue.
func TestWhatWaitsOrBacksOffDelaysNothingElse(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	const failing = 2000
	failed := make(chan struct{}, failing)
	k.handle(func(_ context.Context, j *job) error {
		if j.Payload == "failing" {
			failed <- struct{}{}
			return errHandler
		}
		return nil
	}, scheduler.Backoff(5*time.Hour, 5*time.Hour))
	k.addMany("waiting", 5000, func(i int) scheduler.When { return scheduler.After(3*time.Hour + time.Duration(i)*time.Second) })
	k.addMany("failing", failing, allAfter(0))
	for range failing {
		testkit.Receive(t, failed)
	}
	env.Advance(0)

	start := env.Now()
	k.add("urgent", "", time.Second)
	env.Advance(time.Minute)
	k.wantRunsAt("urgent", start, time.Second)
	equal(t, "the number of runs", len(k.starts()), failing+1)
}

func TestBackoffDoublesAndStaysWithinSixHoursForEver(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(fail, scheduler.MaxAttempts(scheduler.UnlimitedAttempts))
	a := k.add("key", "", 0)
	full := time.Second
	for attempt := 1; attempt <= 400; attempt++ {
		env.Advance(0)
		a = k.stored(a)
		equal(t, "the attempt", a.Attempt, attempt)
		wait := a.NextAt.Sub(env.Now())
		if wait > full || wait < full/10*9-time.Microsecond {
			t.Fatalf("the wait after attempt %d is %s, want up to a tenth under %s", attempt, wait, full)
		}
		full = min(2*full, 6*time.Hour)
		env.Jump(wait)
	}
}

func TestARateSpacesStartsAndCountsRetriesButNotCancels(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(func(_ context.Context, j *job) error {
		if j.Payload == "flaky" && j.Attempt == 1 {
			return errHandler
		}
		return nil
	}, scheduler.Rate(2, time.Minute))
	due := env.Now().Add(day) // A day of idleness stores up no burst.
	for _, a := range k.addMany("cancelled", 10, allAfter(day)) {
		k.cancel(action.Cancelled, a.Key)
	}
	k.addMany("flaky", 3, allAfter(day))
	k.addMany("fine", 3, allAfter(day))
	env.Advance(day + time.Hour)
	wantEvenlySpaced(t, k.starts(), due, 9, 30*time.Second)
}

func TestKindsShareARateByName(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	kind := func(name string) *probe { return define(t, env.Scheduler(), name) }
	k.handle(succeed, scheduler.SharedRate("api", 1, time.Second))
	partner := kind("partner").handle(succeed, scheduler.SharedRate("api", 60, time.Minute))
	loner := kind("api").handle(succeed, scheduler.Rate(1, time.Second))
	wantRefusal(t, kind("greedy").Handle(succeed, scheduler.SharedRate("api", 2, time.Second)), "rate", "differs")

	due := env.Now().Add(time.Minute)
	for _, p := range []*probe{k, partner, loner} {
		p.addMany("key", 4, allAfter(time.Minute))
	}
	env.Advance(time.Hour)
	wantEvenlySpaced(t, append(k.starts(), partner.starts()...), due, 8, time.Second)
	wantEvenlySpaced(t, loner.starts(), due, 4, time.Second)
}

func TestAKindsOwnRateAndItsSharedRateBothHold(t *testing.T) {
	t.Parallel()
	const ownGap, sharedGap = 200 * time.Millisecond, 100 * time.Millisecond
	env, alone := onFakeTime(t)
	own, shared := scheduler.Rate(5, time.Second), scheduler.SharedRate("provider", 10, time.Second)
	wantRefusal(t, alone.Handle(succeed, shared, scheduler.SharedRate("other", 1, time.Second)), "rate name", "only one")

	due := env.Now().Add(time.Minute)
	alone.handle(succeed, own, shared).addMany("key", 5, allAfter(time.Minute))
	env.Advance(time.Hour)
	wantEvenlySpaced(t, alone.starts(), due, 5, ownGap)

	// The kinds run out at different times, so the shared limit delays them by different amounts.
	due = env.Now().Add(time.Minute)
	var kinds []*probe
	for i, name := range []string{"a", "b", "c", "d"} {
		kinds = append(kinds, define(t, env.Scheduler(), name).handle(succeed, shared, own))
		kinds[i].addMany("key", 2+3*i, allAfter(time.Minute))
	}
	env.Advance(time.Hour)
	wantApart := func(starts []time.Time, gap time.Duration) {
		t.Helper()
		slices.SortFunc(starts, time.Time.Compare)
		for i := 1; i < len(starts); i++ {
			if got := starts[i].Sub(starts[i-1]); got < gap {
				t.Fatalf("two starts are %s apart, want at least %s", got, gap)
			}
		}
	}
	var all []time.Time
	for _, k := range kinds {
		wantApart(k.starts(), ownGap)
		all = append(all, k.starts()...)
	}
	wantApart(all, sharedGap)
	equal(t, "the number of starts", len(all), 26)
	wantEvenlySpaced(t, all[:20], due, 20, sharedGap) // No shared slot is wasted while several kinds wait.
}

func TestAProcessThatStopsWhileItWaitsForASlowRateSpendsNoSlot(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	start := site.clock.Now()
	site.open(scheduler.Config{}).addMany("key", 4, allAfter(0))
	// deploy runs a new process until it has nothing to do but wait, and returns when its handlers started.
	deploy := func(rate scheduler.HandleOption) []time.Duration {
		options := engine.Options{Clock: site.clock}
		s := testkit.Must(testkit.Open(t.Context(), options, site.broker.JetStream(), scheduler.Config{Logger: testkit.Logger(t)}))(t)
		k := define(t, s, "k").handle(succeed, rate)
		defer k.start()()
		testkit.Eventually(t, "the process is at rest", func() bool {
			resting, _, _ := engine.Of(s).Rest(t.Context())
			return resting
		})
		return each(k.starts(), func(at time.Time) time.Duration { return at.Sub(start) })
	}

	daily := scheduler.Rate(1, day)
	equalSlices(t, "the starts at first", deploy(daily), []time.Duration{0})
	site.jump(day / 2)
	equalSlices(t, "the starts after half a day", deploy(daily), nil)
	site.jump(day / 2)
	equalSlices(t, "the starts after a day", deploy(daily), []time.Duration{day})
	site.jump(time.Hour)
	equalSlices(t, "the starts at a higher rate", deploy(scheduler.Rate(1, time.Minute)), []time.Duration{day + time.Hour})
}

func wantEvenlySpaced(t *testing.T, starts []time.Time, first time.Time, n int, interval time.Duration) {
	t.Helper()
	want := make([]time.Duration, n)
	for i := range want {
		want[i] = time.Duration(i) * interval
	}
	got := each(starts, func(at time.Time) time.Duration { return at.Sub(first) })
	slices.Sort(got)
	equalSlices(t, "the starts", got, want)
}
