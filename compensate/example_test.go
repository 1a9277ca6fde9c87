package compensate_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/unless/unless/compensate"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

type Order struct{ Cents int }

// A cancel that was issued in time arrives after the mail has gone, and the undo recalls it.
func Example_singleUndo() {
	ctx := context.Background()
	s, stop := start()
	defer stop()
	mail := must(scheduler.Define[string](s, "mail"))

	check(mail.HandleWithUndo(
		func(_ context.Context, job *scheduler.Job[string]) error {
			fmt.Println("send", job.Payload)
			return nil
		},
		func(_ context.Context, job *scheduler.Job[string]) error {
			fmt.Println("recall", job.Payload)
			return nil
		}))

	clicked := s.Now().Add(-time.Minute)
	made := must(mail.Schedule(ctx, "mail-1", "Hello", scheduler.After(10*time.Second), scheduler.IssuedAt(clicked)))
	must(mail.Await(ctx, "mail-1", made.Action.ID))
	answer := must(mail.Cancel(ctx, "mail-1", scheduler.IssuedAt(clicked.Add(5*time.Second))))
	final := must(mail.Await(ctx, "mail-1", made.Action.ID))
	fmt.Println(answer.Outcome, "and then", final.State)
	// Output:
	// send Hello
	// recall Hello
	// compensating and then compensated
}

// The payout fails for good, so the charge is refunded and no receipt is sent.
func ExampleHandleSteps() {
	ctx := context.Background()
	s, stop := start()
	defer stop()
	settle := must(scheduler.Define[Order](s, "settle"))

	check(compensate.HandleSteps(settle, []compensate.Step[Order]{{
		Name: "charge",
		Do: func(_ context.Context, job *compensate.Job[Order]) (any, error) {
			fmt.Println("charge", job.Payload.Cents, "as", job.BusinessKey())
			return "ch_1", nil
		},
		Undo: func(_ context.Context, job *compensate.Job[Order]) error {
			charge, err := compensate.Output[string](job, "charge")
			if errors.Is(err, compensate.ErrNotFinished) {
				fmt.Println("look the charge up, and refund it if it was made")
				return nil
			}
			fmt.Println("refund", charge, "as", job.BusinessKey())
			return err
		},
	}, {
		Name: "payout",
		Do: func(context.Context, *compensate.Job[Order]) (any, error) {
			return nil, scheduler.Permanent(errors.New("the account is closed"))
		},
		Undo: func(context.Context, *compensate.Job[Order]) error {
			fmt.Println("reverse the payout, if it was made")
			return nil
		},
	}, {
		Name: "receipt", // It has no undo: from here on, the action cannot be undone.
		Do: func(context.Context, *compensate.Job[Order]) (any, error) {
			fmt.Println("send the receipt")
			return nil, nil
		},
	}}))

	due := time.Date(2020, time.January, 1, 10, 15, 0, 0, time.UTC)
	made := must(settle.Schedule(ctx, "order-7", Order{Cents: 1250}, scheduler.At(due)))
	final := must(settle.Await(ctx, "order-7", made.Action.ID))
	fmt.Println(final.State, "after", final.LastError)
	// Output:
	// charge 1250 as settle:order-7:2020-01-01T10:15:00Z:step:charge
	// reverse the payout, if it was made
	// refund ch_1 as settle:order-7:2020-01-01T10:15:00Z:undo:charge
	// compensated after step payout: the account is closed
}

// start runs a scheduler on a broker of its own.
func start() (s *scheduler.Scheduler, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "unless"))
	broker := must(embedded.Start(ctx, embedded.Config{Dir: dir, Sync: embedded.SyncInterval}))
	s = must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{Logger: slog.New(slog.DiscardHandler)}))
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	return s, func() {
		cancel()
		check(<-stopped)
		check(broker.Close())
		check(os.RemoveAll(dir))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
