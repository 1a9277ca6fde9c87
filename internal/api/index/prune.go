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
)

// horizon is the time before which what settled is forgotten.
func (x *Index) horizon() time.Time { return (*eventlog.Store)(x.store).Horizon() }

// prune goes by the clock, as the log removes an expired key without leaving a record.
func (x *Index) prune(ctx context.Context) error {
	for dropped := int64(chunk); dropped == chunk; {
		err := x.write(ctx, func(tx *sql.Tx) error {
			result, err := tx.Exec(dropExpired, x.horizon().UnixNano(), chunk)
			if err == nil {
				dropped, err = result.RowsAffected()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM starts WHERE minute < ?`, oldestMinute(x.now()))
		return err
	})
}

// suspect is an unsettled action that has not changed for so long that it may
// have settled, and expired, in a stretch of the log that the index missed.
type suspect struct {
	place     int64
	kind, key string
	id        string
}

// audit asks the log about every suspect, if a stretch was missed.
func (x *Index) audit(ctx context.Context) error {
	var doubts int
	readDoubts := func(tx *sql.Tx) error { return tx.QueryRow(`SELECT doubts FROM progress`).Scan(&doubts) }
	if err := x.read(ctx, readDoubts); err != nil || doubts == 0 {
		return err
	}
	// One audit at the end of a long catching up does for all of it.
	if err := x.Sync(ctx); err != nil {
		return err
	}
	if err := x.read(ctx, readDoubts); err != nil {
		return err
	}
	for after := int64(-1); ; {
		suspects, err := x.suspects(ctx, after)
		if err != nil {
			return err
		}
		if len(suspects) == 0 {
			break
		}
		if err := x.dropGone(ctx, suspects); err != nil {
			return err
		}
		after = suspects[len(suspects)-1].place
	}
	// The missed stretch may have held an erase, whose settled actions are expired by now.
	if err := x.prune(ctx); err != nil {
		return err
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE progress SET doubts = doubts - ?, must_rewrite = TRUE`, doubts)
		return err
	})
}

func (x *Index) suspects(ctx context.Context, after int64) (suspects []suspect, err error) {
	const query = `SELECT place, kind, key, id FROM actions WHERE place > ? AND settled = 0 AND changed < ? ORDER BY place LIMIT ?`
	err = x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, []any{after, x.horizon().UnixNano(), chunk}, func(rows *sql.Rows) (bool, error) {
			var s suspect
			err := rows.Scan(&s.place, &s.kind, &s.key, &s.id)
			suspects = append(suspects, s)
			return true, err
		})
	})
	return suspects, err
}

func (x *Index) dropGone(ctx context.Context, suspects []suspect) error {
	// No action has the place 0, which stands for those that stay.
	gone := make([]int64, len(suspects))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for i, s := range suspects {
		group.Go(func() error {
			last, err := x.store.Last(reading, s.kind, s.key)
			if (*eventlog.Store)(x.store).ReportUnreadable(reading, err) {
				return nil // Nothing shows that the action is gone.
			}
			if placeOf(last, s.id) != s.place {
				gone[i] = s.place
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
