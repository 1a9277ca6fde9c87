package index

import (
	"context"
	"database/sql"
	"time"

	"github.com/unless/unless/internal/eventlog"
)

const (
	pruneEvery = time.Second
	// chunk bounds the rows of one transaction, so that the log's own writes get their turn.
	chunk = 1000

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
		_, err := tx.Exec(`DELETE FROM starts WHERE minute < ?`, oldestMinute(x.now()))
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
