package index

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/rules"
)

// Endings counts the attempts that ended in one minute.
type Endings struct{ Completed, Failed int }

func countEndings(tx *sql.Tx, records []eventstore.Record, now time.Time) error {
	type cell struct {
		kind   string
		minute int64
	}
	counts := make(map[cell]Endings)
	for _, record := range records {
		for _, event := range record.Events {
			c := cell{record.Kind, minuteOf(event.At)}
			switch sum := counts[c]; {
			case c.minute < oldestMinute(now):
			case rules.Succeeded(event):
				counts[c] = Endings{sum.Completed + 1, sum.Failed}
			case rules.Failed(event):
				counts[c] = Endings{sum.Completed, sum.Failed + 1}
			}
		}
	}
	for c, sum := range counts {
		const add = `INSERT INTO endings VALUES (?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET completed = completed + excluded.completed, failed = failed + excluded.failed`
		if _, err := tx.Exec(add, c.kind, c.minute, sum.Completed, sum.Failed); err != nil {
			return err
		}
	}
	return nil
}

// Endings sums up the wanted kinds' attempts for each of a number of minutes, from the one that has the time from.
// It knows only the last hour.
func (x *Index) Endings(ctx context.Context, from time.Time, minutes int, wanted func(kind string) bool) ([]Endings, error) {
	const query = `SELECT kind, minute - ?1, completed, failed FROM endings WHERE minute >= ?1 AND minute < ?1 + ?2`
	sums := make([]Endings, minutes)
	err := x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, []any{minuteOf(from), minutes}, func(rows *sql.Rows) (bool, error) {
			var kind string
			var i, completed, failed int
			err := rows.Scan(&kind, &i, &completed, &failed)
			if err == nil && wanted(kind) {
				sums[i].Completed += completed
				sums[i].Failed += failed
			}
			return true, err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("unless: read the index: %w", err)
	}
	return sums, nil
}
