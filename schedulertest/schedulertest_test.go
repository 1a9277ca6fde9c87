package schedulertest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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
