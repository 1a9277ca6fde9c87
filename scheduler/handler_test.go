package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

type brokenError struct{ text string }

func (e *brokenError) Error() string { return e.text }

func TestEveryWayOfFailingIsRetriedAndFreesItsSlot(t *testing.T) {
	t.Parallel()
	env, _ := onFakeTime(t)
	for name, way := range map[string]struct {
		handler   scheduler.Handler[string]
		lastError string
	}{
		"error":      {fail, errHandler.Error()},
		"wordless":   {func(context.Context, *job) error { return errors.New("") }, "an error with no text"},
		"panic":      {func(context.Context, *job) error { panic("boom") }, "panic: boom"},
		"nil-error":  {func(context.Context, *job) error { return (*brokenError)(nil) }, "nil pointer"},
		"goexit":     {func(context.Context, *job) error { runtime.Goexit(); return nil }, "ended its goroutine"},
		"cancelled":  {func(context.Context, *job) error { return context.Canceled }, "context canceled"},
		"borrowed":   {func(context.Context, *job) error { return scheduler.ErrShutdown }, "shutting down"},
		"binary":     {func(context.Context, *job) error { return errors.New("a\xffb") }, "a\uFFFDb"},
		"long-error": {func(context.Context, *job) error { return errors.New(strings.Repeat("é", 1<<20)) }, strings.Repeat("é", 512)},
	} {
		k := define(t, env.Scheduler(), name).handle(way.handler, scheduler.MaxAttempts(2), scheduler.Concurrency(1))
		a := k.add(name, "", time.Second)
		env.Advance(3 * time.Second)
		final := k.await(a, action.StateFailed)
		contains(t, "the last error", final.LastError, way.lastError)
		equal(t, "whether the last error fits in 1 KiB", len(final.LastError) <= 1024, true)
		k.wantHistory(name, "TaskScheduled", "TaskStarted", "TaskDeferred:error", "TaskStarted", "TaskFailed:error")
	}
}

func TestAPermanentErrorFailsAtOnce(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	returns := map[string]error{
		"plain": scheduler.Permanent(errHandler), "wrapped": fmt.Errorf("charge: %w", scheduler.Permanent(errHandler)), "nil": scheduler.Permanent(nil),
	}
	k.handle(func(_ context.Context, j *job) error { return returns[j.Key] })
	for key, returned := range returns {
		a := k.add(key, "once", 0)
		env.Advance(time.Hour)
		k.wantRuns(key, "once")
		if returned == nil {
			k.await(a, action.StateCompleted)
			continue
		}
		wantError(t, returned, errHandler)
		equal(t, "the last error", k.await(a, action.StateFailed).LastError, returned.Error())
	}
}

func TestASnoozeUsesUpNoAttempt(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	returns := []error{scheduler.Snooze(time.Hour), fmt.Errorf("busy: %w", scheduler.Snooze(time.Second)), scheduler.Snooze(0), scheduler.Snooze(-time.Hour), nil}
	k.handle(func(_ context.Context, j *job) error { return returns[len(k.runsOf(j.Key))-1] }, scheduler.MaxAttempts(1))
	start := env.Now()
	a := k.add("key", "", 0)
	env.Advance(day)
	final := k.await(a, action.StateCompleted)
	equal(t, "the attempt", final.Attempt, 1)
	equal(t, "the last error", final.LastError, "")
	const last = time.Hour + time.Second
	k.wantRunsAt("key", start, 0, time.Hour, last, last, last)
}

func TestAnAttemptHasAMinuteAndALeaseOfFifteenSecondsByDefault(t *testing.T) {
	t.Parallel()
	env := schedulertest.New(t, schedulertest.Config{})
	deadlines := make(chan time.Time, 1)
	tellDeadline := func(ctx context.Context, _ *job) error {
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return nil
	}
	k := define(t, env.Scheduler(), "k").handle(tellDeadline)
	k.await(k.add("warm", "", 0), action.StateCompleted)
	<-deadlines

	before := time.Now()
	k.add("key", "", 0)
	deadline := testkit.Receive(t, deadlines)
	if least, most := time.Until(deadline), deadline.Sub(before); least > time.Minute || most < time.Minute {
		t.Errorf("the timeout is between %s and %s, want a minute", least, most)
	}
	started := testkit.Must(history.Records(k.ctx(), testkit.Engine(k.s), "k", "key"))(t)[1].Events[0]
	equal(t, "the lease", started.Lease.Until.Sub(started.At), 15*time.Second)

	define(t, env.Scheduler(), "endless").handle(tellDeadline, scheduler.Timeout(0)).add("key", "", 0)
	equal(t, "the deadline with no timeout", testkit.Receive(t, deadlines), time.Time{})
}

func TestATimeoutEndsTheContextAndCountsAsAnError(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	causes := make(chan error, 2)
	k.handle(func(ctx context.Context, j *job) error {
		<-ctx.Done()
		causes <- context.Cause(ctx)
		if j.Attempt == 2 {
			return nil // Work that was finished counts, however late.
		}
		return ctx.Err()
	}, scheduler.Timeout(10*time.Millisecond))
	a := k.add("key", "", 0)
	env.Advance(time.Minute)
	wantError(t, testkit.Receive(t, causes), context.DeadlineExceeded)
	contains(t, "the last error", k.await(a, action.StateCompleted).LastError, "timed out after 10ms")
	k.wantHistory("key", "TaskScheduled", "TaskStarted", "TaskDeferred:error", "TaskStarted", "TaskCompleted")
}

