package sqltx

import (
	"context"
	"encoding/json"
	"slices"
)

// A row with no issued_at is stamped with its written_at. PostgreSQL's now() is the same for a whole transaction, and
// equal stamps would lose the order of its rows: a cancel would cover the schedule that was written after it.
// So before it sends any such row, a relay moves the written_at of each later one on by a microsecond for each row
// before it. That is stored, so every relay and every repeat has the same stamps.

// isTied is the SQL for a row, named this, whose written_at is that of its key's next row or of a row with a selector.
// Its parameters are an empty key and the namespace.
const isTied = `COALESCE(written_at = (
		SELECT written_at FROM unless_outbox later
		WHERE later.kind = this.kind AND later.action_key = this.action_key AND later.seq > this.seq
			AND later.namespace = this.namespace
		ORDER BY later.seq LIMIT 1), FALSE)
	OR written_at IN (SELECT written_at FROM unless_outbox WHERE kind = '' AND action_key = $1 AND namespace = $2)`

// isSelectorTied is [isTied] for a row with a selector, whose order matters to the rows of every key.
// No index serves it, so it spares the rows that plainly have a stamp.
const isSelectorTied = `CASE WHEN format < 3 OR command LIKE '%"issued_at":"%' THEN FALSE ELSE EXISTS (
	SELECT 1 FROM unless_outbox other
	WHERE other.written_at = this.written_at AND other.namespace = this.namespace AND other.seq <> this.seq) END`

// maxTieRounds bounds how often a batch is read again. One round is enough unless the new times are taken too.
const maxTieRounds = 3

// readUntied returns the rows that read gives once their ties are broken.
func (o *Outbox[Tx]) readUntied(ctx context.Context, read func() ([]*row, error)) ([]*row, error) {
	for round := 0; ; round++ {
		rows, err := read()
		var times []int64
		for _, r := range rows {
			if r.tied && r.unstamped && r.unreadable == nil && !slices.Contains(times, r.stored.writtenAt) {
				times = append(times, r.stored.writtenAt)
			}
		}
		if err != nil || len(times) == 0 || round == maxTieRounds {
			return rows, err
		}
		if err := o.breakTies(ctx, times); err != nil {
			return nil, err
		}
	}
}

func (o *Outbox[Tx]) breakTies(ctx context.Context, times []int64) error {
	list, err := json.Marshal(times)
	if err == nil {
		// The last condition leaves alone a row that another relay has just moved.
		_, err = o.table.Exec(ctx, `
			UPDATE unless_outbox SET written_at = tied.written_at + tied.place - 1
			FROM (
				SELECT seq, written_at, ROW_NUMBER() OVER (PARTITION BY written_at ORDER BY seq) AS place
				FROM unless_outbox WHERE written_at IN (`+dialectOf(o.db.Dialect()).numbers+`) AND namespace = $2
			) AS tied
			WHERE unless_outbox.seq = tied.seq AND tied.place > 1 AND unless_outbox.written_at = tied.written_at`,
			string(list), o.scheduler.Namespace())
	}
	return describe("order the outbox's rows", err)
}
