package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

const schema = `
	CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, status TEXT NOT NULL);
	CREATE TABLE IF NOT EXISTS ledger (order_id TEXT NOT NULL, entry TEXT NOT NULL, cents INTEGER NOT NULL);
	CREATE TABLE IF NOT EXISTS listings (id TEXT PRIMARY KEY, status TEXT NOT NULL)`

// Event is a message from another service. It may come twice, and before an earlier one.
type Event struct {
	ID   string
	Type string
	// Subject is the id of an order or a listing.
	Subject string
	// At is when it happened, which may be long before it arrives.
	At time.Time
	// Sale is set for "fulfilled".
	Sale Sale
	// From and Until are set for "listed".
	From, Until time.Time
}

// Shop keeps its tables and its actions in step.
type Shop struct {
	db        *sql.DB
	scheduler *scheduler.Scheduler
	inbox     *sqltx.Inbox[*sql.Tx]
	outbox    *sqltx.Outbox[*sql.Tx]

	closing  *sqltx.Kind[struct{}, *sql.Tx]
	settling *sqltx.Kind[Sale, *sql.Tx]
	listing  *sqltx.Kind[Change, *sql.Tx]
}

// NewShop makes the tables and sets the handlers. The database is sqltx.SQLite(db) or sqltx.Postgres(db).
func NewShop(ctx context.Context, s *scheduler.Scheduler, db *sql.DB, database sqltx.Database[*sql.Tx]) (*Shop, error) {
	shop := &Shop{db: db, scheduler: s}
	_, err := db.ExecContext(ctx, schema)
	if err != nil {
		return nil, err
	}
	if shop.inbox, err = sqltx.NewInbox(ctx, s, database, sqltx.InboxConfig{}); err != nil {
		return nil, err
	}
	if shop.outbox, err = sqltx.NewOutbox(ctx, s, database, sqltx.OutboxConfig{}); err != nil {
		return nil, err
	}
	return shop, errors.Join(shop.defineClosing(), shop.defineSettling(), shop.defineListing())
}

// Run runs the handlers, relays the outbox and prunes the inbox until the context ends.
func (s *Shop) Run(ctx context.Context) error {
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return s.scheduler.Run(ctx) })
	loops.Go(func() error { return s.outbox.Run(ctx) })
	loops.Go(func() error { return s.inbox.Run(ctx) })
	return loops.Wait()
}

// Receive applies an event, unless it is a repeat. The event's id, the shop's
// rows and the schedules and cancels all commit together, or none does.
func (s *Shop) Receive(ctx context.Context, event Event) (first bool, err error) {
	defer s.outbox.Wake()
	return s.inbox.Once(ctx, "event:"+event.ID, func(ctx context.Context, tx *sql.Tx) error {
		switch event.Type {
		case "placed":
			return s.placed(ctx, tx, event)
		case "paid":
			return s.paid(ctx, tx, event)
		case "fulfilled":
			return s.fulfilled(ctx, tx, event)
		case "listed":
			return s.listed(ctx, tx, event)
		case "withdrawn":
			return s.withdrawn(ctx, tx, event)
		default:
			return fmt.Errorf("event %q has the unknown type %q", event.ID, event.Type)
		}
	})
}
