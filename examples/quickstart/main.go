// Quickstart is the program in the README.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
)

func main() {
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Second)
	defer stop()
	broker := must(embedded.Start(ctx, embedded.Config{Dir: "data"})) // or bring a jetstream.JetStream
	defer broker.Close()
	s := must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{}))

	send := must(scheduler.Define[string](s, "send"))
	check(send.Handle(func(ctx context.Context, job *scheduler.Job[string]) error {
		fmt.Println("sent:", job.Payload) // job.BusinessKey() is the idempotency key
		return nil
	}))

	must(send.Schedule(ctx, "mail-1", "Lunch?", scheduler.After(time.Second)))
	must(send.Schedule(ctx, "mail-2", "I quit!", scheduler.After(time.Second)))
	fmt.Println("mail-2 will run:", must(send.Cancel(ctx, "mail-2")).WillRun()) // false, and that is final
	check(s.Run(ctx))                                                           // sent: Lunch?
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
