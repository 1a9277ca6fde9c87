package index

import (
	"database/sql"
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
)

const (
	saveSeries = `INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`
	dropSeries = `DELETE FROM series WHERE key = ? AND kind = ?`
)

// seriesTimes is the JSON in the column recurrence.
type seriesTimes struct {
	action.Recurrence
	LastDueAt time.Time `json:"last_due_at,omitzero"`
}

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
	recurrence, err := json.Marshal(seriesTimes{s.Recurrence, s.LastDueAt})
	if err != nil {
		return err
	}
	ended := eventlog.RecordOf(record).Timeline.Series.EndedAt
	if s.Sealed {
		ended = time.Time{} // The retention runs from this time, and a sealed series outlasts it.
	}
	_, err = save.Exec([]byte(record.Key), record.Kind, s.ID, string(s.State), recurrence,
		s.IssuedAt.UnixNano(), toNanos(s.NextDueAt), toNanos(ended), record.At.UnixNano(),
		tenantColumn(s.Tenant), tagsColumn(s.Tags), s.Redeclared, s.Sealed, s.Priority)
	return err
}
