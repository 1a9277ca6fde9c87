package index

import (
	"context"
	"database/sql"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/projections"
)

// markSuperseded sets a mark that is never taken off, so that it outlasts the key's memory of the later action.
// While the index may have missed records, it has to assume that a later action which is forgotten has run.
func markSuperseded(tx *sql.Tx, batch projections.Batch) error {
	var missed bool
	if err := tx.QueryRow(`SELECT doubts + ? > 0 FROM progress`, batch.Missed).Scan(&missed); err != nil {
		return err
	}
	var places []int64
	for _, record := range batch.Records {
		timeline := eventlog.RecordOf(record).Timeline
		for _, a := range record.Actions {
			if rules.CanBeSuperseded(a.State) && (timeline.Superseded(a.ID) || missed && timeline.MayBeSuperseded(a.ID)) {
				places = append(places, placeOf(record, a.ID))
			}
		}
	}
	if len(places) == 0 {
		return nil
	}
	_, err := tx.Exec(`UPDATE actions SET superseded = TRUE WHERE place IN (SELECT value FROM json_each(?)) AND NOT superseded`, jsonList(places))
	return err
}

// Superseded answers for an action of a key's last record. It does not wait for the index or fail with it:
// where the index cannot tell, a later action that the key has forgotten counts as having run.
func (x *Index) Superseded(ctx context.Context, last eventstore.Record, id string) bool {
	timeline := eventlog.RecordOf(last).Timeline
	if a, _ := last.Action(id); !rules.CanBeSuperseded(a.State) {
		return false
	}
	if timeline.Superseded(id) {
		return true
	}
	var marked bool
	err := x.read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRow(`SELECT superseded FROM actions WHERE place = ?`, placeOf(last, id)).Scan(&marked)
	})
	if err != nil {
		return timeline.MayBeSuperseded(id)
	}
	return marked
}
