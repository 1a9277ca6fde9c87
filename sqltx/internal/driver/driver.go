// Package driver is the little that the inbox and the outbox need of a database
// library, so that they import none.
package driver

import "context"

// Dialect is a flavour of SQL.
type Dialect int

// The dialects.
const (
	Postgres Dialect = iota + 1
	SQLite
)

// Scan copies the columns of one row.
type Scan func(into ...any) error

// Conn runs statements, on a pool or in a transaction. Parameters are $1, $2 and
// so on, and first appear in that order, as some SQLite drivers go by position.
type Conn interface {
	Exec(ctx context.Context, statement string, args ...any) (changed int64, err error)
	Query(ctx context.Context, each func(Scan) error, statement string, args ...any) error
}

// Driver is a pool whose transactions have the type Tx.
type Driver[Tx any] interface {
	Conn
	Dialect() Dialect
	// In returns the transaction as a Conn, or nil if it is nil.
	In(tx Tx) Conn
	// Transact commits if work returns nil. After an error or a panic it rolls back.
	Transact(ctx context.Context, work func(Tx) error) error
}

// Handle hides a driver from the users of the packages that pass it on.
type Handle[Tx any] struct{ driver Driver[Tx] }

// Wrap returns a handle on the driver.
func Wrap[Tx any](driver Driver[Tx]) Handle[Tx] { return Handle[Tx]{driver} }

// Unwrap returns a handle's driver, which is nil for the zero handle.
func Unwrap[Tx any](handle Handle[Tx]) Driver[Tx] { return handle.driver }
