package compensate_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/compensate"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(brokerVariable); url != "" {
		fmt.Fprintln(os.Stderr, workUntilKilled(url, os.Getenv(pointVariable)))
		os.Exit(1)
	}
	testkit.Main(m)
}

type (
	job  = compensate.Job[string]
	step = compensate.Step[string]
)

var errDeclined = errors.New("declined")

// saga is one action, and the calls that its steps get: "a" for a step, "-a" for its undo.
type saga struct {
	t    *testing.T
	kind *scheduler.Kind[string]
	made action.Action
	// during has what a call does besides being noted.
	during map[string]func(context.Context, *job) error

	mu    sync.Mutex
	calls []string
}

func newSaga(t *testing.T, s *scheduler.Scheduler) *saga {
	kind := testkit.Must(scheduler.Define[string](s, "settle"))(t)
	now := s.Now()
	made := testkit.Must(kind.Schedule(t.Context(), "order-7", "payload", scheduler.At(now), scheduler.IssuedAt(now.Add(-time.Minute))))(t)
	return &saga{t: t, kind: kind, made: made.Action, during: map[string]func(context.Context, *job) error{}}
}

func onFakeTime(t *testing.T) (*saga, *schedulertest.Env) {
	t.Parallel()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1}})
	return newSaga(t, env.Scheduler()), env
}

// steps makes a step for each name. One that ends in "!" has no undo.
func (s *saga) steps(names string) (steps []step) {
	for word := range strings.FieldsSeq(names) {
		name, final := strings.CutSuffix(word, "!")
		made := step{Name: name, Do: func(ctx context.Context, j *job) (any, error) { return "output of " + name, s.call(ctx, name, j) }}
		if !final {
			made.Undo = func(ctx context.Context, j *job) error { return s.call(ctx, "-"+name, j) }
		}
		steps = append(steps, made)
	}
	return steps
}

func (s *saga) call(ctx context.Context, name string, j *job) error {
	s.mu.Lock()
	s.calls = append(s.calls, name)
	s.mu.Unlock()
	suffix := ":step:" + name
	if undone, ok := strings.CutPrefix(name, "-"); ok {
		suffix = ":undo:" + undone
	}
	if want := "settle:order-7:" + s.made.DueAt.Format(time.RFC3339Nano) + suffix; j.BusinessKey() != want || j.Payload != "payload" {
		s.t.Errorf("%s got the business key %q and %q, want %q", name, j.BusinessKey(), j.Payload, want)
	}
	if during := s.during[name]; during != nil {
		return during(ctx, j)
	}
	return nil
}

func (s *saga) handle(names string, options ...scheduler.HandleOption) {
	testkit.Check(s.t, compensate.HandleSteps(s.kind, s.steps(names), options...))
}

// cancel gives a cancel that was issued before the fire time.
func (s *saga) cancel(want action.Outcome, options ...scheduler.CancelOption) {
	got, err := s.kind.Cancel(s.t.Context(), "order-7", append(options, scheduler.IssuedAt(s.made.DueAt.Add(-time.Second)))...)
	if err != nil || got.Outcome != want {
		s.t.Errorf("the cancel got %s, %v; want %s", got.Outcome, err, want)
	}
}

func (s *saga) action() action.Action {
	return testkit.Must(s.kind.Timeline(s.t.Context(), "order-7"))(s.t).Actions[0]
}

func (s *saga) expect(state action.State, calls, lastError string) {
	s.t.Helper()
	got := s.action()
	s.mu.Lock()
	defer s.mu.Unlock()
	if made := strings.Join(s.calls, " "); got.State != state || made != calls || !strings.Contains(got.LastError, lastError) {
		s.t.Fatalf("%s after %q with error %q; want %s after %q with %q", got.State, made, got.LastError, state, calls, lastError)
	}
}

func failAtFirst(times int, err error) func(context.Context, *job) error {
	var mu sync.Mutex
	return func(context.Context, *job) error {
		mu.Lock()
		defer mu.Unlock()
		if times--; times >= 0 {
			return err
		}
		return nil
	}
}

func TestAFinishedStepIsNotRepeatedAndItsOutputIsKept(t *testing.T) {
	s, env := onFakeTime(t)
	s.during["b"] = failAtFirst(2, errDeclined)
	s.during["c"] = func(_ context.Context, j *job) error {
		if got, err := compensate.Output[string](j, "a"); got != "output of a" || err != nil {
			t.Errorf("the output of a is %q, %v", got, err)
		}
		if _, err := compensate.Output[time.Time](j, "a"); !strings.HasSuffix(fmt.Sprint(err), `"a": it is a JSON string that does not decode as time.Time`) {
			t.Errorf("an output that is no time gave %v", err)
		}
		if _, err := compensate.Output[int](j, "b"); err == nil || errors.Is(err, compensate.ErrNotFinished) {
			t.Errorf("a string was read as a number: %v", err)
		}
		return nil
	}
	s.handle("a b c")
	env.Advance(time.Minute)
	s.expect(action.StateCompleted, "a b b b c", "step b: declined")
}

