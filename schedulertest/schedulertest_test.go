package schedulertest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// record handles a kind, and notes how long after the start each attempt came.
func record(t *testing.T, env *schedulertest.Env, result func(*scheduler.Job[string]) error, options ...scheduler.HandleOption) (*scheduler.Kind[string], chan time.Duration) {
	t.Helper()
	kind, err := scheduler.Define[string](env.Scheduler(), "k")
	if err != nil {
		t.Fatal(err)
	}
	start, attempts := env.Now(), make(chan time.Duration, 1000)
	if err := kind.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		attempts <- env.Now().Sub(start)
		return result(job)
	}, options...); err != nil {
		t.Fatal(err)
	}
	return kind, attempts
}

func succeed(*scheduler.Job[string]) error { return nil }

func drain(attempts chan time.Duration) (all []time.Duration) {
	for len(attempts) > 0 {
		all = append(all, <-attempts)
	}
	return all
}

func TestAdvanceRunsEachActionAtItsFireTime(t *testing.T) {
	env := schedulertest.New(t, schedulertest.Config{})
	kind, attempts := record(t, env, succeed)
	const day = 24 * time.Hour
	delays := []time.Duration{0, time.Microsecond, time.Second, 17 * time.Second, 9 * time.Minute, 5 * time.Hour, 40 * day, 730 * day, 99 * 365 * day}
	for _, delay := range delays {
		if _, err := kind.Schedule(t.Context(), delay.String(), "", scheduler.After(delay)); err != nil {
			t.Fatal(err)
		}
	}
	env.Advance(delays[len(delays)-1] - time.Microsecond)
	if got := drain(attempts); !slices.Equal(got, delays[:len(delays)-1]) {
		t.Fatalf("ran at %v", got)
	}
	env.Advance(time.Microsecond)
	if got := drain(attempts); !slices.Equal(got, delays[len(delays)-1:]) {
		t.Fatalf("the last ran at %v", got)
	}
}

func TestAdvanceRunsRetries(t *testing.T) {
	env := schedulertest.New(t, schedulertest.Config{})
	kind, attempts := record(t, env, func(*scheduler.Job[string]) error { return errors.New("no") })
	made, err := kind.Schedule(t.Context(), "a", "", scheduler.After(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	env.Advance(3 * 24 * time.Hour)
	got := drain(attempts)
	if len(got) != 25 || got[24] < 56*time.Hour || got[24] > 64*time.Hour {
		t.Fatalf("%d attempts, want 25 over about 2.5 days: %v", len(got), got)
	}
	if final, err := kind.Await(t.Context(), "a", made.Action.ID); err != nil || final.State != action.StateFailed {
		t.Fatalf("ended as %+v, %v", final, err)
	}
}

func TestAdvanceHonoursARateLimit(t *testing.T) {
	env := schedulertest.New(t, schedulertest.Config{})
	kind, attempts := record(t, env, succeed, scheduler.Rate(1, time.Minute))
	for _, key := range []string{"a", "b", "c", "d"} {
		if _, err := kind.Schedule(t.Context(), key, "", scheduler.After(time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	env.Advance(62 * time.Minute)
	if got, want := drain(attempts), []time.Duration{60 * time.Minute, 61 * time.Minute, 62 * time.Minute}; !slices.Equal(got, want) {
		t.Fatalf("ran at %v, want %v", got, want)
	}
}

func TestAdvanceRunsWhatHandlersSchedule(t *testing.T) {
	start := time.Date(2001, time.February, 3, 4, 5, 6, 7, time.UTC)
	env := schedulertest.New(t, schedulertest.Config{Start: start})
	var kind *scheduler.Kind[string]
	kind, attempts := record(t, env, func(job *scheduler.Job[string]) error {
		_, err := kind.Schedule(t.Context(), job.Key+"+", "", scheduler.At(job.DueAt.Add(time.Hour)))
		return err
	})
	first := start.Truncate(time.Second).Add(time.Second)
	_, err := kind.Schedule(t.Context(), "chain", "", scheduler.At(first))
	check(t, err)
	env.Advance(3 * time.Hour)
	offset := first.Sub(start)
	if got, want := drain(attempts), []time.Duration{offset, offset + time.Hour, offset + 2*time.Hour}; !slices.Equal(got, want) {
		t.Fatalf("ran at %v, want %v", got, want)
	}
	if !env.Now().Equal(start.Add(3 * time.Hour)) {
		t.Fatalf("the clock is at %s", env.Now())
	}
}

func TestAdvanceAfterAJumpRunsWhatWasSkipped(t *testing.T) {
	env := schedulertest.New(t, schedulertest.Config{})
	kind, attempts := record(t, env, succeed)
	for _, delay := range []time.Duration{time.Second, time.Minute, 20 * time.Hour, 25 * time.Hour} {
		_, err := kind.Schedule(t.Context(), delay.String(), "", scheduler.After(delay))
		check(t, err)
	}
	env.Jump(24 * time.Hour)
	env.Advance(0)
	if got, want := drain(attempts), slices.Repeat([]time.Duration{24 * time.Hour}, 3); !slices.Equal(got, want) {
		t.Fatalf("ran at %v, want %v", got, want)
	}
}

func TestATestMayEndWhileAHandlerWaitsOnItsContext(t *testing.T) {
	causes := make(chan error, 1)
	t.Run("inner", func(t *testing.T) {
		kind, err := scheduler.Define[string](schedulertest.New(t, schedulertest.Config{}).Scheduler(), "k")
		check(t, err)
		started := make(chan struct{})
		check(t, kind.Handle(func(ctx context.Context, _ *scheduler.Job[string]) error {
			close(started)
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return ctx.Err()
		}))
		_, err = kind.Schedule(t.Context(), "key", "", scheduler.After(0))
		check(t, err)
		testkit.Receive(t, started)
	})
	if cause := testkit.Receive(t, causes); !errors.Is(cause, scheduler.ErrShutdown) {
		t.Fatalf("the handler's context ended with %v", cause)
	}
}

func TestMisuseFailsTheTestAndSaysWhy(t *testing.T) {
	for cause, misuse := range map[string]func(testing.TB){
		"cannot advance by -1s": func(t testing.TB) { schedulertest.New(t, schedulertest.Config{}).Advance(-time.Second) },
		"and 2261, not 2322":    func(t testing.TB) { schedulertest.New(t, schedulertest.Config{}).Advance(math.MaxInt64) },
		"and 2261, not 1737":    func(t testing.TB) { schedulertest.New(t, schedulertest.Config{}).Jump(math.MinInt64) },
		"and 2261, not 1969":    func(t testing.TB) { schedulertest.New(t, schedulertest.Config{Start: time.Unix(-1, 0)}) },
		"namespace may hold only": func(t testing.TB) {
			schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Namespace: "a.b"}})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			inner := newExampleT()
			defer inner.end()
			defer func() {
				if failure := fmt.Sprint(recover()); !strings.Contains(failure, cause) {
					t.Errorf("the failure is %q", failure)
				}
			}()
			misuse(inner)
		})
	}
}
