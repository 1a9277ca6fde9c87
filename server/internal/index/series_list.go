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
	"github.com/unless/unless/internal/input"
)

// SeriesFilter chooses a page of series. A zero field lets everything through.
type SeriesFilter struct {
	Kind      string
	Within    Within
	State     action.SeriesState
	Labels    Labels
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

// ListSeries returns a page. It does a bounded amount of work, whatever the filter and the size of the index.
func (x *Index) ListSeries(ctx context.Context, filter SeriesFilter) (page SeriesPage, err error) {
	query, arguments, err := filter.query()
	if err != nil {
		return page, err
	}
	horizon, scanned, matched := x.horizon(), 0, 0
	var last action.Series
	err = x.read(ctx, func(tx *sql.Tx) error {
		return eachRow(tx, query, arguments, func(rows *sql.Rows) (bool, error) {
			s, ended, passes, err := scanSeries(rows)
			if err != nil {
				return false, err
			}
			if passes {
				matched++
			}
			scanned++
			if scanned > maxScan || matched > filter.Limit {
				page.Cursor = seriesCursor(last.Kind, last.Key)
				return false, nil
			}
			last = s
			if passes && (ended.IsZero() || !ended.Before(horizon)) {
				page.Series = append(page.Series, s)
			}
			return true, nil
		})
	})
	if err != nil {
		return SeriesPage{}, fmt.Errorf("unless: read the index: %w", err)
	}
	return page, nil
}

func scanSeries(rows *sql.Rows) (s action.Series, endedAt time.Time, passes bool, err error) {
	var recurrence, tenant, tags []byte
	var issued, next, ended int64
	err = rows.Scan(&s.Key, &s.Kind, &s.ID, &s.State, &recurrence, &issued, &next, &ended, &tenant, &tags,
		&s.Redeclared, &s.Sealed, &s.Priority, &passes)
	if err != nil {
		return s, endedAt, false, err
	}
	if s.Tags, err = tagsOf(tags); err != nil {
		return s, endedAt, false, err
	}
	s.Tenant = string(tenant)
	s.IssuedAt, s.NextDueAt = time.Unix(0, issued).UTC(), fromNanos(next)
	var times seriesTimes
	err = json.Unmarshal(recurrence, &times)
	s.Recurrence, s.LastDueAt = times.Recurrence, times.LastDueAt
	return s, fromNanos(ended), passes, err
}

// query merges one range for each state. Its SQL holds only constants: users' values are parameters.
func (f SeriesFilter) query() (query string, arguments []any, err error) {
	states := []action.SeriesState{action.SeriesStateActive, action.SeriesStatePaused, action.SeriesStateEnded}
	if f.State != "" {
		if !slices.Contains(states, f.State) {
			return "", nil, input.Refuse("state", "must be one of %s, not %.32q", stateList(states), f.State)
		}
		states = []action.SeriesState{f.State}
	}
	const afterCursor = `(key, kind) > (CAST(:after_key AS BLOB), :after_kind)`
	const ofOneKind = `series INDEXED BY series_by_kind_key WHERE key >= CAST(:after_key AS BLOB)
		AND (key > CAST(:after_key AS BLOB) OR kind > :after_kind)`
	from, passes, kinds := `series INDEXED BY series_by_key WHERE `+afterCursor, `TRUE`, []string{f.Within.condition()}
	if f.Kind != "" {
		if err := input.ValidateName("kind", f.Kind); err != nil {
			return "", nil, err
		}
		from = ofOneKind + ` AND kind = :kind`
	} else if f.Within != nil && !f.Labels.given() {
		from, kinds = ofOneKind, f.Within.each()
	}
	if err := f.Labels.check(); err != nil {
		return "", nil, err
	}
	if f.Labels.given() {
		from = `series_labels INDEXED BY series_by_label CROSS JOIN series USING (key, kind, state) WHERE ` + underLabel + ` AND ` + afterCursor
		passes = ofKindAndTenant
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
	var ranges []string
	for _, kind := range kinds {
		for _, state := range states {
			ranges = append(ranges, `SELECT key, kind, id, state, recurrence, issued, next, ended, tenant, tags, redeclared, sealed, priority, `+passes+` FROM `+from+
				` AND `+kind+`key < :end_key AND state = '`+string(state)+`'`)
		}
	}
	return strings.Join(ranges, ` UNION ALL `) + ` ORDER BY key, kind`, append(f.Labels.arguments(),
		f.Within.argument(), sql.Named("kind", f.Kind), sql.Named("after_key", afterKey), sql.Named("after_kind", afterKind),
		// No UTF-8 text has the byte 0xff.
		sql.Named("end_key", append([]byte(f.KeyPrefix), 0xff)),
	), nil
}
