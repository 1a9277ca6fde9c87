package main

import (
	"context"
	"database/sql"

	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

const payWithin = 30 * minute

func (s *Shop) defineClosing() error {
	// The grace is time for a payment at the last moment to get through the outbox.
	kind, err := scheduler.Define[struct{}](s.scheduler, "close", scheduler.Grace(2*minute))
	if err != nil {
		return err
	}
	if s.closing, err = sqltx.Bind(s.outbox, kind); err != nil {
		return err
	}
	return kind.Handle(sqltx.Handler(s.inbox, closeOrder))
}

// closeOrder checks the status, because a cancel may be later still than the grace.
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
		ON CONFLICT DO UPDATE SET status = CASE status WHEN 'unpaid' THEN 'paid' WHEN 'closed' THEN 'refund due' ELSE status END`,
		event.Subject); err != nil {
		return err
	}
	// The seal covers a schedule that comes later, even one with a later stamp from another machine's clock.
	_, err := s.closing.Cancel(ctx, tx, event.Subject, scheduler.Seal(), scheduler.IssuedAt(event.At), scheduler.Reason("paid"))
	return err
}
