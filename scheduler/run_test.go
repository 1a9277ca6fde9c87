package scheduler_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAShutdownUsesUpNoAttempt(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	returns := map[string]error{"cause": scheduler.ErrShutdown, "other error": errHandler, "permanent": scheduler.Permanent(errHandler)}
	g, causes := newGate(), make(chan error, len(returns))
	first := site.open(scheduler.Config{ShutdownTimeout: time.Millisecond})
	stop := first.handle(func(ctx context.Context, j *job) error {
		causes <- g.block(ctx, j)
		return returns[j.Key]
	}, scheduler.MaxAttempts(1)).start()
	var made []action.Action
	for key := range returns {
		made = append(made, first.add(key, "", 0))
		testkit.Receive(t, g.entered)
	}
	stop()

	second := site.open(scheduler.Config{}).handle(succeed, scheduler.MaxAttempts(1))
	second.start()
	for _, a := range made {
		wantError(t, testkit.Receive(t, causes), scheduler.ErrShutdown)
		equal(t, "the attempt", second.await(a, action.StateCompleted).Attempt, 1)
		second.wantHistory(a.Key, "TaskScheduled", "TaskStarted", "TaskDeferred:shutdown", "TaskStarted", "TaskCompleted")
	}
}

func TestAShutdownLetsHandlersFinishAndHandsOverTheRest(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	g := newGate()
	first := site.open(scheduler.Config{ShutdownTimeout: testkit.Patience}).handle(g.block, scheduler.Concurrency(1))
	made := first.addMany("key", 40, allAfter(0))
	ctx, shutDown := context.WithCancel(t.Context())
	stop := testkit.Run(t, func(context.Context) error { return first.s.Run(ctx) })
	running := testkit.Receive(t, g.entered)
	shutDown()

	second := site.open(scheduler.Config{}).handle(succeed)
	second.start()
	for _, a := range made {
		if a.Key != running.Key {
			second.await(a, action.StateCompleted)
		}
	}
	g.open()
	stop()
	first.wantHistory(running.Key, "TaskScheduled", "TaskStarted", "TaskCompleted")
	equal(t, "the number of runs before the shutdown", len(first.starts()), 1)
	equal(t, "the number of runs after it", len(second.starts()), len(made)-1)
}

func TestAShutdownGivesHandlersTwentySecondsAndThenThreeToReturn(t *testing.T) {
	t.Parallel()
	k := newSite(t).open(scheduler.Config{Logger: silent})
	waits, elapsed := make(chan time.Duration, 2), make(chan time.Time, 2)
	scheduler.TimeShutdownWith(k.s, func(d time.Duration) <-chan time.Time {
		waits <- d
		return elapsed
	})
	g, contexts := newGate(), make(chan context.Context, 1)
	k.handle(func(ctx context.Context, j *job) error {
		contexts <- ctx
		return g.block(t.Context(), j)
	}, scheduler.Timeout(0))
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	returned := make(chan error, 1)
	go func() { returned <- k.s.Run(ctx) }()
	k.add("key", "", 0)
	handling := testkit.Receive(t, contexts)

	shutDown()
	equal(t, "the time to finish", testkit.Receive(t, waits), 20*time.Second)
	testkit.Check(t, handling.Err())
	elapsed <- time.Time{}
	equal(t, "the time to return", testkit.Receive(t, waits), 3*time.Second)
	wantError(t, context.Cause(handling), scheduler.ErrShutdown)
	equal(t, "whether Run has returned", len(returned) > 0, false)
	elapsed <- time.Time{}
	testkit.Check(t, testkit.Receive(t, returned))
}

func TestRunIsRefusedWhileItRunsAndMayFollowItself(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{}).handle(succeed)
	stop := k.start()
	k.await(k.add("first", "", 0), action.StateCompleted)
	wantErrorText(t, k.s.Run(k.ctx()), "already running")
	k.await(k.add("second", "", 0), action.StateCompleted)
	near, far := k.add("near", "", time.Second), k.add("far", "", day)
	stop()

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	testkit.Check(t, k.s.Run(ended))
	site.jump(day)
	k.start()
	k.await(near, action.StateCompleted)
	k.await(far, action.StateCompleted)
	equal(t, "the number of runs", len(k.starts()), 4)
}

func TestAClosedConnectionEndsRunAndEveryCall(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{Logger: silent}).handle(succeed)
	returned := make(chan error, 2)
	go func() { returned <- k.s.Run(k.ctx()) }()
	k.await(k.add("done", "", 0), action.StateCompleted)
	waiting := k.add("waiting", "", day)
	go func() { returned <- errorOf(k.Await(k.ctx(), waiting.Key, waiting.ID)) }()
	testkit.Check(t, k.s.Health(k.ctx()))

	site.broker.JetStream().Conn().Close()
	for _, err := range []error{
		testkit.Receive(t, returned), testkit.Receive(t, returned), k.s.Run(k.ctx()), k.Pause(k.ctx()),
		errorOf(k.Schedule(k.ctx(), "key", "", scheduler.After(0))), errorOf(k.Cancel(k.ctx(), "waiting")),
		errorOf(k.Timeline(k.ctx(), "waiting")), errorOf(scheduler.New(k.ctx(), site.broker.JetStream(), scheduler.Config{})),
	} {
		wantError(t, err, nats.ErrConnectionClosed)
	}
	wantErrorText(t, k.s.Health(k.ctx()), "not reachable")
}

func TestHealthNamesAStreamThatIsGone(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	testkit.Check(t, k.s.Health(k.ctx()))
	testkit.Check(t, site.broker.JetStream().DeleteStream(k.ctx(), "UNLESS_default_LOG_1"))
	wantErrorText(t, k.s.Health(k.ctx()), "UNLESS_default_LOG_1")
}

func TestAKindWaitsForAHandlerThatComesDuringRun(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	a := k.add("key", "", time.Minute)
	env.Advance(day)
	k.wantHistory("key", "TaskScheduled")
	k.handle(succeed)
	equal(t, "the attempt", k.await(a, action.StateCompleted).Attempt, 1)

	wantErrorText(t, define(t, env.Scheduler(), "k").Handle(fail), `"k" already has a handler`)
	k.await(k.add("next", "", 0), action.StateCompleted)
}

func TestAProcessThatOnlySchedulesMakesNoConsumer(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	caller := site.open(scheduler.Config{}).handle(fail)
	a := caller.add("key", "", time.Hour)
	caller.reschedule(action.Rescheduled, "key", scheduler.After(0))
	caller.wantHistory("key", "TaskScheduled", "TaskRescheduled")
	equal(t, "the number of consumers", testkit.Must(site.broker.JetStream().AccountInfo(caller.ctx()))(t).Consumers, 0)

	site.open(scheduler.Config{}).handle(succeed).start()
	caller.await(a, action.StateCompleted)
	caller.wantRuns("key")
}
