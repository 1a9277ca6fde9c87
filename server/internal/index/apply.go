package index

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/projections"
)

const batchWait = 20 * time.Millisecond

const saveAction = `
INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET
	id = excluded.id, series_id = excluded.series_id,
	state = excluded.state, issued = excluded.issued, due = excluded.due, next = excluded.next, settled = excluded.settled,
	attempt = excluded.attempt, last_error = excluded.last_error, undoable = excluded.undoable, changed = excluded.changed,
	snoozed = excluded.snoozed, snooze_cause = excluded.snooze_cause, tenant = excluded.tenant, tags = excluded.tags,
	error_group = excluded.error_group, superseded = excluded.superseded, version = excluded.version, rare = excluded.rare
WHERE (id, state, issued, due, next, settled, attempt, last_error, undoable, snoozed, snooze_cause, tenant, tags,
	superseded, version, rare) IS NOT
	(excluded.id, excluded.state, excluded.issued, excluded.due, excluded.next, excluded.settled, excluded.attempt,
	excluded.last_error, excluded.undoable, excluded.snoozed, excluded.snooze_cause, excluded.tenant, excluded.tags,
	excluded.superseded, excluded.version, excluded.rare)`

func dropForgotten() string {
	return `DELETE FROM actions WHERE place IN (
		SELECT place FROM actions INDEXED BY by_kind_key WHERE kind = ? AND state IN ` + stateList(action.States()) + ` AND key = ?
		AND place NOT IN (SELECT value FROM json_each(?)))`
}

func (x *Index) apply(ctx context.Context, batch projections.Batch) error {
	// Several records at once mean a steady flow. Letting the next batch fill then halves the index's share of the cores.
	if n := len(batch.Records); n > 1 && n < batchSize/2 {
		defer func() { _ = retry.Pause(ctx, batchWait) }()
	}
	return x.write(ctx, func(tx *sql.Tx) error {
		if err := countStarts(tx, batch.Records, x.now()); err != nil {
			return err
		}
		last := lastOfEachKey(batch.Records)
		if err := mirror(tx, last); err != nil {
			return err
		}
		if err := mirrorSeries(tx, last); err != nil {
			return err
		}
		if err := mirrorKeys(tx, last); err != nil {
			return err
		}
		// The need for a rewrite is committed with the erase, so that it outlasts a crash.
		_, err := tx.Exec(`UPDATE progress SET checkpoint = ?, doubts = doubts + ?, must_rewrite = must_rewrite OR ?`,
			string(batch.Checkpoint), batch.Missed, slices.ContainsFunc(batch.Records, erases))
		return err
	})
}

func erases(record eventstore.Record) bool {
	return slices.ContainsFunc(record.Events, func(e action.Event) bool { return e.Type == action.TimelineErased })
}

func lastOfEachKey(records []eventstore.Record) []eventstore.Record {
	last := make([]eventstore.Record, 0, len(records))
	seen := make(map[[2]string]bool, len(records))
	for _, record := range slices.Backward(records) {
		if name := [2]string{record.Kind, record.Key}; !seen[name] {
			seen[name], last = true, append(last, record)
		}
	}
	return last
}

// mirror makes each key's rows equal to its last record. It goes by states, not
// events, so what a key forgets or erases leaves the index with it.
func mirror(tx *sql.Tx, lastRecords []eventstore.Record) error {
	save, err := tx.Prepare(saveAction)
	if err != nil {
		return err
	}
	defer save.Close()
	drop, err := tx.Prepare(dropForgotten())
	if err != nil {
		return err
	}
	defer drop.Close()

	for _, record := range lastRecords {
		places := []int64{}
		stored := storedActions(record)
		timeline := eventlog.RecordOf(record).Timeline
		for i, a := range record.Actions {
			place := placeOf(record, a.ID)
			places = append(places, place)
			listed := Listed{Action: stored[i], Superseded: timeline.Superseded(a.ID), Standing: timeline.Standing(a.ID)}
			if _, err := save.Exec(rowOf(place, listed, errorGroupOf(a), record.At)...); err != nil {
				return err
			}
		}
		if _, err := drop.Exec(record.Kind, []byte(record.Key), jsonList(places)); err != nil {
			return err
		}
	}
	return nil
}

func rowOf(place int64, a Listed, errorGroup any, changed time.Time) []any {
	return []any{
		place, a.Kind, []byte(a.Key), []byte(a.ID), string(a.State), a.IssuedAt.UnixNano(), a.DueAt.UnixNano(),
		toNanos(a.NextAt), toNanos(a.SettledAt), a.Attempt, []byte(a.LastError), a.Undoable, changed.UnixNano(),
		toNanos(a.SnoozedSince), []byte(a.SnoozeCause), a.SeriesID, tenantColumn(a.Tenant), tagsColumn(a.Tags),
		errorGroup, a.Superseded, a.Version, rareColumn(a),
	}
}

// jsonList hands a list to SQLite as one parameter, for json_each.
func jsonList(places []int64) string {
	list, _ := json.Marshal(places)
	return string(list)
}
