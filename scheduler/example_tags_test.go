package scheduler_test

import (
	"context"
	"fmt"
	"log"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func ExampleScheduler_CancelAll() {
	var s *scheduler.Scheduler // As scheduler.New returns it.
	ctx := context.Background()

	op, err := s.CancelAll(ctx, scheduler.Selector{Tag: "patient:7"}, scheduler.Reason("moved away"))
	if err == nil {
		op, err = s.AwaitOperation(ctx, op.ID)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(op.Outcomes[action.Cancelled], "cancelled,", op.Outcomes[action.TooLate], "too late")
}

func ExampleScheduler_List() {
	var s *scheduler.Scheduler // As scheduler.New returns it.
	ctx := context.Background()

	query := scheduler.Query{Selector: scheduler.Selector{Tag: "patient:7"}, States: []action.State{action.StateWaiting}}
	for {
		page, err := s.List(ctx, query)
		if err != nil {
			log.Fatal(err)
		}
		for _, a := range page.Actions {
			fmt.Println(a.Kind, a.Key, a.DueAt, string(a.Payload))
		}
		if query.Cursor = page.NextCursor; query.Cursor == "" {
			break
		}
	}
}