func TestASnoozeInAStepUsesUpNoAttempt(t *testing.T) {
	s, env := onFakeTime(t)
	s.during["b"] = failAtFirst(1, scheduler.Snooze(time.Hour))
	s.handle("a b", scheduler.MaxAttempts(1))
	env.Advance(time.Hour)
	s.expect(action.StateCompleted, "a b b", "")
}

func TestAFailureIsUndoneInReverseFromTheStepUnderWay(t *testing.T) {
	s, env := onFakeTime(t)
	s.during["c"] = func(context.Context, *job) error { panic("declined") }
	s.during["-c"] = func(_ context.Context, j *job) error {
		if _, err := compensate.Output[string](j, "c"); !errors.Is(err, compensate.ErrNotFinished) {
			t.Errorf("the step under way has an output: %v", err)
		}
		return nil
	}
	s.during["-a"] = func(_ context.Context, j *job) error {
		if got, err := compensate.Output[string](j, "b"); got != "output of b" {
			t.Errorf("the output of b is %q, %v", got, err)
		}
		return nil
	}
	s.handle("a b c d", scheduler.MaxAttempts(2))
	env.Advance(time.Minute)
	s.expect(action.StateCompensated, "a b c c -c -b -a", "panic: declined")
}

func TestAnUndoIsRetriedAndThenParkedAndCarriesOnWhereItWas(t *testing.T) {
	s, env := onFakeTime(t)
	s.during["-b"] = failAtFirst(2, errDeclined)
	s.handle("a b c", scheduler.MaxAttempts(2))
	env.Advance(0)
	s.cancel(action.Compensating)
	env.Advance(time.Minute)
	s.expect(action.StateCompensationFailed, "a b c -c -b -b", "undo b: declined")
	testkit.Must(s.kind.Retry(t.Context(), "order-7"))(t)
	env.Advance(0)
	s.expect(action.StateCompensated, "a b c -c -b -b -b -a", "")
}

func TestAStopDuringAStepThatFinishesBeginsNoOther(t *testing.T) {
	for _, c := range []struct{ name, steps, calls string }{
		{"before a step with an undo", "a b c", "a b -b -a"},
		{"before a step without one", "a b c!", "a b -b -a"},
		{"in the last step", "a b", "a b -b -a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, env := onFakeTime(t)
			s.during["b"] = func(ctx context.Context, _ *job) error {
				s.cancel(action.Compensating)
				<-ctx.Done()
				return nil
			}
			s.during["-b"] = func(_ context.Context, j *job) error {
				_, err := compensate.Output[string](j, "b")
				return err
			}
			s.handle(c.steps)
			env.Advance(0)
			s.expect(action.StateCompensated, c.calls, "")
		})
	}
}

func TestAStopThatOnlyTheNextSaveFindsBeginsNoOtherStep(t *testing.T) {
	for _, steps := range []string{"a b", "a b!"} {
		t.Run(steps, func(t *testing.T) {
			s, env := onFakeTime(t)
			s.during["a"] = func(ctx context.Context, _ *job) error {
				// Written straight to the log, the cancel sends the worker no signal.
				_, _, err := testkit.Engine(env.Scheduler()).Execute(ctx, "settle", "order-7", rules.Cancel{Stamp: rules.Stamp{IssuedAt: env.Now().Add(-time.Second)}})
				return err
			}
			s.handle(steps)
			env.Advance(0)
			s.expect(action.StateCompensated, "a -a", "")
		})
	}
}

func TestAForcedStopUndoesTheStepThatItInterrupts(t *testing.T) {
	s, env := onFakeTime(t)
	s.during["b"] = func(ctx context.Context, _ *job) error {
		s.cancel(action.Stopping, scheduler.Force())
		<-ctx.Done()
		return ctx.Err()
	}
	s.handle("a b c")
	env.Advance(0)
	s.expect(action.StateCompensated, "a b -b -a", "")
}

func TestAStepWithoutAnUndoEndsTheChanceToUndo(t *testing.T) {
	s, env := onFakeTime(t)
	s.during["b"] = func(_ context.Context, j *job) error {
		if s.cancel(action.TooLate); j.Undoable {
			t.Error("the job says that it can be undone")
		}
		return nil
	}
	s.during["c"] = failAtFirst(2, errDeclined)
	s.handle("a b! c", scheduler.MaxAttempts(2))
	env.Advance(time.Minute)
	s.expect(action.StateFailed, "a b c c", "step c: declined")
	if got := testkit.Must(s.kind.Compensate(t.Context(), "order-7"))(t); got.Outcome != action.NotCompensable {
		t.Fatalf("a request for the undo got %s", got.Outcome)
	}
	testkit.Must(s.kind.Retry(t.Context(), "order-7"))(t)
	env.Advance(0)
	s.expect(action.StateCompleted, "a b c c c", "")
}

func TestAnOutputThatCannotBeSavedFailsTheActionAndIsUndone(t *testing.T) {
	for problem, output := range map[string]any{"the limit is 12 KiB": strings.Repeat("x", 12<<10-10), "cannot be written as JSON": func() {}} {
		t.Run(problem, func(t *testing.T) {
			s, env := onFakeTime(t)
			steps := s.steps("a b c")
			steps[1].Do = func(ctx context.Context, j *job) (any, error) { return output, s.call(ctx, "b", j) }
			testkit.Check(t, compensate.HandleSteps(s.kind, steps))
			env.Advance(0)
			s.expect(action.StateCompensated, "a b -b -a", problem)
		})
	}
}

