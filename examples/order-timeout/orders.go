package main

import (
	"context"
	"database/sql"

	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

const payWithin = 30 * minute

func (s *Shop) defineClosing() error {
	kind, err := scheduler.Define[struct{}](s.scheduler, "close")
	if err != nil {
		return err
	}
	// A bound kind starts nothing before the outbox has been read, so a payment at the last moment still counts.
	if s.closing, err = sqltx.Bind(s.outbox, kind); err != nil {
		return err
	}
	return kind.Handle(sqltx.Handler(s.inbox, closeOrder))
}

// closeOrder checks the status, because the event of a payment may itself come after the fire time.
func closeOrder(ctx context.Context, tx *sql.Tx, job *scheduler.Job[struct{}]) error {
	_, err := tx.ExecContext(ctx, `UPDATE orders SET status = 'closed' WHERE id = $1 AND status = 'unpaid'`, job.Key)
	return err
}

func (s *Shop) placed(ctx context.Context, tx *sql.Tx, event Event) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES ($1, 'unpaid') ON CONFLICT DO NOTHING`, event.Subject); err != nil {
		return err
	}
	// With the stamp, the 30 minutes count from the order, not from the event's arrival.
	_, err := s.closing.Schedule(ctx, tx, event.Subject, struct{}{}, scheduler.After(payWithin), scheduler.IssuedAt(event.At))
	return err
}

func (s *Shop) paid(ctx context.Context, tx *sql.Tx, event Event) error {
	if _, err := tx.ExecContext(ctx, `
		INSERT INTO orders VALUES ($1, 'paid')
		ON CONFLICT (id) DO UPDATE
		SET status = CASE orders.status WHEN 'unpaid' THEN 'paid' WHEN 'closed' THEN 'refund due' ELSE orders.status END`,
		event.Subject); err != nil {
		return err
	}
	// The seal covers a schedule that comes later, even one with a later stamp from another machine's clock.
	_, err := s.closing.Cancel(ctx, tx, event.Subject, scheduler.Seal(), scheduler.IssuedAt(event.At), scheduler.Reason("paid"))
	return err
}
