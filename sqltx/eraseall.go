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
			if !r.isCoveredBy(erases) || !r.parked && !r.hasPayload {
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

// storedRow is a row without its payload, as an erase sees it.
type storedRow struct {
	row
	// parked is also set for a row that is damaged, and so is about to be parked.
	parked     bool
	hasPayload bool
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

// rowsToErase returns the next rows between two numbers that are parked or may have a payload, if only in the command.
func (o *Outbox[Tx]) rowsToErase(ctx context.Context, after, before int64) ([]storedRow, error) {
	return o.readStored(ctx, `
		WHERE seq > $1 AND seq < $2 AND namespace = $3 AND format <= $4
			AND (parked OR length(payload) > 0 OR command LIKE '%"payload"%')
		ORDER BY seq LIMIT $5`,
		after, before, o.scheduler.Namespace(), rowFormat, lookahead)
}

func (o *Outbox[Tx]) readStored(ctx context.Context, where string, args ...any) (rows []storedRow, err error) {
	err = o.table.Query(ctx, func(scan driver.Scan) error {
		var r storedRow
		var key []byte
		if err := scan(r.columns(&r.seq, &r.Kind, &key, &r.parked, &r.hasPayload)...); err != nil {
			return err
		}
		r.Key = string(key)
		o.decode(&r.row)
		r.salvage()
		r.parked = r.parked || r.damaged()
		rows = append(rows, r)
		return nil
	}, `SELECT `+commandColumns+`, seq, kind, action_key, parked, COALESCE(length(payload), 0) > 0 FROM unless_outbox`+where,
		args...)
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
