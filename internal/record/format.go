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

// currentFormat is the format in which records are written, and the newest that this code can read.
const currentFormat = 3

var (
	knownStates     = action.States()
	knownEventTypes = action.EventTypes()
	knownModes      = []action.Mode{"", action.ModeReplace, action.ModeAdd, action.ModeKeep, action.ModeDebounce}
)

// isKnown reports whether this code understands all of a document that it has read.
func (d *Document) isKnown() bool {
	if d.Format < 1 || d.Format > currentFormat {
		return false
	}
	for i := range d.Events {
		if !isKnownEvent(&d.Events[i]) {
			return false
		}
	}
	for _, past := range d.Past {
		if past.Event != nil && !isKnownEvent(past.Event) {
			return false
		}
	}
	for i := range d.State.Entries {
		e := &d.State.Entries[i]
		if !slices.Contains(knownStates, e.State) || !slices.Contains(knownModes, e.Mode) {
			return false
		}
	}
	return true
}

func isKnownEvent(e *action.Event) bool {
	return slices.Contains(knownEventTypes, e.Type) && slices.Contains(knownModes, e.Mode)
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
	if version.Format > currentFormat || json.Unmarshal(line, new(Document)) == nil {
		return ErrNewerFormat
	}
	return ErrDamaged
}
