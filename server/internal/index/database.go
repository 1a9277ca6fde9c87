package index

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// format changes with the schema. A file of another format is rebuilt.
	format     = 15
	maxReaders = 4
	// writerCache is 8 MiB of pages. They take over twice that, as the driver rounds each up to a power of two.
	writerCache = "cache_size(-8192)"
)

// An action's place is that of the record that scheduled it. So it is the same
// after a rebuild and on every server, and a cursor stays good.
//
// Every listing index begins with what a filter may fix, so a page is a merge of
// one range for each state. Users' text is a BLOB, which may hold NUL. Times are
// Unix nanoseconds, and 0 for none. Tags are a JSON array, and NULL for none, as a tenant is.
const schema = `
CREATE TABLE actions (
	place INTEGER PRIMARY KEY, kind TEXT NOT NULL, key BLOB NOT NULL, id BLOB NOT NULL, state TEXT NOT NULL,
	issued INTEGER NOT NULL, due INTEGER NOT NULL, next INTEGER NOT NULL, settled INTEGER NOT NULL,
	attempt INTEGER NOT NULL, last_error BLOB, undoable INTEGER NOT NULL, changed INTEGER NOT NULL,
	snoozed INTEGER NOT NULL, snooze_cause BLOB, series_id TEXT NOT NULL, tenant BLOB, tags TEXT,
	error_group TEXT, superseded INTEGER NOT NULL, version INTEGER NOT NULL, rare BLOB
) WITHOUT ROWID;
CREATE INDEX by_due      ON actions (state, due, place, key);
CREATE INDEX by_kind_due ON actions (kind, state, due, place, key);
CREATE INDEX by_key      ON actions (state, key, due, place);
CREATE INDEX by_kind_key ON actions (kind, state, key, due, place);
CREATE INDEX by_settled  ON actions (settled) WHERE settled > 0;
CREATE INDEX by_snoozed  ON actions (kind, snoozed) WHERE snoozed > 0;
CREATE TABLE series (
	key BLOB, kind TEXT, id TEXT NOT NULL, state TEXT NOT NULL, recurrence BLOB NOT NULL,
	issued INTEGER NOT NULL, next INTEGER NOT NULL, ended INTEGER NOT NULL, changed INTEGER NOT NULL, tenant BLOB, tags TEXT,
	redeclared INTEGER NOT NULL, sealed INTEGER NOT NULL, priority INTEGER NOT NULL, PRIMARY KEY (key, kind)
) WITHOUT ROWID;
CREATE INDEX series_by_key      ON series (state, key, kind);
CREATE INDEX series_by_kind_key ON series (kind, state, key);
CREATE INDEX series_by_ended    ON series (ended) WHERE ended > 0;
CREATE TABLE starts (
	kind TEXT, minute INTEGER, bucket INTEGER, count INTEGER NOT NULL, PRIMARY KEY (kind, minute, bucket)
) WITHOUT ROWID;
CREATE INDEX by_kind_retry ON actions (kind, next) WHERE state = 'retrying';
CREATE TABLE progress (checkpoint TEXT NOT NULL, doubts INTEGER NOT NULL, must_rewrite INTEGER NOT NULL);
INSERT INTO progress VALUES ('', 0, FALSE);
` + labelSchema + keySchema

var (
	errUnusable = errors.New("its file is of another format, or could not be made")
	errMissing  = errors.New("its file was deleted or replaced")
)

// database has one connection for writing, so that writers queue and readers never wait.
type database struct {
	writer, readers *sql.DB
	file            os.FileInfo
}

func openDatabase(path string) (_ *database, err error) {
	open := func(pragmas ...string) (*sql.DB, error) {
		query := url.Values{"_pragma": append(pragmas, "busy_timeout(5000)", "temp_store(memory)")}
		name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}
		return sql.Open("sqlite", name.String())
	}
	db := &database{}
	// A power cut may take the last commits, and their checkpoint with them.
	db.writer, err = open("journal_mode(wal)", "synchronous(normal)", "secure_delete(on)", writerCache,
		"wal_autocheckpoint(10000)", "journal_size_limit(67108864)")
	if err != nil {
		return nil, err
	}
	if db.readers, err = open("query_only(on)"); err != nil {
		return nil, errors.Join(err, db.writer.Close())
	}
	db.writer.SetMaxOpenConns(1)
	db.readers.SetMaxOpenConns(maxReaders)
	db.readers.SetMaxIdleConns(maxReaders)
	if err = transact(context.Background(), db.writer, provideSchema); err == nil {
		db.file, err = os.Stat(path)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.close())
	}
	return db, nil
}

func provideSchema(tx *sql.Tx) error {
	var found, tables int
	err := tx.QueryRow(`SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version`).Scan(&found, &tables)
	switch {
	case err != nil || found == format:
		return err
	case tables > 0:
		return errUnusable
	}
	_, err = tx.Exec(fmt.Sprintf("%s PRAGMA user_version = %d", schema, format))
	return err
}

// isAt reports whether the path still names the file that was opened, as far as one can tell.
func (db *database) isAt(path string) bool {
	found, err := os.Stat(path)
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	return os.SameFile(found, db.file)
}

func (db *database) close() error {
	if db == nil {
		return nil
	}
	return errors.Join(db.readers.Close(), db.writer.Close())
}

// removeFiles removes a database that is closed, and the files that SQLite keeps beside it.
func removeFiles(path string) error {
	for _, suffix := range []string{"-wal", "-shm", "-journal", ""} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// transact lets no context end a transaction, as that would go on in the background. Each is short.
func transact(ctx context.Context, pool *sql.DB, do func(*sql.Tx) error) error {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (x *Index) read(ctx context.Context, do func(*sql.Tx) error) error {
	return x.use(func(db *database) error { return transact(ctx, db.readers, do) })
}

func (x *Index) write(ctx context.Context, do func(*sql.Tx) error) error {
	x.writing.Lock()
	defer x.writing.Unlock()
	return x.use(func(db *database) error { return transact(ctx, db.writer, do) })
}

// eachRow calls scan for each row, until it returns false.
func eachRow(tx *sql.Tx, query string, args []any, scan func(*sql.Rows) (more bool, err error)) error {
	rows, err := tx.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if more, err := scan(rows); err != nil || !more {
			return err
		}
	}
	return rows.Err()
}

func isDatabaseError(err error) bool {
	_, ok := errors.AsType[*sqlite.Error](err)
	return ok
}

func isDamage(err error) bool {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		primary := failure.Code() & 0xff
		return primary == sqlite3.SQLITE_CORRUPT || primary == sqlite3.SQLITE_NOTADB
	}
	return errors.Is(err, errUnusable) || errors.Is(err, errMissing)
}

// stateList is for an IN clause, which lets a query step over the state in an index.
func stateList[State ~string](states []State) string {
	quoted := make([]string, len(states))
	for i, state := range states {
		quoted[i] = "'" + string(state) + "'"
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}

func toNanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func fromNanos(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos).UTC()
}
