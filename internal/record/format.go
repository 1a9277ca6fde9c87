package record

import (
	"encoding/json"
	"errors"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

var (
	// ErrNewerFormat says that a record was written by a later release. It is left as it is.
	ErrNewerFormat = errors.New("unless: a record is of a newer format than this program knows; upgrade it")
	// ErrDamaged says that a record cannot be read.
	ErrDamaged = errors.New("unless: a record is damaged")
)

// newestFormat is the newest format of a record that this code can read.
const newestFormat = 2

// lowestFormat returns the oldest format that can hold the document. A record is written
// in that one, so a timeline stays open to older releases until it uses something new.
//
// What format 1 can hold is fixed for good. A later field that is set must make this return its format.
func (d *Document) lowestFormat() int {
	format := 1
	for i := range d.Events {
		format = max(format, formatOfEvent(&d.Events[i]))
	}
	for _, past := range d.Past {
		if past.Event != nil {
			format = max(format, formatOfEvent(past.Event))
		}
	}
	if d.State.Series != nil || len(d.State.Skips) > 0 || len(d.State.Operations) > 0 || len(d.Marks) > 0 || d.State.Kind == rules.OperationsKind {
		format = max(format, 2)
	}
	for i := range d.State.Entries {
		e := &d.State.Entries[i]
		switch {
		case !isFormat1State(e.State):
			return newestFormat + 1
		case e.SeriesID != "" || e.GiveUpAfter != 0 || e.MaxWait != 0 || !e.FirstIssuedAt.IsZero() || e.HistoryApart || e.HistorySeq != 0,
			e.Encoded || e.ProgressEncoded, e.Tenant != "" || e.Tags != action.Tags{} || e.StampSeq != 0:
			format = max(format, 2)
		}
		format = max(format, formatOfMode(e.Mode))
	}
	return format
}

func formatOfEvent(e *action.Event) int {
	switch e.Type {
	case action.TaskScheduled, action.TaskRescheduled, action.TaskCancelled, action.TaskMissed, action.TaskStarted,
		action.TaskProgressed, action.TaskCompleted, action.TaskDeferred, action.TaskFailed, action.TaskRetried,
		action.TaskStopRequested, action.TaskAborted, action.CompensationRequested, action.CompensationStarted,
		action.CompensationDeferred, action.CompensationCompleted, action.CompensationFailed, action.CompensationRetried,
		action.CancelRecorded, action.TimelineErased:
		if e.GiveUpAfter != 0 || e.MaxWait != 0 || e.SeriesID != "" || e.Recurrence != nil || e.PayloadHash != "" || !e.Through.IsZero() || e.Count != 0 ||
			e.Encoded || e.Baggage != "" || e.Tenant != "" || e.Tags != (action.Tags{}) {
			return max(2, formatOfMode(e.Mode))
		}
		return formatOfMode(e.Mode)
	case action.TaskDebounced, action.TaskUpdated, action.TaskExpedited, action.SeriesDeclared, action.SeriesRedeclared, action.SeriesPaused,
		action.SeriesResumed, action.SeriesCancelled, action.SeriesEnded, action.SkipRecorded, action.OccurrencesLeftOut:
		return max(2, formatOfMode(e.Mode))
	default:
		return newestFormat + 1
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

func formatOfMode(mode action.Mode) int {
	switch mode {
	case "", action.ModeReplace, action.ModeAdd, action.ModeKeep:
		return 1
	case action.ModeDebounce:
		return 2
	default:
		return newestFormat + 1
	}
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
