package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

// Hold is the payload of the examples.
type Hold struct {
	Seat string `json:"seat"`
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir, err := os.MkdirTemp("", "unless")
	check(err)
	defer os.RemoveAll(dir)

	broker, err := embedded.Start(ctx, embedded.Config{Dir: dir})
	check(err)
	defer broker.Close()
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: "cinema"})
	check(err)
	expire, err := scheduler.Define[Hold](s, "expire")
	check(err)
	check(expire.Handle(func(_ context.Context, job *scheduler.Job[Hold]) error {
		fmt.Println("released seat", job.Payload.Seat, "of", job.Key)
		return nil
	}))
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()

	made, err := expire.Schedule(ctx, "res-42", Hold{Seat: "F7"}, scheduler.After(10*time.Millisecond))
	check(err)
	final, err := expire.Await(ctx, "res-42", made.Action.ID)
	check(err)
	fmt.Println(final.State)

	stop()
	check(<-stopped)
	// Output:
	// released seat F7 of res-42
	// completed
}

func ExampleKind_Cancel() {
	ctx, expire, stop := startExample()
	defer stop()

	_, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(15*time.Minute))
	check(err)
	result, err := expire.Cancel(ctx, "res-42", scheduler.Reason("confirmed"))
	check(err)
	fmt.Println("will it run?", result.WillRun())

	_, err = expire.Schedule(ctx, "res-43", Hold{}, scheduler.After(-time.Second))
	check(err)
	result, err = expire.Cancel(ctx, "res-43")
	check(err)
	fmt.Println("and after the fire time?", result.WillRun(), result.Outcome)
	// Output:
	// will it run? false
	// and after the fire time? true too_late
}

// Stamps decide, so a cancel may overtake the schedule that it takes back.
func ExampleIssuedAt() {
	ctx, expire, stop := startExample()
	defer stop()
	held, confirmed := time.Now().Add(-2*time.Second), time.Now().Add(-time.Second)

	cancel, err := expire.Cancel(ctx, "res-42", scheduler.IssuedAt(confirmed))
	check(err)
	made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(15*time.Minute), scheduler.IssuedAt(held))
	check(err)
	fmt.Println(cancel.Outcome, made.Outcome)
	// Output: registered cancelled
}

func ExampleID() {
	ctx, expire, stop := startExample()
	defer stop()

	for range 2 {
		made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(time.Hour), scheduler.ID("request-7"))
		check(err)
		fmt.Println(made.Outcome, made.Action.ID)
	}
	// Output:
	// scheduled request-7
	// duplicate request-7
}

func ExampleMode() {
	ctx, expire, stop := startExample()
	defer stop()

	for i, mode := range []action.Mode{action.ModeAdd, action.ModeAdd, action.ModeKeep, action.ModeReplace} {
		made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(time.Duration(i+1)*time.Hour), scheduler.Mode(mode))
		check(err)
		fmt.Printf("%s: %s, replacing %d\n", mode, made.Outcome, len(made.Replaced))
	}
	// Output:
	// add: scheduled, replacing 0
	// add: scheduled, replacing 0
	// keep: duplicate, replacing 0
	// replace: scheduled, replacing 2
}

func ExampleKind_ScheduleMany() {
	ctx, expire, stop := startExample()
	defer stop()

	results, err := expire.ScheduleMany(ctx, []scheduler.Item[Hold]{
		{Key: "res-42", Payload: Hold{Seat: "F7"}, When: scheduler.After(time.Hour)},
		{Key: "", Payload: Hold{Seat: "F8"}, When: scheduler.After(time.Hour)},
	})
	fmt.Println(results[0].Outcome)
	fmt.Println(err)
	// Output:
	// scheduled
	// 1 of 2 items failed, first item 1: unless: key must be 1 to 512 bytes long, not 0
}

func ExampleKind_Reschedule() {
	ctx, expire, stop := startExample()
	defer stop()

	made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(15*time.Minute))
	check(err)
	moved, err := expire.Reschedule(ctx, "res-42", scheduler.At(made.Action.DueAt.Add(10*time.Minute)))
	check(err)
	fmt.Println(moved.Outcome, "by", moved.Action.DueAt.Sub(made.Action.DueAt))
	// Output: rescheduled by 10m0s
}

func ExampleKind_Timeline() {
	ctx, expire, stop := startExample()
	defer stop()
	_, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(time.Hour), scheduler.ID("a"))
	check(err)
	_, err = expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(time.Hour), scheduler.ID("b"))
	check(err)

	timeline, err := expire.Timeline(ctx, "res-42")
	check(err)
	for _, event := range timeline.Events {
		fmt.Println(event.Type, event.ActionID)
	}
	// Output:
	// TaskScheduled a
	// TaskScheduled b
	// TaskCancelled a
}