func TestTheMostStepsWithTheLargestOutputsCanBeDoneAndUndone(t *testing.T) {
	s, env := onFakeTime(t)
	var done, undone []string
	for i := range 32 {
		done, undone = append(done, fmt.Sprintf("%064d", i)), append(undone, fmt.Sprintf("-%064d", 31-i))
	}
	steps := s.steps(strings.Join(done, " "))
	for i := range steps {
		// As JSON, each takes 384 bytes.
		steps[i].Do = func(context.Context, *job) (any, error) { return strings.Repeat("<", 63) + "1234", nil }
	}
	testkit.Check(t, compensate.HandleSteps(s.kind, steps))
	env.Advance(0)
	s.expect(action.StateCompleted, "", "")
	s.cancel(action.Compensating)
	env.Advance(0)
	s.expect(action.StateCompensated, strings.Join(undone, " "), "")
}

func TestADeployChangesTheStepsOfAnActionThatIsUnderWay(t *testing.T) {
	for _, c := range []struct {
		name, steps      string
		undo             bool
		state            action.State
		calls, lastError string
	}{
		{"added", "new a b c", false, action.StateCompleted, "a b | new b c", ""},
		{"reordered", "c b a", false, action.StateCompleted, "a b | c b", ""},
		{"reordered, then undone", "c b a fail", false, action.StateCompensated, "a b | c b fail -fail -b -c -a", ""},
		{"reordered while undoing", "c b a", true, action.StateCompensated, "a b | -b -a", ""},
		{"removed before it began", "a b", false, action.StateCompleted, "a b | b", ""},
		{"renamed once finished", "z b c", false, action.StateCompensationFailed, "a b | -b", `step "a", for which this process has no undo`},
		{"renamed while under way", "a z c", false, action.StateCompensationFailed, "a b |", `step "b"`},
		{"undo removed", "a! b c", true, action.StateCompensationFailed, "a b | -b", `step "a", for which this process has no undo`},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			js := testkit.Broker(t, embedded.Config{}).JetStream()
			old := testkit.Scheduler(t, js, scheduler.Config{Shards: 1, ShutdownTimeout: time.Millisecond})
			s, reached := newSaga(t, old), make(chan struct{})
			s.during["b"] = func(ctx context.Context, _ *job) error {
				close(reached)
				<-ctx.Done()
				return ctx.Err()
			}
			s.handle("a b c")
			stop := testkit.Run(t, old.Run)
			testkit.Receive(t, reached)
			stop()

			fresh := testkit.Scheduler(t, js, scheduler.Config{})
			s.kind, s.calls = testkit.Must(scheduler.Define[string](fresh, "settle"))(t), append(s.calls, "|")
			s.during = map[string]func(context.Context, *job) error{"fail": failAtFirst(1, errDeclined)}
			if c.undo {
				s.cancel(action.Compensating)
			}
			s.handle(c.steps, scheduler.MaxAttempts(1))
			testkit.Run(t, fresh.Run)
			testkit.Eventually(t, "the action ends", func() bool { return !s.action().State.Live() })
			s.expect(c.state, c.calls, c.lastError)
		})
	}
}

func TestProgressThatStepsDidNotSaveIsNotTakenForNone(t *testing.T) {
	s, env := onFakeTime(t)
	for _, command := range []rules.Command{
		rules.Start{Claim: "plain", Lease: time.Minute},
		rules.Progress{Claim: "plain", Lease: time.Minute, Data: []byte(`{"page":3}`)},
		rules.Finish{Claim: "plain", Ending: rules.EndShutdown},
	} {
		_, _, err := testkit.Engine(env.Scheduler()).Execute(t.Context(), "settle", "order-7", command)
		testkit.Check(t, err)
	}
	s.handle("a")
	env.Advance(0)
	s.expect(action.StateRetrying, "", "saved by a handler without steps")
}

func TestBadStepsAreRefused(t *testing.T) {
	s, _ := onFakeTime(t)
	plain := func(context.Context, *scheduler.Job[string]) error { return nil }
	for want, err := range map[string]error{
		"steps must number 1 to 32, not 0":  compensate.HandleSteps(s.kind, nil),
		"steps must number 1 to 32, not 33": compensate.HandleSteps(s.kind, s.steps(strings.Repeat("a ", 33))),
		"step name may hold only":           compensate.HandleSteps(s.kind, s.steps("a:b")),
		`step name "a" is used twice`:       compensate.HandleSteps(s.kind, s.steps("a b a")),
		`step "a" has no Do`:                compensate.HandleSteps(s.kind, []step{{Name: "a"}}),
		"kind is nil":                       compensate.HandleSteps(nil, s.steps("a")),
		"undo is nil":                       s.kind.HandleWithUndo(plain, nil),
	} {
		if _, refused := errors.AsType[*action.InputError](err); !refused || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
