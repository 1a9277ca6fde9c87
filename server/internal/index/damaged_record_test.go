package index

import (
	"database/sql"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

func TestTheIndexCarriesOnPastADamagedRecordAndIsRebuiltAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, "default"), t.TempDir()
	w.schedule("damaged", "", 1000*time.Hour)
	testkit.Damage(t, w.Scheduler(), "mail", "damaged")
	w.schedule("other", "", 2000*time.Hour)
	x, stop := w.open(dir)
	expect(t, x, "damaged waiting, other waiting")
	testkit.Check(t, x.dropGone(t.Context(), auditedActions, testkit.Must(allOf(t, x))(t)))
	expect(t, x, "damaged waiting, other waiting")

	// This is the file of an earlier release that could not read the key's first record.
	testkit.Check(t, x.write(t.Context(), func(tx *sql.Tx) error {
		_, err := tx.Exec(`DELETE FROM actions; UPDATE progress SET checkpoint = replace(checkpoint, '"seq":', '"unread":"_1_1","seq":')`)
		return err
	}))
	stop()
	x, _ = w.open(dir)
	expect(t, x, "damaged waiting, other waiting")
}

func allOf(t *testing.T, x *Index) ([]candidate, error) {
	if err := x.write(t.Context(), func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE actions SET changed = 0`)
		return err
	}); err != nil {
		return nil, err
	}
	return x.candidates(t.Context(), auditedActions, candidate{})
}
