package index

import (
	"encoding/json"

	"github.com/unless/unless/action"
)

// rareColumn returns, as JSON, the fields of an action that have no column of their own, or nil if it uses none of them.
// Most actions do not, and no query needs them.
func rareColumn(a action.Action) any {
	if rare := withColumnsOf(a, action.Action{}); rare != (action.Action{}) {
		encoded, _ := json.Marshal(rare) // It fails only for a year beyond 9999.
		return encoded
	}
	return nil
}

// withRare adds to an action what [rareColumn] has stored.
func withRare(a action.Action, column []byte) (action.Action, error) {
	if column == nil {
		return a, nil
	}
	var rare action.Action
	err := json.Unmarshal(column, &rare)
	return withColumnsOf(rare, a), err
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
