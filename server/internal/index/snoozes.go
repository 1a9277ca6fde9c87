package index

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/unless/unless/action"
)

// LongestSnoozing finds the action of a kind that has been snoozing the longest.
func (x *Index) LongestSnoozing(ctx context.Context, kind string) (_ action.Action, found bool, _ error) {
	const query = `SELECT place FROM actions INDEXED BY by_snoozed WHERE kind = ? AND snoozed > 0
		ORDER BY snoozed LIMIT 1`
	var listed []Listed
	err := x.read(ctx, func(tx *sql.Tx) error {
		var place int64
		err := tx.QueryRow(query, kind).Scan(&place)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		listed, err = fetch(tx, []int64{place})
		return err
	})
	if err != nil {
		return action.Action{}, false, fmt.Errorf("unless: read the index: %w", err)
	}
	if len(listed) == 0 {
		return action.Action{}, false, nil
	}
	return x.coder().DecodeAction(ctx, listed[0].Action), true, nil
}
