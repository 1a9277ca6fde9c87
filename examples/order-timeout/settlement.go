package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/unless/unless/compensate"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

const settleAfter = 3 * day

// Sale is the payload of a settlement.
type Sale struct {
	Cents int `json:"cents"`
	// Account is the seller's, or empty if they have closed it.
	Account string `json:"account"`
}

func (s *Shop) defineSettling() error {
	kind, err := scheduler.Define[Sale](s.scheduler, "settle")
	if err != nil {
		return err
	}
	if s.settling, err = sqltx.Bind(s.outbox, kind); err != nil {
		return err
	}
	return compensate.HandleSteps(kind, []compensate.Step[Sale]{
		{Name: "charge", Do: s.charge, Undo: s.reverse("charge", "refund")},
		{Name: "payout", Do: s.payOut, Undo: s.reverse("payout", "clawback")},
		// A receipt cannot be taken back, so it has no undo and comes last.
		{Name: "receipt", Do: sendReceipt},
	})
}

func (s *Shop) fulfilled(ctx context.Context, tx *sql.Tx, event Event) error {
	_, err := s.settling.Schedule(ctx, tx, event.Subject, event.Sale, scheduler.After(settleAfter), scheduler.IssuedAt(event.At))
	return err
}

func (s *Shop) charge(ctx context.Context, job *compensate.Job[Sale]) (any, error) {
	return nil, s.book(ctx, job, `INSERT INTO ledger VALUES ($1, 'charge', $2)`, job.Key, job.Payload.Cents)
}

func (s *Shop) payOut(ctx context.Context, job *compensate.Job[Sale]) (any, error) {
	if job.Payload.Account == "" {
		return nil, scheduler.Permanent(errors.New("the seller's account is closed"))
	}
	return nil, s.book(ctx, job, `INSERT INTO ledger VALUES ($1, 'payout', $2)`, job.Key, -job.Payload.Cents)
}

func sendReceipt(_ context.Context, job *compensate.Job[Sale]) (any, error) {
	fmt.Printf("  a receipt for %s is sent\n", job.Key)
	return nil, nil
}

// reverse books the opposite of what a step booked, which may be nothing.
func (s *Shop) reverse(entry, opposite string) func(context.Context, *compensate.Job[Sale]) error {
	return func(ctx context.Context, job *compensate.Job[Sale]) error {
		return s.book(ctx, job, `INSERT INTO ledger SELECT order_id, $1, -cents FROM ledger WHERE order_id = $2 AND entry = $3`, opposite, job.Key, entry)
	}
}

// book runs a statement once for the step or undo, even if a crash repeats that.
func (s *Shop) book(ctx context.Context, job *compensate.Job[Sale], statement string, args ...any) error {
	_, err := s.inbox.Once(ctx, job.BusinessKey(), func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
	return err
}
