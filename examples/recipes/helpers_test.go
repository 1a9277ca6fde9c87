package recipes

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func start(t *testing.T) (context.Context, *schedulertest.Env, *effects) {
	t.Parallel()
	return t.Context(), schedulertest.New(t, schedulertest.Config{}), &effects{}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// effects records what handlers have done.
type effects struct {
	mu   sync.Mutex
	done []string
}

func (e *effects) add(what string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.done = append(e.done, what)
}

// handle records the job's payload.
func (e *effects) handle(_ context.Context, job *scheduler.Job[string]) error {
	e.add(job.Payload)
	return nil
}

// failUntil is like handle, but fails before the given time.
func (e *effects) failUntil(env *schedulertest.Env, mended time.Time) scheduler.Handler[string] {
	return func(ctx context.Context, job *scheduler.Job[string]) error {
		if env.Now().Before(mended) {
			return errors.New("the provider is down")
		}
		return e.handle(ctx, job)
	}
}

// expect compares the effects since the last call, in any order.
func (e *effects) expect(t *testing.T, want ...string) {
	t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	slices.Sort(e.done)
	slices.Sort(want)
	if !slices.Equal(e.done, want) {
		t.Errorf("the handlers did %q, want %q", e.done, want)
	}
	e.done = nil
}
