package sqltx

import (
	"context"
	"encoding/json"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

// eraseMatching erases, in the table, the schedules that the erase-alls among the rows cover.
// It needs no broker, and reports whether it found any among the rows of the pass.
//
// A parked schedule is deleted. Any other only loses its payload, and is still sent after the erase-all. It never starts,
// and the broker erases it in turn. Were it dropped, an action that it replaces would run.
func (o *Outbox[Tx]) eraseMatching(ctx context.Context, rows []*row, p *pass) (found bool, err error) {
	var last int64
	erases := make(map[scheduler.Selector][]*row)
	for _, r := range rows {
		if r.Operation == command.EraseAll && r.unreadable == nil {
			selector := selectorOf(&r.Command)
			erases[selector], last = append(erases[selector], r), r.seq
		}
	}
	for after, more := int64(0), last > 0; more; {
		stored, err := o.rowsToErase(ctx, after, last)
		if err != nil {
			return found, err
		}
		var parked, waiting []int64
		for _, r := range stored {
			after = r.seq
			if !r.isCoveredBy(erases) {
				continue
			}
			found = found || r.seq <= p.last
			if r.parked {
				parked = append(parked, r.seq)
			} else {
				waiting = append(waiting, r.seq)
			}
		}
		deleted, err := o.remove(ctx, parked)
		if err != nil {
			return found, err
		}
		o.countDropped(ctx, deleted, &p.result)
		if err := o.removePayloads(ctx, waiting); err != nil {
			return found, err
		}
		more = len(stored) == lookahead
	}
	return found, nil
}

// storedRow is a row without its payload. Its command is not checked, as one that can never be sent has a payload all the same.
type storedRow struct {
	command.Command
	seq    int64
	parked bool
}

func (r *storedRow) isCoveredBy(erases map[scheduler.Selector][]*row) bool {
	if r.Operation != command.Schedule {
		return false
	}
	for _, selector := range selectorsOf(&r.Command) {
		for _, all := range erases[selector] {
			if all.seq > r.seq && !r.IssuedAt.After(all.IssuedAt) {
				return true
			}
		}
	}
	return false
}

// rowsToErase returns the next rows between two numbers that are parked or have a payload.
func (o *Outbox[Tx]) rowsToErase(ctx context.Context, after, before int64) ([]storedRow, error) {
	return o.readStored(ctx, `
		SELECT seq, kind, command, parked FROM unless_outbox
		WHERE seq > $1 AND seq < $2 AND namespace = $3 AND format <= $4 AND (parked OR length(payload) > 0)
		ORDER BY seq LIMIT $5`,
		after, before, o.scheduler.Namespace(), rowFormat, lookahead)
}

func (o *Outbox[Tx]) readStored(ctx context.Context, query string, args ...any) (rows []storedRow, err error) {
	err = o.table.Query(ctx, func(scan driver.Scan) error {
		var r storedRow
		var column []byte
		if err := scan(&r.seq, &r.Kind, &column, &r.parked); err != nil {
			return err
		}
		_ = json.Unmarshal(column, &r.Command) // A damaged command has no labels.
		rows = append(rows, r)
		return nil
	}, query, args...)
	return rows, describe("read the outbox", err)
}

func (o *Outbox[Tx]) removePayloads(ctx context.Context, seqs []int64) error {
	if len(seqs) == 0 {
		return nil
	}
	list, err := json.Marshal(seqs)
	if err == nil {
		numbers := dialectOf(o.db.Dialect()).numbers
		_, err = o.table.Exec(ctx, `UPDATE unless_outbox SET payload = NULL WHERE seq IN (`+numbers+`)`, string(list))
	}
	return describe("erase payloads in the outbox", err)
}
