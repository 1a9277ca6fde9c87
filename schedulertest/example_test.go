package schedulertest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func Example() {
	t := newExampleT() // In a test, this is its *testing.T.
	defer t.end()

	env := schedulertest.New(t, schedulertest.Config{})
	expire, err := scheduler.Define[string](env.Scheduler(), "expire")
	check(t, err)
	check(t, expire.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		fmt.Println("released", job.Payload, "at", env.Now().Format(time.TimeOnly))
		return nil
	}))
	_, err = expire.Schedule(t.Context(), "res-42", "seat F7", scheduler.After(15*time.Minute))
	check(t, err)
	env.Advance(30 * time.Minute)
	// Output: released seat F7 at 12:15:00
}

// Advance also runs the retries that fall due on the way.
func ExampleEnv_Advance() {
	t := newExampleT()
	defer t.end()

	env := schedulertest.New(t, schedulertest.Config{})
	charge, err := scheduler.Define[int](env.Scheduler(), "charge")
	check(t, err)
	check(t, charge.Handle(func(context.Context, *scheduler.Job[int]) error { return errors.New("card declined") }))
	made, err := charge.Schedule(t.Context(), "order-1", 4200, scheduler.After(0))
	check(t, err)

	env.Advance(3 * 24 * time.Hour)
	final, err := charge.Await(t.Context(), "order-1", made.Action.ID)
	check(t, err)
	fmt.Println(final.State, "after", final.Attempt, "attempts")
	// Output: failed after 25 attempts
}

// Jump does not wait, so the test can act while a handler is blocked.
func ExampleEnv_Jump() {
	t := newExampleT()
	defer t.end()

	env := schedulertest.New(t, schedulertest.Config{})
	send, err := scheduler.Define[string](env.Scheduler(), "send")
	check(t, err)
	started, finish := make(chan struct{}), make(chan struct{})
	check(t, send.Handle(func(context.Context, *scheduler.Job[string]) error {
		close(started)
		<-finish
		return nil
	}))
	_, err = send.Schedule(t.Context(), "mail-1", "hello", scheduler.After(10*time.Second))
	check(t, err)

	env.Jump(10 * time.Second)
	<-started
	result, err := send.Cancel(t.Context(), "mail-1")
	check(t, err)
	fmt.Println(result.Outcome)
	close(finish)
	// Output: too_late
}
