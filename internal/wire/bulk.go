package wire

import (
	"encoding/json"
	"net/url"
	"time"

	"github.com/unless/unless/action"
)

// BulkCommand is what a bulk request does to each action.
type BulkCommand string

// The commands.
const (
	BulkCancel BulkCommand = "cancel"
	BulkRetry  BulkCommand = "retry"
)

// BulkRequest is the body of POST /v1/bulk. It needs one of Filter and Actions.
type BulkRequest struct {
	Command BulkCommand `json:"command"`
	Filter  BulkFilter  `json:"filter,omitzero"`
	Actions []ActionRef `json:"actions,omitzero"`
	DryRun  bool        `json:"dry_run,omitempty"`
	// AsOf is that of a dry run. The command then leaves what has begun to match since.
	AsOf string `json:"as_of,omitempty"`
	// All confirms a cancel whose filter has no kind, tag, tenant, key prefix or error.
	All   bool `json:"all,omitempty"`
	Force bool `json:"force,omitempty"`
	// Now is for a retry, and Reason and IssuedAt are for a cancel.
	Now      bool      `json:"now,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
	// Each asks for a line about each action and series.
	Each bool `json:"each,omitempty"`
}

// BulkFilter has the parameters of GET /v1/actions that choose actions, so that one parser reads both.
type BulkFilter url.Values

// Parsed returns the filter as the lists take it.
func (f BulkFilter) Parsed() Filter { return FilterOf(url.Values(f)) }

// MarshalJSON implements [json.Marshaler].
func (f BulkFilter) MarshalJSON() ([]byte, error) {
	object := make(map[string]any, len(f))
	for name, values := range f {
		object[name] = values
		if name != "state" && len(values) == 1 {
			object[name] = values[0]
		}
	}
	return json.Marshal(object)
}

// ActionRef names one action.
type ActionRef struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
	ID   string `json:"id"`
}

// BulkStopRequest is the body of POST /v1/bulk/stop.
type BulkStopRequest struct {
	ID string `json:"id"`
}

// BulkLineType tells the lines of a bulk answer apart.
type BulkLineType string

// The types of line. The last line is always of the type BulkEnd.
const (
	BulkProgress BulkLineType = "progress"
	BulkItem     BulkLineType = "item"
	BulkEnd      BulkLineType = "end"
)

// BulkReport is a line of the answer to POST /v1/bulk: the counts so far, or the final ones.
type BulkReport struct {
	Type BulkLineType `json:"type"`
	// ID names the run to POST /v1/bulk/stop, unless an operation carries it out.
	ID     string `json:"id"`
	DryRun bool   `json:"dry_run"`
	// Done and Total count actions and series.
	Done  int `json:"done"`
	Total int `json:"total"`

	Cancelled int `json:"cancelled"`
	// Skipped counts those of the cancelled that are occurrences of a series which goes on.
	Skipped int `json:"skipped"`
	Stopped int `json:"stopped"`
	// Ended counts series.
	Ended   int `json:"ended"`
	Retried int `json:"retried"`
	// Left is the sum of the Causes.
	Left   int        `json:"left"`
	Causes []BulkLeft `json:"causes"`
	// Errors counts those whose command failed, and FirstError names one of them.
	Errors     int    `json:"errors"`
	FirstError string `json:"first_error,omitempty"`

	// AsOf and NeedsAll are set by a dry run.
	AsOf     string `json:"as_of,omitempty"`
	NeedsAll bool   `json:"needs_all,omitempty"`
	// Durable says that an operation carries the command out, or would. Operation is its id, once it is stored.
	Durable   bool   `json:"durable,omitempty"`
	Operation string `json:"operation,omitempty"`
	// CatchingUp says that the index lagged behind the log, so that some actions may have been missed.
	CatchingUp bool `json:"catching_up,omitempty"`
	// Next is that of the first retried action that will not run.
	Next *Next `json:"next,omitempty"`
	// Unfinished says why the run ended before it had dealt with all.
	Unfinished string `json:"unfinished,omitempty"`
}

// LeftCause says why a bulk command has left an action or a series as it was.
type LeftCause string

// The causes.
const (
	LeftNeedsForce LeftCause = "needs_force"
	LeftParked     LeftCause = "parked"
	LeftLater      LeftCause = "later"
	LeftReplaced   LeftCause = "replaced"
	LeftSuperseded LeftCause = "superseded"
	LeftDeadline   LeftCause = "deadline"
	LeftEnded      LeftCause = "already_ended"
	LeftOtherState LeftCause = "other_state"
	// LeftSeriesGoesOn is for a series with occurrences in the range that are not yet actions.
	LeftSeriesGoesOn LeftCause = "series_goes_on"
)

// BulkLeft counts what was left for one cause. Text is a sentence, with the count in it.
type BulkLeft struct {
	Cause LeftCause `json:"cause"`
	Count int       `json:"count"`
	Text  string    `json:"text"`
}

// BulkItemLine is a line about one action, or about the key's series if it has no Action, ID or Error.
type BulkItemLine struct {
	Type   BulkLineType `json:"type"`
	Kind   string       `json:"kind"`
	Key    string       `json:"key"`
	Action *Action      `json:"action,omitempty"`
	// ID takes the place of an Action that the key does not know.
	ID string `json:"id,omitempty"`
	// Outcome is what a command on this one alone answers. It is empty if there is an Error.
	Outcome action.Outcome `json:"outcome,omitempty"`
	// Cause is set if it was left.
	Cause LeftCause `json:"cause,omitempty"`
	Error string    `json:"error,omitempty"`
}
