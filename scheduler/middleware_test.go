package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"

	"github.com/unless/unless/action"
	"github.com/unless/unless/compensate"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

// reportFailures is the example in the manual.
func reportFailures(ctx context.Context, call *scheduler.Call) error {
	err := call.Next(ctx)
	if _, snoozed := scheduler.AsSnooze(err); err == nil || snoozed || call.Step != "" {
		return err
	}
	if panicked, ok := errors.AsType[*scheduler.PanicError](err); ok {
		slog.ErrorContext(ctx, "panic", "kind", call.Kind, "value", panicked.Value, "stack", string(panicked.Stack))
	} else if call.LastAttempt || scheduler.IsPermanent(err) {
		slog.ErrorContext(ctx, "gave up", "kind", call.Kind, "key", call.Key, "error", err)
	}
	return err
}

// notes collects lines from handlers.
type notes chan string

func (n notes) take() string {
	var lines []string
	for len(n) > 0 {
		lines = append(lines, <-n)
	}
	return strings.Join(lines, "; ")
}

func TestMiddlewareTellsHowEachAttemptEnded(t *testing.T) {
	env, seen := schedulertest.New(t, schedulertest.Config{}), make(notes, 100)
	s := env.Scheduler()
	kind := testkit.Must(scheduler.Define[string](s, "k"))(t)
	results := []error{scheduler.Snooze(time.Second), scheduler.KindBusy(time.Second), scheduler.TenantBusy(time.Second), errHandler, scheduler.Permanent(errHandler)}
	runs := make(chan error, len(results))
	for _, result := range results {
		runs <- result
	}
	testkit.Check(t, kind.Handle(func(_ context.Context, j *job) error {
		if j.Payload == "panic" {
			panic(42)
		}
		return <-runs
	}, scheduler.MaxAttempts(2)))
	testkit.Check(t, s.Use(func(ctx context.Context, call *scheduler.Call) error {
		err := call.Next(ctx)
		note := fmt.Sprint("last=", call.LastAttempt, " permanent=", scheduler.IsPermanent(err))
		if snooze, ok := scheduler.AsSnooze(err); ok {
			note = fmt.Sprint(snooze)
		} else if panicked, ok := errors.AsType[*scheduler.PanicError](err); ok {
			note = fmt.Sprint("panic ", panicked.Value, " ", strings.Contains(string(panicked.Stack), "TellsHowEachAttemptEnded.func1"))
		} else if strings.Contains(err.Error(), "decode the payload") {
			note = "undecodable"
		}
		seen <- note
		return err
	}, reportFailures))

	testkit.Must(kind.Schedule(t.Context(), "a", "", scheduler.After(0)))(t)
	env.Advance(time.Minute)
	equal(t, "the endings", seen.take(), "{1s false false}; {1s true false}; {1s false true}; last=false permanent=false; last=true permanent=true")
	testkit.Must(kind.Schedule(t.Context(), "b", "panic", scheduler.After(0)))(t)
	env.Advance(time.Minute)
	equal(t, "the panics", seen.take(), "panic 42 true; panic 42 true")
	equal(t, "the error", testkit.Must(kind.Timeline(t.Context(), "b"))(t).Actions[0].LastError, "panic: 42")
	testkit.Must(testkit.Must(scheduler.Define[int](s, "k"))(t).Schedule(t.Context(), "c", 7, scheduler.After(0)))(t)
	env.Advance(0)
	equal(t, "a payload of another type", seen.take(), "undecodable")
}

