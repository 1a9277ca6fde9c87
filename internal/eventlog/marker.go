package eventlog

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// overwriteGrace is how long the caller of an erase has before upkeep takes the work over.
const overwriteGrace = 2 * time.Second

// IsEraseMarker reports whether the record erases all before it on its timeline.
func (r *Record) IsEraseMarker() bool {
	return slices.ContainsFunc(r.Events, func(e rules.Event) bool { return e.Type == action.TimelineErased })
}

// LastErased returns the timeline's newest erased record. Unlike the field ErasedThrough, it
// also serves for a marker of the first release, which does not store it.
func (r *Record) LastErased() uint64 {
	if r.IsEraseMarker() {
		return r.Prev
	}
	return r.ErasedThrough
}
