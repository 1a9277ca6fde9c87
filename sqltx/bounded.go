package sqltx

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/unless/unless/sqltx/internal/driver"
)

// boundedConn gives each statement a deadline, so that a database that hangs gives an error for health to show.
type boundedConn struct {
	conn    driver.Conn
	timeout time.Duration
}

// databaseError is an error of the database, as opposed to one of the broker.
type databaseError struct{ error }

func (e databaseError) Unwrap() error { return e.error }

func (b boundedConn) Exec(ctx context.Context, statement string, args ...any) (changed int64, err error) {
	err = b.bound(ctx, func(ctx context.Context) error {
		changed, err = b.conn.Exec(ctx, statement, args...)
		return err
	})
	return changed, err
}

func (b boundedConn) Query(ctx context.Context, each func(driver.Scan) error, statement string, args ...any) error {
	return b.bound(ctx, func(ctx context.Context) error { return b.conn.Query(ctx, each, statement, args...) })
}

func (b boundedConn) bound(ctx context.Context, run func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	err := run(bounded)
	if err == nil {
		return nil
	}
	if bounded.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("the database gave no answer, or no free connection, within %s: %w", b.timeout, err)
	}
	return databaseError{err}
}

// isClosedPool reports whether the program has closed the pool, which never opens again. It goes by
// the text, as database/sql does not export its error, and this package does not import pgx.
func isClosedPool(err error) bool {
	failure, ok := errors.AsType[databaseError](err)
	if !ok {
		return false
	}
	text := failure.Error()
	return strings.HasSuffix(text, "sql: database is closed") || strings.HasSuffix(text, "closed pool")
}
