package record

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/unless/unless/action"
)

var (
	// ErrNewerFormat says that a record was written by a later release. It is left as it is.
	ErrNewerFormat = errors.New("unless: a record is of a newer format than this program knows; upgrade it")
	// ErrDamaged says that a record cannot be read.
	ErrDamaged = errors.New("unless: a record is damaged")
)

// newestFormat is the newest format of a record that this code can read.
const newestFormat = 1

// lowestFormat returns the oldest format that can hold the document. A record is written
// in that one, so a timeline stays open to older releases until it uses something new.
//
// What format 1 can hold is fixed for good. A later field that is set must make this return its format.
func (d *Document) lowestFormat() int {
	fits := !slices.ContainsFunc(d.Events, func(e action.Event) bool { return !isFormat1Event(&e) }) &&
		!slices.ContainsFunc(d.Past, func(p PastEvent) bool { return p.Event != nil && !isFormat1Event(p.Event) })
	for i := range d.State.Entries {
		e := &d.State.Entries[i]
		fits = fits && isFormat1State(e.State) && isFormat1Mode(e.Mode)
	}
	if fits {
		return 1
	}
	return 2
}

func isFormat1Event(e *action.Event) bool {
	switch e.Type {
	case action.TaskScheduled, action.TaskRescheduled, action.TaskCancelled, action.TaskMissed, action.TaskStarted,
		action.TaskProgressed, action.TaskCompleted, action.TaskDeferred, action.TaskFailed, action.TaskRetried,
		action.TaskStopRequested, action.TaskAborted, action.CompensationRequested, action.CompensationStarted,
		action.CompensationDeferred, action.CompensationCompleted, action.CompensationFailed, action.CompensationRetried,
		action.CancelRecorded, action.TimelineErased:
		return isFormat1Mode(e.Mode)
	default:
		return false
	}
}

func isFormat1State(state action.State) bool {
	switch state {
	case action.StateWaiting, action.StateStarted, action.StateRetrying, action.StateCompensating,
		action.StateFailed, action.StateCompensationFailed, action.StateCompleted, action.StateCancelled,
		action.StateMissed, action.StateAborted, action.StateCompensated:
		return true
	default:
		return false
	}
}

func isFormat1Mode(mode action.Mode) bool {
	return mode == "" || mode == action.ModeReplace || mode == action.ModeAdd || mode == action.ModeKeep
}

// isKnown reports whether this code understands all of a document that it has read.
func (d *Document) isKnown() bool {
	return d.Format >= 1 && d.Format <= newestFormat && d.lowestFormat() <= d.Format
}

// whyUnreadable tells a line that a later release wrote from one that is damaged. A later
// format may have any shape. In a known one, only names and values that are unknown here are new.
func whyUnreadable(line []byte) error {
	var version struct {
		Format int `json:"v"`
	}
	if json.Unmarshal(line, &version) != nil || version.Format < 1 {
		return ErrDamaged
	}
	if version.Format > newestFormat || json.Unmarshal(line, new(Document)) == nil {
		return ErrNewerFormat
	}
	return ErrDamaged
}
