package index

import (
	"encoding/json"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// rareFields is the JSON of the column rare.
type rareFields struct {
	action.Action
	Standing rules.Standing `json:"standing,omitzero"`
}

// rareColumn returns, as JSON, the fields of an action that have no column of their own, or nil if it uses none of them.
// Most actions do not, and no query needs them.
func rareColumn(a Listed) any {
	rare := rareFields{Action: withColumnsOf(a.Action, action.Action{}), Standing: a.Standing}
	if rare != (rareFields{}) {
		encoded, _ := json.Marshal(rare) // It fails only for a year beyond 9999.
		return encoded
	}
	return nil
}

// withRare adds to an action what [rareColumn] has stored.
func withRare(a Listed, column []byte) (Listed, error) {
	if column == nil {
		return a, nil
	}
	var rare rareFields
	err := json.Unmarshal(column, &rare)
	a.Action, a.Standing = withColumnsOf(rare.Action, a.Action), rare.Standing
	return a, err
}

// withColumnsOf returns an action whose fields that have a column are those of another.
func withColumnsOf(a, from action.Action) action.Action {
	a.ID, a.Kind, a.Key, a.SeriesID = from.ID, from.Kind, from.Key, from.SeriesID
	a.State, a.Version, a.Undoable = from.State, from.Version, from.Undoable
	a.IssuedAt, a.DueAt, a.NextAt, a.SettledAt = from.IssuedAt, from.DueAt, from.NextAt, from.SettledAt
	a.Attempt, a.LastError = from.Attempt, from.LastError
	a.SnoozedSince, a.SnoozeCause = from.SnoozedSince, from.SnoozeCause
	a.Tenant, a.Tags = from.Tenant, from.Tags
	return a
}
