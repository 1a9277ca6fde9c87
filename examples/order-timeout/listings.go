package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

// Change moves a listing from one status to the next.
type Change struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (s *Shop) defineListing() error {
	// The launch and the take-down share a key, so they run in order and one cancel ends both.
	kind, err := scheduler.Define[Change](s.scheduler, "listing", scheduler.Mode(action.ModeAdd))
	if err != nil {
		return err
	}
	if s.listing, err = sqltx.Bind(s.outbox, kind); err != nil {
		return err
	}
	return kind.Handle(sqltx.Handler(s.inbox, changeListing))
}

func changeListing(ctx context.Context, tx *sql.Tx, job *scheduler.Job[Change]) error {
	fmt.Printf("  %s: from %s to %s\n", job.Key, job.Payload.From, job.Payload.To)
	_, err := tx.ExecContext(ctx, `UPDATE listings SET status = $1 WHERE id = $2 AND status = $3`, job.Payload.To, job.Key, job.Payload.From)
	return err
}

func (s *Shop) listed(ctx context.Context, tx *sql.Tx, event Event) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO listings VALUES ($1, 'draft') ON CONFLICT DO NOTHING`, event.Subject); err != nil {
		return err
	}
	schedule := func(change Change, at time.Time) error {
		_, err := s.listing.Schedule(ctx, tx, event.Subject, change, scheduler.At(at), scheduler.IssuedAt(event.At))
		return err
	}
	if err := schedule(Change{From: "draft", To: "live"}, event.From); err != nil {
		return err
	}
	return schedule(Change{From: "live", To: "ended"}, event.Until)
}

func (s *Shop) withdrawn(ctx context.Context, tx *sql.Tx, event Event) error {
	if _, err := tx.ExecContext(ctx, `
		INSERT INTO listings VALUES ($1, 'withdrawn') ON CONFLICT (id) DO UPDATE SET status = 'withdrawn'`,
		event.Subject); err != nil {
		return err
	}
	_, err := s.listing.Cancel(ctx, tx, event.Subject, scheduler.IssuedAt(event.At), scheduler.Reason("withdrawn"))
	return err
}