func TestAHandlerThatIgnoresItsTimeoutLosesTheAction(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{Lease: time.Minute})
	g := newGate()
	stop := k.handle(func(ctx context.Context, j *job) error {
		if j.Attempt > 1 {
			return scheduler.Permanent(errHandler)
		}
		<-ctx.Done()
		return g.block(t.Context(), j)
	}, scheduler.Timeout(10*time.Millisecond)).start()
	a := k.add("key", "", 0)
	testkit.Receive(t, g.entered)
	site.jump(time.Minute)
	site.clock.Set(k.awaitRetry(a, 1).NextAt)
	k.await(a, action.StateFailed)
	g.open()
	stop()
	k.wantHistory("key", "TaskScheduled", "TaskStarted", "TaskDeferred:lost", "TaskStarted", "TaskFailed:permanent")
}

func TestAHandlerThatIgnoresAStopStillLosesTheActionAfterItsTimeout(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{Lease: time.Minute})
	g := newGate()
	stop := k.handle(func(ctx context.Context, j *job) error {
		if _, err := k.Cancel(t.Context(), j.Key, scheduler.Force()); err != nil {
			t.Error(err)
		}
		<-ctx.Done()
		// The stop has ended the context, so only a timer of our own tells of the timeout.
		deadline, _ := ctx.Deadline()
		<-time.After(time.Until(deadline))
		return g.block(t.Context(), j)
	}, scheduler.Timeout(200*time.Millisecond)).start()
	a := k.add("key", "", 0)
	testkit.Receive(t, g.entered)
	site.jump(time.Minute)
	k.await(a, action.StateAborted)
	g.open()
	stop()
	k.wantHistory("key", "TaskScheduled", "TaskStarted", "TaskStopRequested", "TaskAborted:lost")
}

func TestAPayloadThatDoesNotDecodeWaitsForANewerWorker(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	old, current := site.open(scheduler.Config{}), site.open(scheduler.Config{}).handle(succeed)
	testkit.Check(t, testkit.Must(scheduler.Define[int](old.s, "k"))(t).Handle(func(context.Context, *scheduler.Job[int]) error {
		t.Error("the handler ran without its payload")
		return nil
	}))
	stop := old.start()
	a := current.add("key", "text", 0)
	waiting := current.awaitRetry(a, 1)
	contains(t, "the last error", waiting.LastError, "decode the payload")
	stop()

	site.clock.Set(waiting.NextAt)
	current.start()
	current.await(a, action.StateCompleted)
	current.wantRuns("key", "text")
}

func TestConcurrencyIsReachedAndNeverPassed(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	const limit, actions = 3, 100
	g := newGate()
	var running atomic.Int64
	k.handle(func(ctx context.Context, j *job) error {
		defer running.Add(-1)
		if n := running.Add(1); n > limit {
			t.Errorf("%d handlers run at once", n)
		}
		return g.block(ctx, j)
	}, scheduler.Concurrency(limit))
	k.addMany("key", actions, allAfter(time.Second))
	other := define(t, env.Scheduler(), "other").handle(succeed)
	env.Jump(time.Second)
	for range limit {
		testkit.Receive(t, g.entered)
	}
	other.await(other.add("key", "a full pool holds up no other kind", 0), action.StateCompleted)
	equal(t, "the number started", len(k.starts()), limit)
	g.open()
	env.Advance(0)
	equal(t, "the number of runs", len(k.starts()), actions)
}

func TestAKeyRunsOneActionAtATimeInFireTimeOrder(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Mode(action.ModeAdd))
	var running atomic.Int64
	k.handle(func(_ context.Context, j *job) error {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			t.Error("two actions of one key run at once")
		}
		if j.Payload == "3" && j.Attempt == 1 {
			return errHandler
		}
		return nil
	}, scheduler.Backoff(time.Hour, time.Hour))
	for _, n := range []int{5, 2, 7, 1, 4, 6, 3} {
		k.add("key", strconv.Itoa(n), time.Duration(n)*time.Second)
	}
	env.Jump(time.Minute)
	env.Advance(30 * time.Minute)
	k.wantRuns("key", "1", "2", "3")
	env.Advance(30 * time.Minute)
	k.wantRuns("key", "1", "2", "3", "3", "4", "5", "6", "7")
}

func TestProgressReachesTheNextAttempt(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	fullest := strings.Repeat("\x00", 16<<10)
	var found []string
	k.handle(func(ctx context.Context, j *job) error {
		if j.Attempt == 1 {
			if err := j.SaveProgress(ctx, []byte(fullest)); err != nil {
				t.Error(err)
			}
			wantRefusal(t, j.SaveProgress(ctx, []byte(fullest+"x")), "progress", "16 KiB")
		}
		found = append(found, string(j.Progress()))
		return errHandler
	}, scheduler.MaxAttempts(2))
	k.add("key", "payload", 0)
	env.Advance(time.Minute)
	equal(t, "whether both attempts saw what was saved", len(found) == 2 && found[0] == fullest && found[1] == fullest, true)
	k.wantRuns("key", "payload", "payload")
}
