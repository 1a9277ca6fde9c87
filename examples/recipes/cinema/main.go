// Cinema holds two seats, and releases the one that is not paid for.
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
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Second)
	defer stop()
	broker := must(embedded.Start(ctx, embedded.Config{Dir: "data"}))
	defer broker.Close()
	s := must(scheduler.New(ctx, broker.JetStream(), scheduler.Config{Namespace: "cinema"}))
	expire := must(defineExpiry(s, func(seat string) { fmt.Println("released", seat) }))

	must(expire.Schedule(ctx, "res-1", Hold{Seat: "F7"}, scheduler.After(2*time.Second)))
	must(expire.Schedule(ctx, "res-2", Hold{Seat: "F8"}, scheduler.After(2*time.Second)))

	// The payment for res-2 arrives.
	if must(expire.Cancel(ctx, "res-2")).WillRun() {
		fmt.Println("too late for F8, so refund the payment")
	} else {
		fmt.Println("booked F8")
	}

	if err := s.Run(ctx); err != nil {
		log.Print(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
