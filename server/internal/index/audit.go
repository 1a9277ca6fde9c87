package index

import (
	"context"
	"database/sql"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
)

// The retention may cut a stretch of the log before the index has read it. If something ended in that
// stretch and has expired since, no record is left to say so, and its row would stay for ever. So after
// such a miss, each row that has not changed for a whole retention is held against its key's last record.

const auditReaders = 16

// candidate is a row that the audit asks the log about. It has 0 or "" for a column that its table lacks.
type candidate struct {
	place, changed int64
	kind, key, id  string
}

// arguments gives a statement the candidate's columns by name.
func (c candidate) arguments() []any {
	return []any{
		sql.Named("place", c.place), sql.Named("changed", c.changed),
		sql.Named("kind", c.kind), sql.Named("key", c.key), sql.Named("id", c.id),
	}
}

// auditedTable has all that differs between the audits of two tables.
type auditedTable struct {
	// selectAfter lists the candidates that follow a given one, in the order of the primary key.
	selectAfter string
	// drop deletes a candidate, but not a row that has replaced it meanwhile.
	drop string
	// stays reports whether a key's last record still has what the row stands for.
	stays func(last eventstore.Record, c candidate) bool
}

var auditedActions = auditedTable{
	selectAfter: `SELECT place, changed, kind, key, id FROM actions
		WHERE place > :place AND settled = 0 AND changed < :horizon ORDER BY place LIMIT :limit`,
	drop:  `DELETE FROM actions WHERE place = :place`,
	stays: func(last eventstore.Record, c candidate) bool { return placeOf(last, c.id) == c.place },
}

var auditedSeries = auditedTable{
	selectAfter: `SELECT 0, changed, kind, key, id FROM series
		WHERE (key, kind) > (CAST(:key AS BLOB), :kind) AND ended = 0 AND changed < :horizon
		ORDER BY key, kind LIMIT :limit`,
	drop:  `DELETE FROM series WHERE key = CAST(:key AS BLOB) AND kind = :kind AND id = :id`,
	stays: func(last eventstore.Record, c candidate) bool { return last.Series.ID == c.id },
}

var auditedKeys = auditedTable{
	selectAfter: `SELECT 0, changed, kind, key, '' FROM keys
		WHERE (key, kind) > (CAST(:key AS BLOB), :kind) AND latest >= :horizon AND changed < :horizon
		ORDER BY key, kind LIMIT :limit`,
	drop:  `DELETE FROM keys WHERE key = CAST(:key AS BLOB) AND kind = :kind AND changed = :changed`,
	stays: func(last eventstore.Record, _ candidate) bool { return latestRemembered(last) != 0 },
}

// audit drops the rows of all that is gone from the log, if a stretch was missed.
func (x *Index) audit(ctx context.Context) error {
	var misses int
	readMisses := func(tx *sql.Tx) error { return tx.QueryRow(`SELECT doubts FROM progress`).Scan(&misses) }
	if err := x.read(ctx, readMisses); err != nil || misses == 0 {
		return err
	}
	// One audit at the end of a long catching up does for all of it.
	if err := x.Sync(ctx); err != nil {
		return err
	}
	if err := x.read(ctx, readMisses); err != nil {
		return err
	}
	for _, table := range []auditedTable{auditedActions, auditedSeries, auditedKeys} {
		if err := x.auditTable(ctx, table); err != nil {
			return err
		}
	}
	// The missed stretch may have held an erase, whose settled actions are expired by now.
	if err := x.prune(ctx); err != nil {
		return err
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE progress SET doubts = doubts - ?, must_rewrite = TRUE`, misses)
		return err
	})
}

func (x *Index) auditTable(ctx context.Context, table auditedTable) error {
	var after candidate
	for {
		candidates, err := x.candidates(ctx, table, after)
		if err != nil || len(candidates) == 0 {
			return err
		}
		if err := x.dropGone(ctx, table, candidates); err != nil {
			return err
		}
		after = candidates[len(candidates)-1]
	}
}

// candidates returns the next chunk. Every row follows the zero candidate.
func (x *Index) candidates(ctx context.Context, table auditedTable, after candidate) (found []candidate, err error) {
	arguments := append(after.arguments(), sql.Named("horizon", x.horizon().UnixNano()), sql.Named("limit", chunk))
	err = x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, table.selectAfter, arguments, func(rows *sql.Rows) (bool, error) {
			var c candidate
			err := rows.Scan(&c.place, &c.changed, &c.kind, &c.key, &c.id)
			found = append(found, c)
			return true, err
		})
	})
	return found, err
}

func (x *Index) dropGone(ctx context.Context, table auditedTable, candidates []candidate) error {
	gone := make([]bool, len(candidates))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for i, c := range candidates {
		group.Go(func() error {
			last, err := x.store.Last(reading, c.kind, c.key)
			if eventlog.Of(x.store).ReportUnreadable(reading, err) {
				return nil // Nothing shows that it is gone.
			}
			gone[i] = !table.stays(last, c)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		for i, c := range candidates {
			if !gone[i] {
				continue
			}
			if _, err := tx.Exec(table.drop, c.arguments()...); err != nil {
				return err
			}
		}
		return nil
	})
}
