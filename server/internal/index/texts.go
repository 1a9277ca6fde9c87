package index

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/eventlog"
)

// The file has errors and causes as the log has them, so encrypted ones are decoded only for an answer.

// unreadGroup begins the id of a kind's group of errors that could not be decoded.
const unreadGroup = "00000000"

// keysEvery is how often the index looks for new encryption keys.
const keysEvery = time.Second

func (x *Index) coder() coding.Coder { return eventlog.Of(x.store).Coder }

// storedActions returns a record's Actions, in the same order, with their texts as they are stored.
func storedActions(record eventstore.Record) []action.Action {
	return eventlog.RecordOf(record).Timeline.Actions()
}

// regroupWhenKeysChange also does so at the start. A server may be given a key while it runs.
func (x *Index) regroupWhenKeysChange(ctx context.Context) error {
	tried, _ := x.coder().Keys()
	if err := x.regroup(ctx); err != nil {
		return err
	}
	return every(ctx, keysEvery, func(ctx context.Context) error {
		keys, _ := x.coder().Keys()
		if slices.Equal(keys, tried) {
			return nil
		}
		tried = keys
		return x.regroup(ctx)
	})
}

// regroup sorts the errors that were indexed without their key into their groups, in case this process has it.
func (x *Index) regroup(ctx context.Context) error {
	const unread = `SELECT place FROM actions WHERE place > ? AND error_group GLOB '` + unreadGroup + `*' ORDER BY place LIMIT ?`
	if x.coder().Codec == nil {
		return nil
	}
	for after := int64(0); ; {
		var places []int64
		var actions []Listed
		err := x.read(ctx, func(tx *sql.Tx) error {
			err := eachRow(tx, unread, []any{after, batchSize}, func(rows *sql.Rows) (bool, error) {
				err := rows.Scan(&after)
				places = append(places, after)
				return true, err
			})
			if err == nil && len(places) > 0 {
				actions, err = fetch(tx, places)
			}
			return err
		})
		if errors.Is(err, ErrRebuilding) {
			return nil
		}
		if err != nil || len(actions) == 0 {
			return err
		}
		groups := make([]any, len(actions))
		for i, a := range actions {
			groups[i] = errorGroupOf(x.coder().DecodeAction(ctx, a.Action))
		}
		err = x.write(ctx, func(tx *sql.Tx) error {
			for i, a := range actions {
				_, err := tx.Exec(`UPDATE actions SET error_group = ? WHERE place = ? AND last_error = ?`, groups[i], places[i], []byte(a.LastError))
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}
