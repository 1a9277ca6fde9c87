package index

import (
	"context"
	"database/sql"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/eventlog"
)

const (
	pruneEvery = time.Second
	// chunk bounds the rows of one transaction, so that the log's own writes get their turn.
	chunk        = 1000
	auditReaders = 16

	dropExpired = `DELETE FROM actions WHERE place IN (
		SELECT place FROM actions INDEXED BY by_settled WHERE settled > 0 AND settled < ? LIMIT ?)`
	dropExpiredSeries = `DELETE FROM series WHERE (key, kind) IN (
		SELECT key, kind FROM series INDEXED BY series_by_ended WHERE ended > 0 AND ended < ? LIMIT ?)`
)

// horizon is the time before which what settled is forgotten.
func (x *Index) horizon() time.Time { return eventlog.Of(x.store).Horizon() }

// prune goes by the clock, as the log removes an expired key without leaving a record.
func (x *Index) prune(ctx context.Context) error {
	for _, drop := range []string{dropExpired, dropExpiredSeries, dropExpiredKeys} {
		if err := x.dropInChunks(ctx, drop); err != nil {
			return err
		}
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM starts WHERE minute < ?1; DELETE FROM endings WHERE minute < ?1`, oldestMinute(x.now()))
		return err
	})
}

func (x *Index) dropInChunks(ctx context.Context, drop string) error {
	for dropped := int64(chunk); dropped == chunk; {
		err := x.write(ctx, func(tx *sql.Tx) error {
			result, err := tx.Exec(drop, x.horizon().UnixNano(), chunk)
			if err == nil {
				dropped, err = result.RowsAffected()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// candidate is an unsettled action that has not changed for so long that it may
// have settled, and expired, in a stretch of the log that the index missed.
type candidate struct {
	place     int64
	kind, key string
	id        string
}

// audit asks the log about every candidate, if a stretch was missed.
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
	for after := int64(-1); ; {
		candidates, err := x.candidates(ctx, after)
		if err != nil {
			return err
		}
		if len(candidates) == 0 {
			break
		}
		if err := x.dropGone(ctx, candidates); err != nil {
			return err
		}
		after = candidates[len(candidates)-1].place
	}
	if err := x.auditSeries(ctx); err != nil {
		return err
	}
	if err := x.auditKeys(ctx); err != nil {
		return err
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

func (x *Index) candidates(ctx context.Context, after int64) (candidates []candidate, err error) {
	const query = `SELECT place, kind, key, id FROM actions WHERE place > ? AND settled = 0 AND changed < ? ORDER BY place LIMIT ?`
	err = x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, []any{after, x.horizon().UnixNano(), chunk}, func(rows *sql.Rows) (bool, error) {
			var c candidate
			err := rows.Scan(&c.place, &c.kind, &c.key, &c.id)
			candidates = append(candidates, c)
			return true, err
		})
	})
	return candidates, err
}

func (x *Index) dropGone(ctx context.Context, candidates []candidate) error {
	// No action has the place 0, which stands for those that stay.
	gone := make([]int64, len(candidates))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for i, c := range candidates {
		group.Go(func() error {
			last, err := x.store.Last(reading, c.kind, c.key)
			if eventlog.Of(x.store).ReportUnreadable(reading, err) {
				return nil // Nothing shows that the action is gone.
			}
			if placeOf(last, c.id) != c.place {
				gone[i] = c.place
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM actions WHERE place IN (SELECT value FROM json_each(?))`, jsonList(gone))
		return err
	})
}
