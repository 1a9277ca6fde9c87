package ingest_test

import (
	"context"
	"log"
	"time"

	"github.com/unless/unless/ingest"
	"github.com/unless/unless/scheduler"
)

type Order struct {
	Shop, ID string
	Invoiced bool
}

func ExampleAddSource() {
	var s *scheduler.Scheduler // From scheduler.New.
	ctx := context.Background()
	closing, err := scheduler.Define[Order](s, "close")
	if err != nil {
		log.Fatal(err)
	}
	placed := ingest.Schedule(closing, "order.placed", func(e ingest.Event[Order]) (scheduler.Item[Order], error) {
		if e.Data.Invoiced {
			return scheduler.Item[Order]{}, ingest.ErrIgnore
		}
		return scheduler.Item[Order]{Key: e.Data.ID, Payload: e.Data, When: scheduler.After(30 * time.Minute)}, nil
	})
	paid := ingest.Cancel(closing, "order.paid", func(e ingest.Event[Order]) (ingest.Target, error) {
		return ingest.Target{Key: e.Data.ID, Options: []scheduler.CancelOption{scheduler.Seal()}}, nil
	})
	err = ingest.AddSource(ctx, s, ingest.Source{Name: "orders", Stream: "ORDERS"}, placed, paid)
	if err != nil {
		log.Fatal(err)
	}
}
