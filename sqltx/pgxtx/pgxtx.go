// Package pgxtx lets the inbox and the outbox of [sqltx] work in native pgx
// transactions. It stands apart so that only its users link pgx.
package pgxtx

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/unless/unless/sqltx"
	"github.com/unless/unless/sqltx/internal/driver"
)

// Postgres is the PostgreSQL database behind a pgx pool. The pool stays the caller's to close.
func Postgres(pool *pgxpool.Pool) sqltx.Database[pgx.Tx] {
	if pool == nil {
		return sqltx.Database[pgx.Tx]{}
	}
	return sqltx.Database[pgx.Tx](driver.Wrap[pgx.Tx](native{conn{pool}, pool}))
}

type native struct {
	conn
	pool *pgxpool.Pool
}

func (native) Dialect() driver.Dialect { return driver.Postgres }

func (native) In(tx pgx.Tx) driver.Conn {
	if tx == nil {
		return nil
	}
	return conn{tx}
}

func (n native) Transact(ctx context.Context, work func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, n.pool, work)
}

// querier is a pool or a transaction.
type querier interface {
	Exec(ctx context.Context, statement string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, statement string, args ...any) (pgx.Rows, error)
}

type conn struct{ on querier }

func (c conn) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	tag, err := c.on.Exec(ctx, statement, args...)
	return tag.RowsAffected(), err
}

func (c conn) Query(ctx context.Context, each func(driver.Scan) error, statement string, args ...any) error {
	rows, err := c.on.Query(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows.Scan); err != nil {
			return err
		}
	}
	return rows.Err()
}
