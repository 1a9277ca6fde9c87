package index

import (
	"bytes"
	"cmp"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// search is a checked filter. Its SQL holds only constants: users' values are parameters.
type search struct {
	Filter
	states         []action.State
	dueFrom, dueTo int64
	// after is the one lower bound: the later of the cursor and the start of the range.
	after position
}

func newSearch(filter Filter) (s search, err error) {
	s = search{Filter: filter, states: action.States(), dueFrom: clamp(filter.DueFrom, 0), dueTo: clamp(filter.DueTo, math.MaxInt64)}
	if filter.Kind != "" {
		if err := input.ValidateName("kind", filter.Kind); err != nil {
			return s, err
		}
	}
	if err := filter.Labels.check(); err != nil {
		return s, err
	}
	if filter.Error != "" && !errorGroupID.MatchString(filter.Error) {
		return s, input.Refuse("error", "must be the id of a group from /v1/errors, not %.32q", filter.Error)
	}
	for _, state := range filter.States {
		if !slices.Contains(s.states, state) {
			return s, &action.InputError{Field: "state", Problem: fmt.Sprintf("must be one of %s, not %.32q", stateList(s.states), state)}
		}
	}
	if len(filter.States) > 0 {
		s.states = slices.Compact(slices.Sorted(slices.Values(filter.States)))
	}
	s.after = position{due: s.dueFrom, place: -1}
	if s.byKey() {
		s.after.key = append([]byte{}, filter.KeyPrefix...) // Nil would be NULL.
	}
	if filter.Cursor != "" {
		resumed, err := parseCursor(filter.Cursor, s.byKey())
		if err != nil {
			return s, err
		}
		if order := bytes.Compare(resumed.key, s.after.key); order > 0 || order == 0 && resumed.due >= s.after.due {
			s.after = resumed
		}
	}
	return s, nil
}

// clamp keeps a time within what Unix nanoseconds can hold.
func clamp(t *time.Time, otherwise int64) int64 {
	if t == nil {
		return otherwise
	}
	return int64(t.Sub(time.Unix(0, 0)))
}

func (s search) byKey() bool { return s.ByKey || s.KeyPrefix != "" }

func (s search) arguments(budget int) []any {
	return append(s.Labels.arguments(),
		s.Within.argument(), sql.Named("kind", s.Kind), sql.Named("due_from", s.dueFrom), sql.Named("due_to", s.dueTo),
		sql.Named("after_key", s.after.key), sql.Named("after_due", s.after.due), sql.Named("after_place", s.after.place),
		// No UTF-8 text has the byte 0xff.
		sql.Named("end_key", append([]byte(s.KeyPrefix), 0xff)),
		sql.Named("error", s.Error), sql.Named("budget", budget), sql.Named("page", s.Limit+1),
	)
}

const (
	inTimes = `due BETWEEN :due_from AND :due_to`
	inKeys  = `(key, due, place) > (:after_key, :after_due, :after_place) AND key < :end_key`
)

func (s search) walkTimes() string {
	return s.merge("due", `(due, place) > (:after_due, :after_place) AND due <= :due_to`) + ` ORDER BY due, place`
}

func (s search) walkKeys() string { return s.merge("key", inKeys) + ` ORDER BY key, due, place` }

func (s search) countTimes() string {
	return `SELECT count(*) FROM (SELECT 1 ` + s.from("due", "", s.states) + inTimes + ` LIMIT :budget)`
}

func (s search) sortTimes() string {
	return `SELECT key, due, place, TRUE ` + s.from("due", "", s.states) + inTimes + ` AND ` + inKeys + ` AND ` + s.passes() +
		` ORDER BY key, due, place LIMIT :page`
}

// merge has a range for each state, and for each kind of a limited reader, which SQLite merges row by row as they are read.
func (s search) merge(order, condition string) string {
	kinds := []string{""}
	if s.Within != nil && s.Kind == "" && !s.Labels.given() {
		kinds = s.Within.each()
	}
	var ranges []string
	for _, kind := range kinds {
		for i := range s.states {
			ranges = append(ranges, `SELECT key, due, place, `+s.passes()+` `+s.from(order, kind, s.states[i:i+1])+condition)
		}
	}
	return strings.Join(ranges, ` UNION ALL `)
}

// passes is the part of the filter that the walked index does not serve. A walk reads it as
// a column, not as a condition, so that the rows which fail it count against the budget too.
func (s search) passes() string {
	condition := `TRUE`
	if s.Labels.given() {
		condition = ofKindAndTenant
	}
	if s.Error != "" {
		condition += ` AND ` + s.errorGroup() + ` IS :error`
	}
	return condition
}

// from takes a condition for one of the kinds that the reader may see, or none for them all.
func (s search) from(order, kind string, states []action.State) string {
	where := cmp.Or(kind, s.Within.condition()) + `state IN ` + stateList(states) + ` AND `
	if s.Labels.given() {
		return `FROM labels INDEXED BY by_label_` + order + ` WHERE ` + underLabel + ` AND ` + where
	}
	if s.Kind != "" {
		where = `kind = :kind AND ` + where
	} else if s.Within == nil {
		return `FROM actions INDEXED BY by_` + order + ` WHERE ` + where
	}
	return `FROM actions INDEXED BY by_kind_` + order + ` WHERE ` + where
}
