package index

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

// maxScan bounds the index entries that one page looks at.
const maxScan = 10_000

// Filter chooses a page. A zero field lets everything through.
type Filter struct {
	Kind      string
	Within    Within
	States    []action.State
	Labels    Labels
	KeyPrefix string
	// Error is the id of an [ErrorGroup].
	Error string
	// DueFrom and DueTo are both included.
	DueFrom, DueTo *time.Time
	// ByKey asks for the order of keys, even with no prefix.
	ByKey bool
	// Limit must be positive.
	Limit  int
	Cursor string
}

// Page is in the order of fire times, or with a key prefix in that of keys and then
// fire times. It may be short or empty and yet not the last, which has no cursor.
type Page struct {
	Actions []Listed
	Cursor  string
}

// Listed is an action with what the index knows of the rest of its key.
type Listed struct {
	action.Action
	Superseded bool
	// Changed is no earlier than the last change of the action.
	Changed time.Time

	place    int64
	Standing rules.Standing
}

// List returns a page. It does a bounded amount of work, whatever the filter and the size of the index.
func (x *Index) List(ctx context.Context, filter Filter) (page Page, err error) {
	s, err := newSearch(filter)
	if err != nil {
		return page, err
	}
	err = x.read(ctx, func(tx *sql.Tx) error {
		page, err = s.page(tx, maxScan)
		return err
	})
	if err != nil {
		return Page{}, fmt.Errorf("unless: read the index: %w", err)
	}
	horizon := x.horizon()
	page.Actions = slices.DeleteFunc(page.Actions, func(a Listed) bool { return a.State.Settled() && a.SettledAt.Before(horizon) })
	now := eventlog.Of(x.store).Now()
	for i, a := range page.Actions {
		if !a.PausedUntil.After(now) {
			a.PausedUntil = time.Time{} // A pause runs out without a record.
		}
		page.Actions[i].Action = x.coder().DecodeAction(ctx, a.Action)
	}
	return page, nil
}

func (s search) page(tx *sql.Tx, budget int) (page Page, err error) {
	query, err := s.choose(tx, budget)
	if err != nil {
		return page, err
	}
	places := []int64{}
	var last position
	scanned := 0
	err = eachRow(tx, query, s.arguments(budget), func(rows *sql.Rows) (bool, error) {
		var at position
		var passes bool
		if err := rows.Scan(&at.key, &at.due, &at.place, &passes); err != nil {
			return false, err
		}
		matches := passes && s.dueFrom <= at.due && at.due <= s.dueTo
		scanned++
		if scanned > budget || matches && len(places) == s.Limit {
			page.Cursor = last.cursor(s.byKey())
			return false, nil
		}
		last = at
		if matches {
			places = append(places, at.place)
		}
		return true, nil
	})
	if err == nil {
		page.Actions, err = fetch(tx, places)
	}
	return page, err
}

// choose picks the index to walk. No index serves both a prefix and a range of
// times: a narrow range is read whole and sorted, and a wide one is applied to the keys as they come.
func (s search) choose(tx *sql.Tx, budget int) (query string, err error) {
	if !s.byKey() {
		return s.walkTimes(), nil
	}
	if s.DueFrom == nil && s.DueTo == nil {
		return s.walkKeys(), nil
	}
	var inRange int
	if err := tx.QueryRow(s.countTimes(), s.arguments(budget)...).Scan(&inRange); err != nil || inRange < budget {
		return s.sortTimes(), err
	}
	return s.walkKeys(), nil
}

const fetchActions = `
SELECT a.place, a.changed, a.kind, a.key, a.id, a.state, a.issued, a.due, a.next, a.settled, a.attempt, a.last_error, a.undoable, a.snoozed, a.snooze_cause,
	a.series_id, a.tenant, a.tags, a.superseded, a.version, a.rare
FROM json_each(?) AS wanted CROSS JOIN actions AS a ON a.place = wanted.value ORDER BY wanted.rowid`

func fetch(tx *sql.Tx, places []int64) (actions []Listed, err error) {
	err = eachRow(tx, fetchActions, []any{jsonList(places)}, func(rows *sql.Rows) (bool, error) {
		var a Listed
		var changed, issued, due, next, settled, snoozed int64
		var lastError, cause, tenant, tags, rare []byte
		err := rows.Scan(&a.place, &changed,
			&a.Kind, &a.Key, &a.ID, &a.State, &issued, &due, &next, &settled, &a.Attempt, &lastError, &a.Undoable,
			&snoozed, &cause, &a.SeriesID, &tenant, &tags, &a.Superseded, &a.Version, &rare)
		if err != nil {
			return false, err
		}
		if a, err = withRare(a, rare); err != nil {
			return false, err
		}
		a.Changed = fromNanos(changed)
		a.Tenant = string(tenant)
		a.Tags, err = tagsOf(tags)
		a.IssuedAt, a.DueAt = time.Unix(0, issued).UTC(), time.Unix(0, due).UTC()
		a.NextAt, a.SettledAt, a.LastError = fromNanos(next), fromNanos(settled), string(lastError)
		a.SnoozedSince, a.SnoozeCause = fromNanos(snoozed), string(cause)
		actions = append(actions, a)
		return true, err
	})
	return actions, err
}
