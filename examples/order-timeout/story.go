package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/unless/unless/examples/internal/demo"
	"github.com/unless/unless/scheduler"
)

const (
	orderStatus   = `SELECT status FROM orders WHERE id = $1`
	listingStatus = `SELECT status FROM listings WHERE id = $1`
	orderLedger   = `SELECT string_agg(entry || ' ' || cents, ', ' ORDER BY cents DESC) FROM ledger WHERE order_id = $1`
)

// ending is how a key should end: the states of its actions, and what the database says.
type ending struct{ key, actions, row string }

func tell(ctx context.Context, shop *Shop) (err error) {
	fmt.Printf("1. An order closes after 30 minutes (here %s) unless it is paid.\n", payWithin)
	now := shop.scheduler.Now()
	if err := deliver(ctx, shop,
		Event{ID: "1", Type: "placed", Subject: "order-1", At: now.Add(-2 * minute)},
		Event{ID: "2", Type: "placed", Subject: "order-2", At: now.Add(-2 * minute)},
		Event{ID: "3", Type: "paid", Subject: "order-2", At: now.Add(-minute)},
		// This payment overtakes its order, and its sender's clock is behind.
		Event{ID: "5", Type: "paid", Subject: "order-3", At: now.Add(-minute)},
		Event{ID: "4", Type: "placed", Subject: "order-3", At: now},
	); err != nil {
		return err
	}
	backlog, err := shop.outbox.Backlog(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("  %d commands are safe in the outbox. Only now do the relay and the handlers start.\n", backlog.Waiting)
	stop := demo.Start(ctx, shop.Run)
	defer func() { err = errors.Join(err, stop()) }()
	if err := check(ctx, shop, "close", orderStatus,
		ending{"order-2", "cancelled", "paid"}, ending{"order-3", "cancelled", "paid"}, ending{"order-1", "completed", "closed"},
	); err != nil {
		return err
	}
	if err := tellSettlement(ctx, shop); err != nil {
		return err
	}
	if err := tellListings(ctx, shop); err != nil {
		return err
	}
	fmt.Println("\nOrders, ledger and listings are all as they should be.")
	return nil
}

func tellSettlement(ctx context.Context, shop *Shop) error {
	fmt.Printf("\n2. An order is settled 3 days (here %s) after fulfilment. The payout for order-3 will fail.\n", settleAfter)
	now := shop.scheduler.Now()
	if err := deliver(ctx, shop,
		Event{ID: "6", Type: "fulfilled", Subject: "order-2", At: now, Sale: Sale{Cents: 4200, Account: "acct-7"}},
		Event{ID: "7", Type: "fulfilled", Subject: "order-3", At: now, Sale: Sale{Cents: 1500}},
	); err != nil {
		return err
	}
	return check(ctx, shop, "settle", orderLedger,
		ending{"order-2", "completed", "charge 4200, payout -4200"}, ending{"order-3", "compensated", "charge 1500, refund -1500"})
}

func tellListings(ctx context.Context, shop *Shop) error {
	fmt.Println("\n3. A listing is launched and taken down on time, unless it is withdrawn.")
	now := shop.scheduler.Now()
	from, until := now.Add(2*day), now.Add(4*day)
	if err := deliver(ctx, shop,
		Event{ID: "8", Type: "listed", Subject: "lamp", At: now, From: from, Until: until},
		Event{ID: "10", Type: "withdrawn", Subject: "chair", At: now},
		Event{ID: "9", Type: "listed", Subject: "chair", At: now.Add(-minute), From: from, Until: until},
	); err != nil {
		return err
	}
	return check(ctx, shop, "listing", listingStatus,
		ending{"chair", "cancelled, cancelled", "withdrawn"}, ending{"lamp", "completed, completed", "ended"})
}

// deliver hands the events over, and then all of them again.
func deliver(ctx context.Context, shop *Shop, events ...Event) error {
	for _, repeat := range []bool{false, true} {
		for _, event := range events {
			first, err := shop.Receive(ctx, event)
			switch {
			case err != nil:
				return err
			case first == repeat:
				return fmt.Errorf("event %s was not applied exactly once", event.ID)
			case first:
				fmt.Printf("  event %2s: %s is %s\n", event.ID, event.Subject, event.Type)
			}
		}
	}
	fmt.Printf("  each event comes again, and the inbox drops the %d repeats\n", len(events))
	return nil
}

// check waits for the keys' actions to end, and compares them and the query's answer with what should be.
func check(ctx context.Context, shop *Shop, kindName, query string, endings ...ending) error {
	// Relays may overlap, and after this one every row so far is on the broker.
	if _, err := shop.outbox.Relay(ctx); err != nil {
		return err
	}
	kind, err := scheduler.Define[json.RawMessage](shop.scheduler, kindName)
	if err != nil {
		return err
	}
	for _, want := range endings {
		timeline, err := kind.Timeline(ctx, want.key)
		if err != nil {
			return err
		}
		var states []string
		for _, made := range timeline.Actions {
			final, err := kind.Await(ctx, want.key, made.ID)
			if err != nil {
				return err
			}
			states = append(states, string(final.State))
		}
		got := ending{key: want.key, actions: strings.Join(states, ", ")}
		if err := shop.db.QueryRowContext(ctx, query, want.key).Scan(&got.row); err != nil {
			return fmt.Errorf("look up %s: %w", want.key, err)
		}
		fmt.Printf("  => %s: %s (%s: %s)\n", got.key, got.row, kindName, got.actions)
		if got != want {
			return fmt.Errorf("%s should be %s (%s: %s)", want.key, want.row, kindName, want.actions)
		}
	}
	return nil
}
