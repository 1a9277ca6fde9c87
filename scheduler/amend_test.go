package scheduler_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func (p *probe) reschedule(want action.Outcome, key string, when scheduler.When, options ...scheduler.ChangeOption) action.Action {
	p.t.Helper()
	result := testkit.Must(p.Reschedule(p.ctx(), key, when, options...))(p.t)
	equal(p.t, "the outcome of rescheduling "+strconv.Quote(key), result.Outcome, want)
	return result.Action
}

func (p *probe) retry(want action.Outcome, key string, options ...scheduler.RetryOption) {
	p.t.Helper()
	equal(p.t, "the outcome of retrying "+strconv.Quote(key), testkit.Must(p.Retry(p.ctx(), key, options...))(p.t).Outcome, want)
}

func TestRescheduleMovesTheTimerEitherWay(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	start := env.Now()
	delays := []time.Duration{5 * time.Second, 6 * time.Second, time.Hour, 30 * day}
	moved := map[string]time.Duration{}
	for _, from := range delays {
		for _, to := range delays {
			key := from.String() + " to " + to.String()
			k.add(key, key, from)
			moved[key] = to
		}
	}
	env.Advance(time.Second)
	for key, to := range moved {
		want := k.timeline(key).Actions[0]
		want.DueAt, want.Version = start.Add(to), env.Now().UnixMicro()
		equal(t, "the moved action", k.reschedule(action.Rescheduled, key, scheduler.After(to-time.Second)), want)
	}
	env.Advance(31 * day)
	for key, to := range moved {
		k.wantRuns(key, key)
		k.wantRunsAt(key, start, to)
	}
}

func TestRescheduleLeavesAloneWhatItCannotMove(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Mode(action.ModeAdd))
	start, later := env.Now(), scheduler.After(5*time.Hour)
	equal(t, "the action", k.reschedule(action.NotFound, "unknown", later), action.Action{})
	k.add("cancelled", "", time.Hour)
	k.cancel(action.Cancelled, "cancelled")
	k.reschedule(action.NotFound, "cancelled", later)

	k.add("two", "a", time.Hour, scheduler.ID("a"))
	k.add("two", "b", 2*time.Hour, scheduler.ID("b"))
	wantRefusal(t, errorOf(k.Reschedule(t.Context(), "two", later)), "id", "2 actions")
	k.reschedule(action.NotFound, "two", later, scheduler.ID("c"))
	k.reschedule(action.Duplicate, "two", scheduler.After(2*time.Hour), scheduler.ID("a"))
	env.Advance(time.Hour)
	k.reschedule(action.TooLate, "two", later, scheduler.ID("a"))

	k.handle(succeed)
	env.Advance(day)
	k.reschedule(action.TooLate, "two", later)
	k.wantRunsAt("two", start, time.Hour, 2*time.Hour)
	k.wantRuns("cancelled")
}

func TestRetryGivesAParkedActionFreshAttempts(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Mode(action.ModeAdd))
	k.handle(fail, scheduler.MaxAttempts(2))
	k.retry(action.NotFound, "key")
	a, b := k.add("key", "a", time.Minute), k.add("key", "b", time.Hour)
	k.retry(action.NotFound, "key")
	env.Advance(30 * day) // Parked actions outlast the retention.
	equal(t, "the last error", k.await(a, action.StateFailed).LastError, errHandler.Error())
	k.await(b, action.StateFailed)

	wantRefusal(t, errorOf(k.Retry(t.Context(), "key")), "id", "2 actions")
	k.retry(action.Retried, "key", scheduler.ID(b.ID))
	env.Advance(time.Minute)
	k.wantRuns("key", "a", "a", "b", "b", "b", "b")
	for i, r := range k.runsOf("key")[2:] {
		equal(t, "the attempt", r.Attempt, i%2+1)
		equal(t, "the business key", r.BusinessKey(), b.BusinessKey())
	}
}

func TestAwaitWaitsThroughRetriesInAnotherProcess(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	caller, worker := site.open(scheduler.Config{}), site.open(scheduler.Config{})
	worker.handle(func(_ context.Context, j *job) error {
		if j.Attempt == 1 {
			return errHandler
		}
		return nil
	}).start()
	a := caller.add("key", "", time.Minute)
	finals := make(chan action.Action, 1)
	go func() {
		final, err := caller.Await(caller.ctx(), a.Key, a.ID)
		if err != nil {
			t.Error(err)
		}
		finals <- final
	}()
	site.jump(time.Minute)
	site.clock.Set(worker.awaitRetry(a, 1).NextAt)
	final := testkit.Receive(t, finals)
	equal(t, "the state", final.State, action.StateCompleted)
	equal(t, "the attempt", final.Attempt, 2)
	equal(t, "the time of settling", final.SettledAt, site.clock.Now())
}

