package index

import (
	"path/filepath"
	"slices"

	"github.com/unless/unless/action"
)

// Check returns the error with which a list would refuse the filter.
func (f Filter) Check() error {
	_, err := newSearch(f)
	return err
}

// Admits reports whether an action passes the parts of the filter that can change in its life:
// the states, the error and the fire times.
func (f Filter) Admits(a action.Action) bool {
	switch {
	case len(f.States) > 0 && !slices.Contains(f.States, a.State):
		return false
	case f.Error != "" && errorGroupOf(a) != f.Error:
		return false
	case f.DueFrom != nil && a.DueAt.Before(*f.DueFrom):
		return false
	}
	return f.DueTo == nil || !a.DueAt.After(*f.DueTo)
}

// ScheduledAt returns the place in the log of the record that scheduled the action.
func (l Listed) ScheduledAt() (shard int, seq uint64) {
	return int(l.place & (1<<shardBits - 1)), uint64(l.place >> (shardBits + slotBits + twinBits))
}

// Dir returns the index's folder.
func (x *Index) Dir() string { return filepath.Dir(x.path) }
