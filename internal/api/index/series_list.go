package index

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// SeriesFilter chooses a page of series. A zero field lets everything through.
type SeriesFilter struct {
	Kind      string
	State     action.SeriesState
	KeyPrefix string
	// Limit must be positive.
	Limit  int
	Cursor string
}

// SeriesPage is in the order of keys and then kinds. It may be short or empty and yet not the last, which has no cursor.
type SeriesPage struct {
	Series []action.Series
	Cursor string
}

// ListSeries returns a page. It reads one row more than the limit, whatever the filter and the size of the index.
func (x *Index) ListSeries(ctx context.Context, filter SeriesFilter) (page SeriesPage, err error) {
	query, arguments, err := filter.query()
	if err != nil {
		return page, err
	}
	horizon, scanned := x.horizon(), 0
	var last action.Series
	err = x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, arguments, func(rows *sql.Rows) (bool, error) {
			if scanned++; scanned > filter.Limit {
				page.Cursor = seriesCursor(last.Kind, last.Key)
				return false, nil
			}
			s, ended, err := scanSeries(rows)
			if last = s; ended.IsZero() || !ended.Before(horizon) {
				page.Series = append(page.Series, s)
			}
			return true, err
		})
	})
	if err != nil {
		return SeriesPage{}, fmt.Errorf("unless: read the index: %w", err)
	}
	return page, nil
}

func scanSeries(rows *sql.Rows) (s action.Series, endedAt time.Time, _ error) {
	var recurrence []byte
	var issued, next, ended int64
	if err := rows.Scan(&s.Key, &s.Kind, &s.ID, &s.State, &recurrence, &issued, &next, &ended); err != nil {
		return s, endedAt, err
	}
	s.IssuedAt, s.NextDueAt = time.Unix(0, issued).UTC(), fromNanos(next)
	err := json.Unmarshal(recurrence, &s.Recurrence)
	return s, fromNanos(ended), err
}

// query merges one range for each state. Its SQL holds only constants: users' values are parameters.
func (f SeriesFilter) query() (query string, arguments []any, err error) {
	states := []action.SeriesState{action.SeriesStateActive, action.SeriesStatePaused, action.SeriesStateEnded}
	if f.State != "" {
		if !slices.Contains(states, f.State) {
			return "", nil, rules.Refuse("state", "must be one of %s, not %.32q", stateList(states), f.State)
		}
		states = []action.SeriesState{f.State}
	}
	from := `series_by_key WHERE (key, kind) > (CAST(:after_key AS BLOB), :after_kind)`
	if f.Kind != "" {
		if err := rules.ValidateName("kind", f.Kind); err != nil {
			return "", nil, err
		}
		from = `series_by_kind_key WHERE kind = :kind AND key >= CAST(:after_key AS BLOB) AND (key > CAST(:after_key AS BLOB) OR kind > :after_kind)`
	}
	afterKind, afterKey := "", f.KeyPrefix
	if f.Cursor != "" {
		kind, key, err := parseSeriesCursor(f.Cursor)
		if err != nil {
			return "", nil, err
		}
		if key >= afterKey {
			afterKind, afterKey = kind, key
		}
	}
	ranges := make([]string, len(states))
	for i, state := range states {
		ranges[i] = `SELECT key, kind, id, state, recurrence, issued, next, ended FROM series INDEXED BY ` + from +
			` AND key < :end_key AND state = '` + string(state) + `'`
	}
	return strings.Join(ranges, ` UNION ALL `) + ` ORDER BY key, kind`, []any{
		sql.Named("kind", f.Kind), sql.Named("after_key", afterKey), sql.Named("after_kind", afterKind),
		// No UTF-8 text has the byte 0xff.
		sql.Named("end_key", append([]byte(f.KeyPrefix), 0xff)),
	}, nil
}
