package relay

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

const undefinedTable = "42P01"

// Reservation gives a server on fake time a namespace's rows for itself. Two such servers, as those of tests that
// run side by side, would each relay and delete the other's.
type Reservation struct {
	db        *sql.DB
	namespace string
	// holder has the lock for as long as it is connected.
	holder *sql.Conn
}

// Reserve fails if the database is away, or if another server on fake time has the namespace.
func Reserve(ctx context.Context, latest func() *Address, namespace string) (_ *Reservation, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r := &Reservation{db: openPool(latest), namespace: namespace}
	if r.holder, err = r.db.Conn(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("connect to the outbox's database: %w", err), r.db.Close())
	}
	const lock = `SELECT pg_try_advisory_lock(hashtext('unless fake time ' || coalesce(current_schema(), '')),
		hashtext($1))`
	var locked bool
	if err := r.holder.QueryRowContext(ctx, lock, namespace).Scan(&locked); err != nil {
		return nil, errors.Join(fmt.Errorf("reserve the outbox: %w", err), r.Close())
	}
	if !locked {
		err := fmt.Errorf("another server on fake time uses the namespace %q of this outbox; "+
			"give each its own database or namespace", namespace)
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// Clear deletes the namespace's rows in the outbox and the inbox.
func (r *Reservation) Clear(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, table := range []string{"unless_outbox", "unless_inbox"} {
		_, err := r.db.ExecContext(ctx, "DELETE FROM "+table+" WHERE namespace = $1", r.namespace)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == undefinedTable {
			continue
		}
		if err != nil {
			return fmt.Errorf("empty the table %s: %w", table, err)
		}
	}
	return nil
}

// Close ends the reservation.
func (r *Reservation) Close() error { return errors.Join(r.holder.Close(), r.db.Close()) }
