package sqltx

import (
	"context"
	"fmt"
	"strings"

	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

const (
	// format is the version of the tables, and of the outbox's schedules and cancels.
	format = 1
	// eraseFormat is that of a row with an erase. A relay that knows no erase leaves it alone, where it would park one of format 1.
	eraseFormat = 2
)

// table is a table's name and the statements that make it. Keys are bytes, as
// PostgreSQL's text cannot hold NUL. Times are Unix microseconds.
type table struct{ name, create string }

func inboxTable() table {
	return table{"unless_inbox", `
		CREATE TABLE unless_inbox (
			namespace    TEXT NOT NULL,
			business_key {bytes} NOT NULL,
			done_at      BIGINT NOT NULL,
			PRIMARY KEY (namespace, business_key)
		);
		CREATE INDEX unless_inbox_age ON unless_inbox (namespace, done_at)`}
}

func outboxTable() table {
	return table{"unless_outbox", `
		CREATE TABLE unless_outbox (
			seq        {serial},
			namespace  TEXT NOT NULL,
			format     INTEGER NOT NULL,
			kind       TEXT NOT NULL,
			action_key {bytes} NOT NULL,
			command    TEXT NOT NULL,
			payload    {bytes},
			written_at BIGINT NOT NULL,
			retry_at   BIGINT NOT NULL DEFAULT 0,
			attempts   INTEGER NOT NULL DEFAULT 0,
			problem    TEXT NOT NULL DEFAULT '',
			parked     BOOLEAN NOT NULL DEFAULT FALSE
		);
		CREATE INDEX unless_outbox_key ON unless_outbox (kind, action_key, seq)`}
}

// dialect is where the two databases differ.
type dialect struct {
	// types fills in a table's statements. A serial must never be used twice: a
	// slow relay deletes by it, long after another may have.
	types *strings.Replacer
	// lock makes processes that start together take turns. In SQLite, the first write does.
	lock string
	// hasFormats selects a row if the table of formats exists.
	hasFormats string
	// numbers selects the numbers in $1, which is a JSON array.
	numbers string
}

func dialectOf(d driver.Dialect) dialect {
	if d == driver.SQLite {
		return dialect{
			types:      strings.NewReplacer("{bytes}", "BLOB", "{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT"),
			hasFormats: `SELECT 1 FROM sqlite_master WHERE name = 'unless_format'`,
			numbers:    `SELECT value FROM json_each($1)`,
		}
	}
	return dialect{
		types:      strings.NewReplacer("{bytes}", "BYTEA", "{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
		lock:       `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('unless_format'))`,
		hasFormats: `SELECT 1 WHERE to_regclass('unless_format') IS NOT NULL`,
		numbers:    `SELECT json_array_elements_text($1::text::json)::bigint`,
	}
}

// open makes the table if it is new, and refuses one of another format. If the
// table is there it only reads, so the service needs no right to make tables.
func open[Tx any](ctx context.Context, s *scheduler.Scheduler, database Database[Tx], t table) (driver.Driver[Tx], error) {
	db := driver.Unwrap(driver.Handle[Tx](database))
	switch {
	case s == nil:
		return nil, rules.Refuse("scheduler", "is nil")
	case db == nil:
		return nil, rules.Refuse("database", "is nil")
	}
	flavour := dialectOf(db.Dialect())
	var stored int
	err := db.Query(ctx, func(scan driver.Scan) error { return scan(&stored) }, flavour.hasFormats)
	if err == nil && stored != 0 {
		stored, err = t.storedFormat(ctx, db)
	}
	if err == nil && stored == 0 {
		err = db.Transact(ctx, func(tx Tx) (err error) {
			stored, err = t.ensure(ctx, db.In(tx), flavour)
			return err
		})
	}
	if err == nil && stored != format {
		err = fmt.Errorf("it has format %d, and this program knows only format %d; use a newer version", stored, format)
	}
	return db, describe("open the table "+t.name, err)
}

// storedFormat returns 0 for a table that has not been made.
func (t table) storedFormat(ctx context.Context, conn driver.Conn) (stored int, err error) {
	err = conn.Query(ctx, func(scan driver.Scan) error { return scan(&stored) }, `SELECT format FROM unless_format WHERE name = $1`, t.name)
	return stored, err
}

func (t table) ensure(ctx context.Context, tx driver.Conn, flavour dialect) (stored int, err error) {
	const formats = `CREATE TABLE IF NOT EXISTS unless_format (name TEXT PRIMARY KEY, format INTEGER NOT NULL)`
	if err := execAll(ctx, tx, flavour.lock+";"+formats); err != nil {
		return 0, err
	}
	first, err := tx.Exec(ctx, `INSERT INTO unless_format (name, format) VALUES ($1, $2) ON CONFLICT DO NOTHING`, t.name, format)
	switch {
	case err != nil:
		return 0, err
	case first == 0:
		return t.storedFormat(ctx, tx)
	default:
		return format, execAll(ctx, tx, flavour.types.Replace(t.create))
	}
}

// execAll runs the statements one by one, as not every driver takes several.
func execAll(ctx context.Context, conn driver.Conn, statements string) error {
	for statement := range strings.SplitSeq(strings.Trim(statements, ";"), ";") {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
