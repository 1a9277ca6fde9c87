package sqltx

import (
	"context"
	"encoding/json"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

// eraseMatching erases, in the table, each key that has a matching schedule before one
// of the erase-alls among the rows. It needs no broker, and reports whether it found a key.
func (o *Outbox[Tx]) eraseMatching(ctx context.Context, rows []*row, result *RelayResult) (found bool, err error) {
	var last int64
	erases := make(map[scheduler.Selector]*row)
	for _, r := range rows {
		if r.Operation == command.EraseAll && r.unreadable == nil {
			erases[selectorOf(&r.Command)], last = r, r.seq
		}
	}
	for after, more := int64(0), last > 0; more; {
		var read int
		keys := make(map[address]*row)
		err := o.db.Query(ctx, func(scan driver.Scan) error {
			var c command.Command
			var key, column []byte
			if err := scan(&after, &c.Kind, &key, &column); err != nil {
				return err
			}
			read++
			// The row is not checked, as one that can never be sent has a payload all the same.
			if json.Unmarshal(column, &c) != nil || c.Operation != command.Schedule {
				return nil
			}
			at := address{c.Kind, string(key)}
			for _, selector := range selectorsOf(&c) {
				if all := erases[selector]; all != nil && all.seq > after && (keys[at] == nil || all.seq > keys[at].seq) {
					keys[at] = all
				}
			}
			return nil
		}, `
			SELECT seq, kind, action_key, command FROM unless_outbox
			WHERE seq > $1 AND seq < $2 AND namespace = $3 AND format = $4 ORDER BY seq LIMIT $5`,
			after, last, o.scheduler.Namespace(), laterFormat, lookahead)
		if err != nil {
			return found, describe("read the outbox", err)
		}
		for at, all := range keys {
			if err := o.eraseKey(ctx, at, all, result); err != nil {
				return found, err
			}
		}
		found, more = found || len(keys) > 0, read == lookahead
	}
	return found, nil
}

// eraseKey turns the key's last schedule before an erase-all into an erase with that stamp, and drops the earlier ones.
// To drop them all would not do. The broker would never learn that the key matches, and would run an action that they replace.
func (o *Outbox[Tx]) eraseKey(ctx context.Context, at address, all *row, result *RelayResult) error {
	erase := &row{Command: command.Command{Operation: command.Erase, Kind: at.kind, Key: at.key, IssuedAt: all.IssuedAt}}
	column, err := encode(&erase.Command)
	if err == nil {
		err = o.db.Query(ctx, func(scan driver.Scan) error { return scan(&erase.seq) }, `
			UPDATE unless_outbox SET format = $1, command = $2, payload = NULL, retry_at = 0, attempts = 0, problem = '', parked = FALSE
			WHERE seq = (
				SELECT MAX(seq) FROM unless_outbox
				WHERE kind = $3 AND action_key = $4 AND seq < $5 AND namespace = $6 AND format <= $1
					AND (parked OR length(payload) > 0 OR command LIKE '{"operation":"schedule"%'))
			RETURNING seq`,
			laterFormat, column, at.kind, []byte(at.key), all.seq, o.scheduler.Namespace())
	}
	if err != nil || erase.seq == 0 {
		return describe("erase rows of the outbox", err)
	}
	o.countDropped(ctx, 1, result)
	return o.dropErased(ctx, []*row{erase}, result)
}
