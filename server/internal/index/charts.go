package index

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
)

const (
	latenessWindow = time.Hour
	// A count of more than freshUpTo actions is kept for this long per action: a million for 10 seconds.
	freshUpTo     = 10_000
	keptPerAction = 10 * time.Microsecond

	countDue     = `SELECT count(*) FROM actions INDEXED BY by_kind_due WHERE kind = ? AND state = 'waiting' AND due > ? AND due <= ?`
	countRetries = `SELECT count(*) FROM actions INDEXED BY by_kind_retry WHERE kind = ? AND state = 'retrying' AND next > ? AND next <= ?`
)

// Histogram has one count for each bound, which is included, and one for all beyond.
type Histogram struct {
	Bounds []time.Duration
	Counts []int
}

func newHistogram(bounds ...time.Duration) Histogram {
	return Histogram{Bounds: bounds, Counts: make([]int, len(bounds)+1)}
}

func newLateness() Histogram {
	return newHistogram(10*time.Millisecond, 100*time.Millisecond, time.Second, 10*time.Second, time.Minute, 10*time.Minute)
}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

func oldestMinute(now time.Time) int64 { return minuteOf(now.Add(-latenessWindow)) }

// countStarts must see the rows as they were before the records. The attempt's
// number does not tell a first start: it is also 1 after a snooze or a retry.
func countStarts(tx *sql.Tx, records []eventstore.Record, now time.Time) error {
	startedBefore, err := tx.Prepare(`SELECT count(*) FROM actions WHERE place = ? AND attempt > 0`)
	if err != nil {
		return err
	}
	defer startedBefore.Close()
	type cell struct {
		kind   string
		minute int64
		bucket int
	}
	bounds, counts, seen := newLateness().Bounds, make(map[cell]int), make(map[int64]bool)
	for _, record := range records {
		for _, event := range record.Events {
			started, ok := record.Action(event.ActionID)
			place := placeOf(record, event.ActionID)
			if !ok || event.Type != action.TaskStarted || seen[place] {
				continue
			}
			seen[place] = true
			if minuteOf(event.At) < oldestMinute(now) {
				continue
			}
			var again bool
			if err := startedBefore.QueryRow(place).Scan(&again); err != nil {
				return err
			}
			if !again {
				bucket, _ := slices.BinarySearch(bounds, event.At.Sub(started.DueAt))
				counts[cell{started.Kind, minuteOf(event.At), bucket}]++
			}
		}
	}
	for c, count := range counts {
		const add = `INSERT INTO starts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count`
		if _, err := tx.Exec(add, c.kind, c.minute, c.bucket, count); err != nil {
			return err
		}
	}
	return nil
}

// Lateness counts a kind's first starts of the last hour, by how long after the fire time they came.
func (x *Index) Lateness(ctx context.Context, kind string) (Histogram, error) {
	const query = `SELECT bucket, sum(count) FROM starts WHERE kind = ? AND minute >= ? AND bucket BETWEEN 0 AND ? GROUP BY bucket`
	lateness := newLateness()
	err := x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, []any{kind, oldestMinute(x.now()), len(lateness.Bounds)}, func(rows *sql.Rows) (bool, error) {
			var bucket, count int
			err := rows.Scan(&bucket, &count)
			lateness.Counts[bucket] = count
			return true, err
		})
	})
	if err != nil {
		return Histogram{}, fmt.Errorf("unless: read the index: %w", err)
	}
	return lateness, nil
}

// dueCache keeps large counts for a while, as they cost an index entry for each action.
type dueCache struct {
	mu    sync.Mutex
	kinds map[string]keptCounts
}

type keptCounts struct {
	Histogram
	until time.Time
}

// DueNext counts a kind's waiting actions that have not fired, and its retries that are not yet due, by the time left.
func (x *Index) DueNext(ctx context.Context, kind string) (Histogram, error) {
	cache := &x.dueNext
	cache.mu.Lock()
	defer cache.mu.Unlock()
	maps.DeleteFunc(cache.kinds, func(_ string, kept keptCounts) bool { return time.Now().After(kept.until) })
	if kept, ok := cache.kinds[kind]; ok {
		return kept.Histogram, nil
	}

	due := newHistogram(time.Minute, 10*time.Minute, time.Hour, 6*time.Hour, 24*time.Hour, 7*24*time.Hour)
	now, total := x.now(), 0
	err := x.read(ctx, func(tx *sql.Tx) error {
		count, err := tx.Prepare(`SELECT (` + countDue + `) + (` + countRetries + `)`)
		if err != nil {
			return err
		}
		defer count.Close()
		from := now.UnixNano()
		for i := range due.Counts {
			to := int64(math.MaxInt64)
			if i < len(due.Bounds) {
				to = now.Add(due.Bounds[i]).UnixNano()
			}
			if err := count.QueryRow(kind, from, to, kind, from, to).Scan(&due.Counts[i]); err != nil {
				return err
			}
			from, total = to, total+due.Counts[i]
		}
		return nil
	})
	if err != nil {
		return Histogram{}, fmt.Errorf("unless: read the index: %w", err)
	}
	if total > freshUpTo {
		cache.kinds[kind] = keptCounts{Histogram: due, until: time.Now().Add(time.Duration(total) * keptPerAction)}
	}
	return due, nil
}