func TestAwaitGivesUp(t *testing.T) {
	t.Parallel()
	k := newSite(t).open(scheduler.Config{})
	a := k.add("key", "", time.Hour)
	wantError(t, errorOf(k.Await(k.ctx(), "unknown", a.ID)), scheduler.ErrNotFound)
	wantError(t, errorOf(k.Await(k.ctx(), "key", "unknown")), scheduler.ErrNotFound)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	wantError(t, errorOf(k.Await(brief, "key", a.ID)), context.DeadlineExceeded)
}

func TestAwaitFindsWhatABusyKeyHasForgotten(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Mode(action.ModeAdd))
	g := newGate()
	k.handle(g.block)
	unhandled := define(t, env.Scheduler(), "unhandled", scheduler.Mode(action.ModeAdd))
	crowd := func(p *probe, key string, options ...scheduler.ScheduleOption) (made []action.Action) {
		for n := range 20 {
			made = append(made, p.add(key, "", time.Hour+time.Duration(n)*time.Second, options...))
		}
		return made
	}
	wantForgotten := func(p *probe, a action.Action, state action.State) {
		t.Helper()
		for _, remembered := range p.timeline(a.Key).Actions {
			if remembered.ID == a.ID {
				t.Fatalf("%q still remembers %+v", a.Key, remembered)
			}
		}
		if final := p.await(a, state); final.ID != a.ID || final.SettledAt.IsZero() {
			t.Fatalf("the action is %+v", final)
		}
	}

	wantForgotten(k, crowd(k, "replaced", scheduler.Mode(action.ModeReplace))[0], action.StateCancelled)
	k.cancel(action.Cancelled, "replaced")

	// The rest are forgotten by the very write that settles them.
	completes, aborts := k.add("completes", "", 0), k.add("aborts", "", 0)
	testkit.Receive(t, g.entered)
	testkit.Receive(t, g.entered)
	for _, a := range []action.Action{completes, aborts} {
		first := crowd(k, a.Key)[0]
		k.cancel(action.TooLate, a.Key)
		wantForgotten(k, first, action.StateCancelled)
	}
	k.cancel(action.Stopping, "aborts", scheduler.ID(aborts.ID), scheduler.Force())
	k.await(aborts, action.StateAborted)
	g.open()
	env.Advance(0)
	wantForgotten(k, completes, action.StateCompleted)
	wantForgotten(k, aborts, action.StateAborted)

	missed := crowd(unhandled, "missed", scheduler.StartWithin(time.Second))[0]
	env.Jump(2 * time.Hour)
	env.Advance(0)
	wantForgotten(unhandled, missed, action.StateMissed)
}

func TestTimelineTellsTheStoryOldestFirst(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	if unknown := k.timeline("key"); len(unknown.Actions)+len(unknown.Events) != 0 {
		t.Fatalf("an unknown key has %+v", unknown)
	}
	start := env.Now()
	k.add("key", "", time.Hour, scheduler.ID("a"))
	env.Advance(time.Minute)
	k.cancel(action.Cancelled, "key", scheduler.Reason("typo"))
	k.add("key", "", time.Hour, scheduler.ID("b"))
	k.reschedule(action.Rescheduled, "key", scheduler.After(time.Minute))
	env.Advance(time.Hour)
	k.cancel(action.TooLate, "key")

	timeline := k.timeline("key")
	equalSlices(t, "the actions", each(timeline.Actions, func(a action.Action) string { return a.ID + " " + string(a.State) }),
		[]string{"a cancelled", "b completed"})
	equalSlices(t, "the events", each(timeline.Events, func(e action.Event) string {
		return e.At.Sub(start).String() + " " + string(e.Type) + " " + e.ActionID + "/" + e.Reason + "/" + string(e.Outcome)
	}), []string{
		"0s TaskScheduled a//", "1m0s TaskCancelled a/typo/", "1m0s TaskScheduled b//", "1m0s TaskRescheduled b//",
		"2m0s TaskStarted b//", "2m0s TaskCompleted b//", "1h1m0s CancelRecorded //too_late",
	})
}
