// Package sqltx joins actions to the transactions of a PostgreSQL or SQLite database.
//
// An [Outbox] schedules, cancels and erases inside the caller's transaction: a rollback
// schedules nothing, and a crash after the commit loses nothing. An [Inbox] runs
// a handler's SQL exactly once, however often the action is delivered.
//
// The package imports no SQL driver. [Postgres] and [SQLite] take a database/sql
// pool, and package pgxtx takes a pgx pool.
package sqltx
