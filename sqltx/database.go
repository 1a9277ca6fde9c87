package sqltx

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/unless/unless/sqltx/internal/driver"
)

// Database is a pool of connections whose transactions have the type Tx. It comes
// from [Postgres], [SQLite] or package pgxtx. The pool stays the caller's to close.
type Database[Tx any] driver.Handle[Tx]

// Postgres is the PostgreSQL database behind a database/sql pool.
func Postgres(db *sql.DB) Database[*sql.Tx] { return newStandard(db, driver.Postgres) }

// SQLite is the SQLite database behind a database/sql pool. Open it with a busy
// timeout and immediate transactions, so that writers wait for each other.
func SQLite(db *sql.DB) Database[*sql.Tx] { return newStandard(db, driver.SQLite) }

func newStandard(db *sql.DB, dialect driver.Dialect) Database[*sql.Tx] {
	if db == nil {
		return Database[*sql.Tx]{}
	}
	return Database[*sql.Tx](driver.Wrap[*sql.Tx](standard{standardConn{db}, db, dialect}))
}

// standard is the driver for database/sql.
type standard struct {
	standardConn
	db      *sql.DB
	dialect driver.Dialect
}

func (s standard) Dialect() driver.Dialect { return s.dialect }

func (standard) In(tx *sql.Tx) driver.Conn {
	if tx == nil {
		return nil
	}
	return standardConn{tx}
}

func (s standard) Transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// querier is a pool or a transaction.
type querier interface {
	ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, statement string, args ...any) (*sql.Rows, error)
}

type standardConn struct{ on querier }

func (c standardConn) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	result, err := c.on.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c standardConn) Query(ctx context.Context, each func(driver.Scan) error, statement string, args ...any) error {
	rows, err := c.on.QueryContext(ctx, statement, args...)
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

func describe(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqltx: %s: %w", doing, err)
}
