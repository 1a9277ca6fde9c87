package scheduler_test

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func (p *probe) wantPaused(want bool) {
	p.t.Helper()
	equal(p.t, "whether the kind is paused", testkit.Must(p.Paused(p.ctx()))(p.t), want)
}

func TestAPauseHoldsOneKindsStartsAndNothingElse(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	other := define(t, env.Scheduler(), "other").handle(succeed)
	start := env.Now()
	k.wantPaused(false)
	testkit.Check(t, k.Resume(k.ctx()))
	testkit.Check(t, k.Pause(k.ctx()))
	testkit.Check(t, k.Pause(k.ctx()))
	k.wantPaused(true)
	other.wantPaused(false)

	k.add("held", "", time.Minute)
	k.add("cancelled", "", time.Minute)
	missed := k.add("missed", "", time.Minute, scheduler.StartWithin(time.Minute))
	other.add("key", "", time.Minute)
	env.Advance(time.Hour)
	k.await(missed, action.StateMissed)
	k.cancel(action.Cancelled, "cancelled", scheduler.IssuedAt(start))

	testkit.Check(t, k.Resume(k.ctx()))
	k.wantPaused(false)
	env.Advance(0)
	other.wantRunsAt("key", start, time.Minute)
	k.wantRunsAt("held", start, time.Hour)
	equal(t, "the number of runs", len(k.starts()), 1)
}

func TestAPauseFromElsewhereHoldsWhatAWorkerHasFetched(t *testing.T) {
	t.Parallel()
	env, _ := onFakeTime(t)
	operator := testkit.Scheduler(t, env.JetStream(), scheduler.Config{})
	// A burst comes in parcels of several actions, so each of these leaves a different number in the worker's hands.
	for name, slots := range map[string]int{"one": 1, "four": 4, "sixteen": 16, "twenty": 20} {
		const actions = 200
		g := newGate()
		k, remote := define(t, env.Scheduler(), name), define(t, operator, name)
		k.addMany("key", actions, allAfter(time.Second))
		env.Advance(time.Second)
		k.handle(g.block, scheduler.Concurrency(slots))
		for range slots {
			testkit.Receive(t, g.entered)
		}

		testkit.Check(t, remote.Pause(remote.ctx()))
		env.Jump(time.Second)
		g.open()
		env.Advance(time.Minute)
		equal(t, name+": the number started while paused", len(k.starts()), slots)

		testkit.Check(t, remote.Resume(remote.ctx()))
		env.Jump(time.Second)
		env.Advance(0)
		equal(t, name+": the number of runs", len(k.starts()), actions)
	}
}

func TestAPauseHoldsWhatWaitsForTheRate(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed, scheduler.Rate(1, time.Minute))
	remote := define(t, testkit.Scheduler(t, env.JetStream(), scheduler.Config{}), "k")
	k.addMany("key", 3, allAfter(time.Second))
	env.Advance(time.Second)
	testkit.Check(t, remote.Pause(remote.ctx()))
	env.Advance(time.Hour)
	equal(t, "the number started", len(k.starts()), 1)
	testkit.Check(t, k.Resume(k.ctx()))
	env.Advance(time.Hour)
	equal(t, "the number of runs", len(k.starts()), 3)
}

func TestAPauseBindsAWorkerThatStartsLater(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	operator := site.open(scheduler.Config{})
	testkit.Check(t, operator.Pause(operator.ctx()))
	held, missed := operator.add("held", "", 0), operator.add("missed", "", 0, scheduler.StartWithin(time.Second))

	worker := site.open(scheduler.Config{}).handle(succeed)
	witness := define(t, worker.s, "witness").handle(succeed)
	worker.start()
	witness.await(witness.add("key", "", 0), action.StateCompleted)
	site.jump(time.Second)
	worker.await(missed, action.StateMissed)
	worker.wantPaused(true)
	worker.wantRuns("held")
	testkit.Check(t, operator.Resume(operator.ctx()))
	worker.await(held, action.StateCompleted)
}