func TestMiddlewareRunsInOrderRoundAttemptsStepsAndUndos(t *testing.T) {
	type marker struct{}
	env, seen := schedulertest.New(t, schedulertest.Config{}), make(notes, 100)
	testkit.Check(t, env.Scheduler().Use(func(ctx context.Context, call *scheduler.Call) error {
		return call.Next(context.WithValue(ctx, marker{}, call.BusinessKey()))
	}))
	testkit.Check(t, env.Scheduler().Use(func(ctx context.Context, call *scheduler.Call) error {
		equal(t, "the outer middleware's value", ctx.Value(marker{}), any(call.BusinessKey()))
		err := call.Next(ctx)
		seen <- fmt.Sprintf("[%s] undo=%t %v", call.Step, call.Undo, err)
		return err
	}))
	undo := func(ctx context.Context, j *compensate.Job[string]) error {
		equal(t, "the step's business key", ctx.Value(marker{}), any(j.BusinessKey()))
		return nil
	}
	kind := testkit.Must(scheduler.Define[string](env.Scheduler(), "k"))(t)
	testkit.Check(t, compensate.HandleSteps(kind, []compensate.Step[string]{
		{Name: "a", Undo: undo, Do: func(ctx context.Context, j *compensate.Job[string]) (any, error) { return "out", undo(ctx, j) }},
		{Name: "b", Undo: undo, Do: func(_ context.Context, j *compensate.Job[string]) (any, error) {
			output, _ := compensate.Output[string](j, "a")
			panic(output)
		}},
	}, scheduler.MaxAttempts(1)))
	testkit.Must(kind.Schedule(t.Context(), "x", "", scheduler.After(0)))(t)
	env.Advance(time.Minute)
	equal(t, "the calls", seen.take(), "[a] undo=false <nil>; [b] undo=false panic: out; [] undo=false step b: panic: out; "+
		"[b] undo=true <nil>; [a] undo=true <nil>; [] undo=true <nil>")
}

func TestWhatMiddlewareReturnsIsTheResult(t *testing.T) {
	env, ran := schedulertest.New(t, schedulertest.Config{}), make(notes, 100)
	kind := testkit.Must(scheduler.Define[string](env.Scheduler(), "k"))(t)
	testkit.Check(t, kind.Handle(func(_ context.Context, j *job) error { ran <- j.Key; return errHandler }))
	wantRefusal(t, env.Scheduler().Use(nil), "middleware", "is nil")
	testkit.Check(t, env.Scheduler().Use(func(ctx context.Context, call *scheduler.Call) error {
		switch call.Key {
		case "skip":
			return nil
		case "panic":
			panic("in middleware")
		}
		_ = call.Next(ctx)
		return scheduler.Permanent(call.Next(ctx))
	}))
	for key, want := range map[string]string{"skip": "completed ", "panic": "retrying panic: in middleware", "twice": "failed unless: Next can be called only once"} {
		testkit.Must(kind.Schedule(t.Context(), key, "", scheduler.After(0)))(t)
		env.Advance(0)
		a := testkit.Must(kind.Timeline(t.Context(), key))(t).Actions[0]
		contains(t, key, fmt.Sprint(a.State, " ", a.LastError), want)
	}
	equal(t, "the handler's runs", ran.take(), "twice")
}

func TestBaggageReachesTheHandlerOnlyIfItIsTurnedOn(t *testing.T) {
	with := func(members string) context.Context {
		return baggage.ContextWithBaggage(t.Context(), testkit.Must(baggage.Parse(members))(t))
	}
	for on, want := range map[bool]string{true: "n=1; n=2; n=3; n=3", false: "; ; ; "} {
		env, logged := withReadableLog(t, scheduler.Config{Baggage: on})
		kind, seen := testkit.Must(scheduler.Define[string](env.Scheduler(), "k"))(t), make(notes, 100)
		testkit.Check(t, kind.Handle(func(ctx context.Context, _ *job) error { seen <- baggage.FromContext(ctx).String(); return nil }))
		testkit.Must(kind.Schedule(with("n=1,large="+strings.Repeat("x", 1<<10)), "once", "", scheduler.After(time.Minute)))(t)
		for _, members := range []string{"n=0", "n=2"} {
			testkit.Must(kind.Schedule(with(members), "debounced", "", scheduler.After(2*time.Minute), scheduler.Mode(action.ModeDebounce)))(t)
		}
		testkit.Must(kind.Schedule(with("n=3"), "series", "", scheduler.Every(3*time.Minute)))(t)
		env.Advance(6 * time.Minute)
		equal(t, "the handlers' baggage", seen.take(), want)
		equal(t, "whether it is stored", testkit.Must(kind.Timeline(t.Context(), "once"))(t).Events[0].Baggage != "", on)
		equal(t, "whether a loss is logged", strings.Contains(logged(), "members_left_out=1"), on)
	}
}
