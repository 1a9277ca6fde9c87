package index

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
)

// A key that remembers a cancel, a pause or a skip has a row here, as it may have no action or series by which to find it.
// The row expires when the latest of those does.
const keySchema = `
CREATE TABLE keys (key BLOB, kind TEXT, latest INTEGER NOT NULL, changed INTEGER NOT NULL, PRIMARY KEY (key, kind)) WITHOUT ROWID;
CREATE INDEX keys_by_latest ON keys (latest);
`

const (
	maxKindsOfKey = 1000

	dropKey         = `DELETE FROM keys WHERE key = ? AND kind = ?`
	dropExpiredKeys = `DELETE FROM keys WHERE (key, kind) IN (SELECT key, kind FROM keys INDEXED BY keys_by_latest WHERE latest < ? LIMIT ?)`
)

func mirrorKeys(tx *sql.Tx, lastRecords []eventstore.Record) error {
	save, err := tx.Prepare(`INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer save.Close()
	drop, err := tx.Prepare(dropKey)
	if err != nil {
		return err
	}
	defer drop.Close()
	for _, record := range lastRecords {
		if latest := latestRemembered(record); latest == 0 {
			_, err = drop.Exec([]byte(record.Key), record.Kind)
		} else {
			_, err = save.Exec([]byte(record.Key), record.Kind, latest, record.At.UnixNano())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// latestRemembered returns 0 for none. It leaves out a seal that has outlived an erase, as an erased key must leave the index.
func latestRemembered(record eventstore.Record) (latest int64) {
	if erases(record) {
		return 0
	}
	timeline := eventlog.RecordOf(record).Timeline
	for _, cancel := range timeline.Cancels {
		if !cancel.Seal || cancel.ArrivedAt.After(timeline.ErasedAt) {
			latest = max(latest, cancel.ArrivedAt.UnixNano())
		}
	}
	for _, pause := range timeline.Pauses {
		latest = max(latest, pause.IssuedAt.UnixNano())
	}
	for _, skip := range timeline.Skips {
		latest = max(latest, clamp(&skip, 0))
	}
	return latest
}

// KindsOf returns, in order, the kinds that have anything on record under exactly this key. An empty kind stands for all.
func (x *Index) KindsOf(ctx context.Context, key, kind string, within Within) (kinds []string, err error) {
	if err := input.ValidateKey(key); err != nil {
		return nil, err
	}
	if kind != "" {
		if err := input.ValidateName("kind", kind); err != nil {
			return nil, err
		}
	}
	query := `SELECT kind FROM (
		SELECT kind FROM actions INDEXED BY by_key WHERE state IN ` + stateList(action.States()) + ` AND key = :key AND (settled = 0 OR settled >= :horizon)
		UNION SELECT kind FROM series WHERE key = :key AND (ended = 0 OR ended >= :horizon)
		UNION SELECT kind FROM keys WHERE key = :key AND latest >= :horizon
	) WHERE ` + within.condition() + `:kind IN ('', kind) ORDER BY kind LIMIT :limit`
	arguments := []any{
		sql.Named("key", []byte(key)), sql.Named("kind", kind), within.argument(),
		sql.Named("horizon", x.horizon().UnixNano()), sql.Named("limit", maxKindsOfKey),
	}
	err = x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, arguments, func(rows *sql.Rows) (bool, error) {
			kinds = append(kinds, "")
			return true, rows.Scan(&kinds[len(kinds)-1])
		})
	})
	if err != nil {
		return nil, fmt.Errorf("unless: read the index: %w", err)
	}
	return kinds, nil
}