func ExampleKind_Handle() {
	ctx, expire, stop := startExample()
	defer stop()
	errBusy, errNoSuchSeat := errors.New("busy"), errors.New("no such seat")
	answers := []error{errors.New("connection reset"), errBusy, errNoSuchSeat}
	release := func(context.Context, string, Hold) (answer error) {
		answer, answers = answers[0], answers[1:]
		return answer
	}

	check(expire.Handle(func(ctx context.Context, job *scheduler.Job[Hold]) error {
		err := release(ctx, job.BusinessKey(), job.Payload)
		switch {
		case errors.Is(err, errBusy):
			return scheduler.Snooze(50 * time.Millisecond)
		case errors.Is(err, errNoSuchSeat):
			return scheduler.Permanent(err)
		}
		return err
	}, scheduler.MaxAttempts(10), scheduler.Backoff(10*time.Millisecond, time.Minute)))

	made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(0))
	check(err)
	final, err := expire.Await(ctx, "res-42", made.Action.ID)
	check(err)
	fmt.Printf("%s on attempt %d: %s\n", final.State, final.Attempt, final.LastError)
	// Output: failed on attempt 2: no such seat
}

func ExampleKind_Retry() {
	ctx, expire, stop := startExample()
	defer stop()
	answers := make(chan error, 1)
	check(expire.Handle(func(context.Context, *scheduler.Job[Hold]) error { return <-answers }, scheduler.MaxAttempts(1)))
	made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(0))
	check(err)

	answers <- errors.New("the database is down")
	parked, err := expire.Await(ctx, "res-42", made.Action.ID)
	check(err)

	answers <- nil
	result, err := expire.Retry(ctx, "res-42")
	check(err)
	final, err := expire.Await(ctx, "res-42", made.Action.ID)
	check(err)
	fmt.Println(parked.State, result.Outcome, final.State)
	// Output: failed retried completed
}

func ExampleForce() {
	ctx, expire, stop := startExample()
	defer stop()
	started := make(chan struct{})
	check(expire.Handle(func(ctx context.Context, _ *scheduler.Job[Hold]) error {
		close(started)
		<-ctx.Done()
		return context.Cause(ctx)
	}))
	made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(0))
	check(err)
	<-started

	result, err := expire.Cancel(ctx, "res-42", scheduler.Force())
	check(err)
	final, err := expire.Await(ctx, "res-42", made.Action.ID)
	check(err)
	fmt.Println(result.Outcome, final.State, "-", final.LastError)
	// Output: stopping aborted - unless: the action was asked to stop
}

func ExampleRate() {
	ctx, expire, stop := startExample()
	defer stop()
	starts := make(chan time.Time, 5)
	release := func(context.Context, *scheduler.Job[Hold]) error {
		starts <- time.Now()
		return nil
	}

	check(expire.Handle(release, scheduler.Rate(20, time.Second), scheduler.Concurrency(8)))

	began := time.Now()
	for n := range cap(starts) {
		_, err := expire.Schedule(ctx, fmt.Sprint("res-", n), Hold{}, scheduler.After(0))
		check(err)
	}
	var last time.Time
	for range cap(starts) {
		last = <-starts
	}
	fmt.Println("five starts took 200 ms or more:", last.Sub(began) >= 200*time.Millisecond)
	// Output: five starts took 200 ms or more: true
}

func ExampleKind_Pause() {
	ctx, expire, stop := startExample()
	defer stop()
	check(expire.Handle(func(_ context.Context, job *scheduler.Job[Hold]) error {
		fmt.Println("released", job.Key)
		return nil
	}))

	check(expire.Pause(ctx))
	made, err := expire.Schedule(ctx, "res-42", Hold{}, scheduler.After(0))
	check(err)
	fmt.Println("resuming")
	check(expire.Resume(ctx))
	_, err = expire.Await(ctx, "res-42", made.Action.ID)
	check(err)
	// Output:
	// resuming
	// released res-42
}

// startExample returns a kind on a running scheduler, set up as in the package's example.
func startExample() (ctx context.Context, expire *scheduler.Kind[Hold], stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	dir, err := os.MkdirTemp("", "unless")
	check(err)
	broker, err := embedded.Start(ctx, embedded.Config{Dir: dir, Sync: embedded.SyncInterval})
	check(err)
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Logger: slog.New(slog.DiscardHandler)})
	check(err)
	expire, err = scheduler.Define[Hold](s, "expire")
	check(err)
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	return ctx, expire, func() {
		cancel()
		check(errors.Join(<-stopped, broker.Close(), os.RemoveAll(dir)))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
