package wire

import "github.com/unless/unless/action"

// ErrorGroups answers GET /v1/errors?kind=&state=&tag=&tenant=&key_prefix=. The largest group is first.
type ErrorGroups struct {
	Groups []ErrorGroup `json:"groups"`
	// Others counts the actions of the groups that were too small to be listed.
	Others int `json:"others"`
	// Partial says that there were too many actions to look at, so that the counts are lower bounds.
	Partial    bool `json:"partial,omitempty"`
	CatchingUp bool `json:"catching_up,omitempty"`
}

// ErrorGroup counts the actions of one kind whose last errors differ only in keys, ids and numbers.
type ErrorGroup struct {
	// ID is the value for the error parameter of GET /v1/actions.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	// Error is the whole text of one of the errors.
	Error  string               `json:"error"`
	Count  int                  `json:"count"`
	States map[action.State]int `json:"states"`
}

// FoundKeys answers GET /v1/keys?key=&kind=, in the order of kinds.
type FoundKeys struct {
	Keys       []FoundKey `json:"keys"`
	CatchingUp bool       `json:"catching_up,omitempty"`
}

// FoundKey names a timeline that has something on record.
type FoundKey struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
}
