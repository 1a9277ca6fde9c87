package index

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
)

const (
	saveSeries = `INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	dropSeries = `DELETE FROM series WHERE key = ? AND kind = ?`
)

// mirrorSeries makes each key's row equal to the series of its last record.
func mirrorSeries(tx *sql.Tx, lastRecords []eventstore.Record) error {
	save, err := tx.Prepare(saveSeries)
	if err != nil {
		return err
	}
	defer save.Close()
	drop, err := tx.Prepare(dropSeries)
	if err != nil {
		return err
	}
	defer drop.Close()
	for _, record := range lastRecords {
		if record.Series.ID == "" {
			_, err = drop.Exec([]byte(record.Key), record.Kind)
		} else {
			err = saveSeriesOf(save, record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func saveSeriesOf(save *sql.Stmt, record eventstore.Record) error {
	s := record.Series
	recurrence, err := json.Marshal(s.Recurrence)
	if err != nil {
		return err
	}
	ended := eventlog.RecordOf(record).Timeline.Series.EndedAt
	if s.Sealed {
		ended = time.Time{} // The retention runs from this time, and a sealed series outlasts it.
	}
	_, err = save.Exec([]byte(record.Key), record.Kind, s.ID, string(s.State), recurrence,
		s.IssuedAt.UnixNano(), toNanos(s.NextDueAt), toNanos(ended), record.At.UnixNano(),
		tenantColumn(s.Tenant), tagsColumn(s.Tags), s.Redeclared, s.Sealed)
	return err
}

// auditSeries drops the series that ended, and expired, in a stretch of the log that the index missed.
func (x *Index) auditSeries(ctx context.Context) error {
	for after := (action.Series{}); ; {
		candidates, err := x.seriesCandidates(ctx, after)
		if err != nil || len(candidates) == 0 {
			return err
		}
		if err := x.dropGoneSeries(ctx, candidates); err != nil {
			return err
		}
		after = candidates[len(candidates)-1]
	}
}

func (x *Index) seriesCandidates(ctx context.Context, after action.Series) (candidates []action.Series, err error) {
	const query = `SELECT key, kind, id FROM series
		WHERE (key, kind) > (CAST(? AS BLOB), ?) AND ended = 0 AND changed < ? ORDER BY key, kind LIMIT ?`
	err = x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, []any{after.Key, after.Kind, x.horizon().UnixNano(), chunk}, func(rows *sql.Rows) (bool, error) {
			var s action.Series
			err := rows.Scan(&s.Key, &s.Kind, &s.ID)
			candidates = append(candidates, s)
			return true, err
		})
	})
	return candidates, err
}

func (x *Index) dropGoneSeries(ctx context.Context, candidates []action.Series) error {
	gone := make([]bool, len(candidates))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for i, s := range candidates {
		group.Go(func() error {
			last, err := x.store.Last(reading, s.Kind, s.Key)
			if eventlog.Of(x.store).ReportUnreadable(reading, err) {
				return nil // Nothing shows that the series is gone.
			}
			gone[i] = last.Series.ID != s.ID
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		for i, s := range candidates {
			if !gone[i] {
				continue
			}
			// The id spares a series that was declared on the key meanwhile.
			if _, err := tx.Exec(dropSeries+` AND id = ?`, []byte(s.Key), s.Kind, s.ID); err != nil {
				return err
			}
		}
		return nil
	})
}
