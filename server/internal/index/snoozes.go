package index

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/unless/unless/action"
)

// Snoozed counts a kind's actions that are snoozing, and returns the one that began first.
func (x *Index) Snoozed(ctx context.Context, kind string) (count int, longest action.Action, err error) {
	const snoozed = ` FROM actions INDEXED BY by_snoozed WHERE kind = ?1 AND snoozed > 0`
	err = x.read(ctx, func(tx *sql.Tx) error {
		var place sql.NullInt64
		err := tx.QueryRow(`SELECT count(*), (SELECT place`+snoozed+` ORDER BY snoozed LIMIT 1)`+snoozed, kind).Scan(&count, &place)
		if err != nil || !place.Valid {
			return err
		}
		found, err := fetch(tx, []int64{place.Int64})
		if len(found) > 0 {
			longest = found[0].Action
		}
		return err
	})
	if err != nil {
		return 0, action.Action{}, fmt.Errorf("unless: read the index: %w", err)
	}
	return count, x.coder().DecodeAction(ctx, longest), nil
}
