package sqltx

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

// open makes the table if it is new, and refuses one that does not match. If the
// table is there it only reads, so the service needs no right to make tables.
func open[Tx any](ctx context.Context, s *scheduler.Scheduler, database Database[Tx], t table) (driver.Driver[Tx], error) {
	db := driver.Unwrap(driver.Handle[Tx](database))
	switch {
	case s == nil:
		return nil, input.Refuse("scheduler", "is nil")
	case db == nil:
		return nil, input.Refuse("database", "is nil")
	}
	flavour := dialectOf(db.Dialect())
	found, err := t.inspect(ctx, db, flavour)
	if err == nil && !found {
		if err = db.Transact(ctx, func(tx Tx) error { return t.create(ctx, db.In(tx), flavour) }); err != nil {
			err = fmt.Errorf("it was not found, and could not be made: %w", err)
		}
	}
	return db, describe("open the table "+t.name, err)
}

// inspect reports whether the table is there, with an error if it cannot be used.
func (t table) inspect(ctx context.Context, conn driver.Conn, flavour dialect) (found bool, err error) {
	if err := t.checkFormat(ctx, conn, flavour); err != nil {
		return false, err
	}
	columns, err := readColumns(ctx, conn, flavour, t.name)
	if err != nil || len(columns) == 0 {
		return false, err
	}
	if err := t.checkColumns(columns, flavour); err != nil {
		return true, err
	}
	return true, t.checkKeys(ctx, conn, flavour)
}

// checkFormat lets a table with no stored format pass, since a migration tool or a dump of the schema stores none.
func (t table) checkFormat(ctx context.Context, conn driver.Conn, flavour dialect) error {
	if formats, err := readColumns(ctx, conn, flavour, "unless_format"); err != nil || len(formats) == 0 {
		return err
	}
	stored := tableFormat
	err := conn.Query(ctx, func(scan driver.Scan) error { return scan(&stored) }, `SELECT format FROM unless_format WHERE name = $1`, t.name)
	if err == nil && stored != tableFormat {
		return fmt.Errorf("it has format %d, and this program knows only format %d; use a newer version", stored, tableFormat)
	}
	return err
}

func (t table) create(ctx context.Context, tx driver.Conn, flavour dialect) error {
	const formats = `CREATE TABLE IF NOT EXISTS unless_format (name TEXT PRIMARY KEY, format INTEGER NOT NULL)`
	if err := execAll(ctx, tx, flavour.lock+";"+formats); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `INSERT INTO unless_format (name, format) VALUES ($1, $2) ON CONFLICT DO NOTHING`, t.name, tableFormat); err != nil {
		return err
	}
	// Another process may have made it while this one waited for its turn.
	if found, err := t.inspect(ctx, tx, flavour); err != nil || found {
		return err
	}
	return execAll(ctx, tx, t.statements(flavour))
}

// execAll runs the statements one by one, as not every driver takes several.
func execAll(ctx context.Context, conn driver.Conn, statements string) error {
	for statement := range strings.SplitSeq(strings.Trim(statements, ";\n"), ";") {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// loggerFor returns the given logger, or else the scheduler's. Either names the namespace.
func loggerFor(s *scheduler.Scheduler, given *slog.Logger) *slog.Logger {
	if given == nil {
		return eventlog.Of(s.Store()).Namespace().Logger
	}
	return given.With("namespace", s.Namespace())
}
