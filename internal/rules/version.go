package rules

import (
	"cmp"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// A version names one payload and fire time of one action. A key never gives the same version twice, or a caller who
// read an action could overwrite its successor. While the key has a timeline, each version is higher than the last.
// A timeline can also be removed, restored from a backup or imported elsewhere, and a count would then begin again.
// So a version is also at least the time of its event, in Unix microseconds.

// givesVersion reports whether an event of this type sets its action's payload or fire time.
func givesVersion(eventType action.EventType) bool {
	return eventType == action.TaskScheduled || eventType == action.TaskRescheduled ||
		eventType == action.TaskUpdated || eventType == action.TaskDebounced
}

func (d *decider) nextVersion() int64 { return max(d.Timeline.Version+1, d.now.UnixMicro()) }

// version gives an action that was stored without one the sequence of the record that scheduled it.
// No carry changes that, and it is far below any time.
func (e *entry) version() int64 { return cmp.Or(e.Version, int64(e.Origin)) }

// meets reports whether the action has the version that a command asks for, if it asks for one.
func (e *entry) meets(ifVersion *int64) bool { return ifVersion == nil || *ifVersion == e.version() }

func validateIfVersion(ifVersion *int64) error {
	if ifVersion != nil && *ifVersion < 1 {
		return input.Refuse("if_version", "must be the version of an action, and no action has %d", *ifVersion)
	}
	return nil
}
