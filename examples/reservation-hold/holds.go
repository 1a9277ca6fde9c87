package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	_ "modernc.org/sqlite"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

const schema = `CREATE TABLE IF NOT EXISTS holds (
	id         TEXT PRIMARY KEY,
	status     TEXT NOT NULL,   -- held, confirmed, releasing or released
	expires_at INTEGER NOT NULL -- Unix microseconds
)`

const longestPayment = 10 * time.Minute

// ErrNotHeld says that a reservation is unknown, confirmed or expired.
var ErrNotHeld = errors.New("the reservation is not held")

// Holds keeps reservations in SQLite, and releases each one that is not confirmed in time.
//
// The row is the truth, and an expiry only asks about it. So each method schedules before
// it commits, and cancels after: a crash in between leaves a spare expiry, which does nothing.
type Holds struct {
	db      *sql.DB
	expire  *scheduler.Kind[struct{}]
	booking *BookingClient
}

// NewHolds releases holds for as long as the scheduler is in Run, at the pace that the booking API takes.
func NewHolds(ctx context.Context, db *sql.DB, s *scheduler.Scheduler, booking *BookingClient) (*Holds, error) {
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, err
	}
	// With ModeAdd, a new expiry leaves the old one standing until the row has changed.
	expire, err := scheduler.Define[struct{}](s, "expire", scheduler.Mode(action.ModeAdd))
	if err != nil {
		return nil, err
	}
	h := &Holds{db: db, expire: expire, booking: booking}
	return h, expire.Handle(func(ctx context.Context, job *scheduler.Job[struct{}]) error {
		return h.Release(ctx, job.Key, expiryInRow(job.Action), job.BusinessKey())
	}, scheduler.Rate(bookingRate, time.Second))
}

// expiryInRow is the time for which an expiry was scheduled, even if payments have moved it since.
func expiryInRow(expiry action.Action) time.Time { return cmp.Or(expiry.AskedAt, expiry.DueAt) }

// Hold reserves until the expiry.
func (h *Holds) Hold(ctx context.Context, id string, expiry time.Time) (action.Action, error) {
	return h.setExpiry(ctx, id, expiry, `INSERT INTO holds (expires_at, id, status) VALUES (?, ?, 'held')`)
}

// Extend moves a hold from its current expiry to a later one.
func (h *Holds) Extend(ctx context.Context, current action.Action, expiry time.Time) (action.Action, error) {
	next, err := h.setExpiry(ctx, current.Key, expiry, `UPDATE holds SET expires_at = ? WHERE id = ? AND status = 'held'`)
	if err == nil {
		_, err = h.expire.Cancel(ctx, current.Key, scheduler.ID(current.ID))
	}
	return next, err
}

// setExpiry commits a row only once its expiry is scheduled. SQLite makes a release wait
// for the commit. To keep the broker out of the transaction, use the outbox of package sqltx.
func (h *Holds) setExpiry(ctx context.Context, id string, expiry time.Time, statement string) (action.Action, error) {
	tx, err := h.db.BeginTx(ctx, nil)
	if err != nil {
		return action.Action{}, err
	}
	defer func() { _ = tx.Rollback() }()
	if err := changed(tx.ExecContext(ctx, statement, expiry.UnixMicro(), id)); err != nil {
		return action.Action{}, err
	}
	made, err := h.expire.Schedule(ctx, id, struct{}{}, scheduler.At(expiry))
	if err != nil {
		return action.Action{}, err
	}
	return made.Action, tx.Commit()
}

// Pay stops the hold's countdown while the customer is charged. If the charge fails, the countdown goes on with
// the time that was left. If this process dies, it does so after longestPayment.
func (h *Holds) Pay(ctx context.Context, id string, charge func(context.Context) error) error {
	paused, err := h.expire.PauseCountdown(ctx, id, longestPayment)
	if err != nil {
		return err
	}
	if paused.Outcome != action.Paused {
		return ErrNotHeld
	}
	// A second payment does not lengthen the pause of the first, so the answer says how long this one has.
	left := paused.Actions[0].PausedUntil.Sub(h.expire.Scheduler().Now())
	charging, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	if declined := charge(charging); declined != nil {
		_, err := h.expire.ResumeCountdown(ctx, id)
		return errors.Join(declined, err)
	}
	return h.Confirm(ctx, id)
}

// Confirm makes a hold a booking.
func (h *Holds) Confirm(ctx context.Context, id string) error {
	if err := changed(h.db.ExecContext(ctx, `UPDATE holds SET status = 'confirmed' WHERE id = ? AND status = 'held'`, id)); err != nil {
		return err
	}
	_, err := h.expire.Cancel(ctx, id)
	return err
}

// Release frees a hold only if it is still held, and still has the expected expiry.
// The business key is "expire:id:expectedExpiry".
func (h *Holds) Release(ctx context.Context, id string, expectedExpiry time.Time, businessKey string) error {
	// From "releasing" on, the hold cannot be confirmed, and a retry carries on.
	err := changed(h.db.ExecContext(ctx, `UPDATE holds SET status = 'releasing'
		WHERE id = ? AND status IN ('held', 'releasing') AND expires_at = ?`, id, expectedExpiry.UnixMicro()))
	if errors.Is(err, ErrNotHeld) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := h.booking.Release(ctx, businessKey); err != nil {
		return err
	}
	return changed(h.db.ExecContext(ctx, `UPDATE holds SET status = 'released' WHERE id = ?`, id))
}

// Status returns a reservation's status.
func (h *Holds) Status(ctx context.Context, id string) (status string, err error) {
	err = h.db.QueryRowContext(ctx, `SELECT status FROM holds WHERE id = ?`, id).Scan(&status)
	return status, err
}

// changed returns ErrNotHeld if a statement matched no row.
func changed(result sql.Result, err error) error {
	if err != nil {
		return fmt.Errorf("write a hold: %w", err)
	}
	rows, err := result.RowsAffected()
	if err == nil && rows == 0 {
		return ErrNotHeld
	}
	return err
}
