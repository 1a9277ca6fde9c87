// Package wire has the JSON of the HTTP API, which the server and the command line share.
package wire

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// The limits of a request.
const (
	// MaxBodyBytes bounds every body but a batch's, and an update's, which may have two payloads.
	MaxBodyBytes   = 512 << 10
	MaxUpdateBytes = 2 * MaxBodyBytes
	MaxBatchBytes  = 16 << 20
	MaxBatchItems  = 1000
	// MaxDepth bounds how deep a payload may nest.
	MaxDepth        = 64
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// ScheduleRequest is the body of POST /v1/schedule. A single action needs one of At and After, and a series one of Cron, RRule and Every.
// Write it with [Marshal], which keeps the payload byte for byte.
type ScheduleRequest struct {
	Kind        string      `json:"kind"`
	Key         string      `json:"key"`
	At          time.Time   `json:"at,omitzero"`
	After       *Duration   `json:"after,omitempty"`
	ID          string      `json:"id,omitempty"`
	IssuedAt    time.Time   `json:"issued_at,omitzero"`
	Mode        action.Mode `json:"mode,omitempty"`
	Grace       *Duration   `json:"grace,omitempty"`
	StartWithin *Duration   `json:"start_within,omitempty"`
	GiveUpAfter *Duration   `json:"give_up_after,omitempty"`
	MaxWait     *Duration   `json:"max_wait,omitempty"`
	// Window is a pointer, so that the empty text can turn a kind's default off. Its zone is TimeZone.
	Window   *string         `json:"window,omitempty"`
	Item     string          `json:"item,omitempty"`
	MaxItems *int            `json:"max_items,omitempty"`
	Tenant   string          `json:"tenant,omitempty"`
	Tags     action.Tags     `json:"tags,omitzero"`
	Payload  json.RawMessage `json:"payload,omitempty"`

	// Priority is a pointer so that normal can take the place of a kind's default.
	Priority *action.Priority `json:"priority,omitempty"`

	Cron     string         `json:"cron,omitempty"`
	RRule    string         `json:"rrule,omitempty"`
	Every    Interval       `json:"every,omitzero"`
	TimeZone string         `json:"tz,omitempty"`
	Until    time.Time      `json:"until,omitzero"`
	Count    *int           `json:"count,omitempty"`
	CatchUp  action.CatchUp `json:"catch_up,omitempty"`
	Jitter   *Duration      `json:"jitter,omitempty"`

	// Sequence takes the place of At and After.
	Sequence []Step `json:"sequence,omitzero"`
}

// BatchRequest is the body of POST /v1/schedule/batch. Write it with [Marshal].
type BatchRequest struct {
	Items []ScheduleRequest `json:"items"`
}

// CancelRequest is the body of POST /v1/cancel.
type CancelRequest struct {
	Kind     string    `json:"kind"`
	Key      string    `json:"key"`
	ID       string    `json:"id,omitempty"`
	Tenant   string    `json:"tenant,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
	Item     string    `json:"item,omitempty"`
	Force    bool      `json:"force,omitempty"`
	Seal     bool      `json:"seal,omitempty"`
	Reason   string    `json:"reason,omitempty"`
}

// RescheduleRequest is the body of POST /v1/reschedule. It needs one of At and After.
type RescheduleRequest struct {
	Kind   string    `json:"kind"`
	Key    string    `json:"key"`
	ID     string    `json:"id,omitempty"`
	Tenant string    `json:"tenant,omitempty"`
	At     time.Time `json:"at,omitzero"`
	After  *Duration `json:"after,omitempty"`
	// IfVersion is a pointer so that 0 is refused, and never means no condition.
	IfVersion *int64 `json:"if_version,omitempty"`
}

// UpdateRequest is the body of POST /v1/update. Write it with [Marshal], which keeps the payload byte for byte.
type UpdateRequest struct {
	Kind    string          `json:"kind"`
	Key     string          `json:"key"`
	ID      string          `json:"id,omitempty"`
	Tenant  string          `json:"tenant,omitempty"`
	Payload json.RawMessage `json:"payload"`
	// IfVersion is as in a [RescheduleRequest]. RequestID and Base need it.
	IfVersion *int64 `json:"if_version,omitempty"`
	// RequestID makes the request safe to send again.
	RequestID string `json:"request_id,omitempty"`
	// Base is the payload as the caller's type wrote it before the edit. Only what differs from it is then changed.
	Base json.RawMessage `json:"base,omitempty"`
}

// RetryRequest is the body of POST /v1/retry.
type RetryRequest struct {
	Kind   string `json:"kind"`
	Key    string `json:"key"`
	ID     string `json:"id,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	// Force also retries an action that is superseded.
	Force bool `json:"force,omitempty"`
	// Now also ends a backoff or a snooze.
	Now bool `json:"now,omitempty"`
}

// ActionRequest is the body of POST /v1/compensate.
type ActionRequest struct {
	Kind   string `json:"kind"`
	Key    string `json:"key"`
	ID     string `json:"id,omitempty"`
	Tenant string `json:"tenant,omitempty"`
}

// KeyRequest names a key.
type KeyRequest struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
}

// KindRequest is the body of POST /v1/pause and /v1/resume.
type KindRequest struct {
	Kind string `json:"kind"`
	// Key narrows it to one key. It is a pointer so that an empty key is sent and refused, and never means the whole kind.
	Key *string `json:"key,omitempty"`
	// The rest goes only with a Key, except that a resume with a Tenant alone ends that tenant's wait for a busy service.
	// For makes a pause that of the key's countdown, and not of its series.
	Tenant   string    `json:"tenant,omitempty"`
	IssuedAt time.Time `json:"issued_at,omitzero"`
	For      *Duration `json:"for,omitempty"`
	// Series makes a resume that of the key's series, even while its countdown is paused.
	Series bool `json:"series,omitempty"`
}

// CleaningPauseRequest is the body of POST /v1/cleaning/pause. A For of 0 resumes.
type CleaningPauseRequest struct {
	For Duration `json:"for"`
}

// RepairRequest is the body of POST /v1/repair, which may also have none.
type RepairRequest struct{}

// CommandWith returns what the request asks for. What it leaves out comes from
// its kind's defaults, and a duration of zero is not left out.
func (r ScheduleRequest) CommandWith(kind command.Defaults) command.Command {
	when, invalid := r.when()
	defaults := command.DefaultsFor(kind, when, r.Mode)
	return command.Command{
		Operation: command.Schedule, Kind: r.Kind, Key: r.Key, ID: r.ID, IssuedAt: r.IssuedAt, Payload: r.Payload,
		Terms: rules.Terms{
			Tenant:      r.Tenant,
			Tags:        rules.StoredTags(r.Tags),
			Grace:       r.Grace.or(defaults.Grace),
			StartWithin: r.StartWithin.or(defaults.StartWithin),
			GiveUpAfter: r.GiveUpAfter.or(defaults.GiveUpAfter),
			MaxWait:     r.MaxWait.or(defaults.MaxWait),
			MaxItems:    r.maxItemsOr(defaults.MaxItems),
			Window:      r.window(defaults),
			WindowZone:  r.windowZone(defaults, when),
			Priority:    *cmp.Or(r.Priority, &defaults.Priority),
		},
		Mode: cmp.Or(r.Mode, defaults.Mode), Item: r.Item, When: when, Invalid: cmp.Or(invalid, r.checkMaxItems()),
		OwnGiveUp: r.GiveUpAfter != nil,
	}
}

// Command returns what the request asks for.
func (r CancelRequest) Command() command.Command {
	return command.Command{
		Operation: command.Cancel, Kind: r.Kind, Key: r.Key, ID: r.ID, Terms: rules.Terms{Tenant: r.Tenant},
		IssuedAt: r.IssuedAt, Force: r.Force, Seal: r.Seal, Reason: r.Reason, Item: r.Item,
	}
}

// Command returns what the request asks for.
func (r RescheduleRequest) Command() command.Command {
	c := command.Command{Operation: command.Reschedule, Kind: r.Kind, Key: r.Key, ID: r.ID, Terms: rules.Terms{Tenant: r.Tenant}}
	c.IfVersion = r.IfVersion
	c.When, c.Invalid = fireTime(r.At, r.After)
	return c
}

// Command returns what the request asks for.
func (r UpdateRequest) Command() command.Command {
	return command.Command{
		Operation: command.Update, Kind: r.Kind, Key: r.Key, ID: r.ID, Terms: rules.Terms{Tenant: r.Tenant},
		Payload: r.Payload, IfVersion: r.IfVersion, RequestID: r.RequestID,
	}
}

// Command returns what the request asks for.
func (r RetryRequest) Command() command.Command {
	return command.Command{Operation: command.Retry, Kind: r.Kind, Key: r.Key, ID: r.ID, Terms: rules.Terms{Tenant: r.Tenant}, Now: r.Now, Force: r.Force}
}

func (d *Duration) orZero() time.Duration { return d.or(0) }

func (d *Duration) or(absent time.Duration) time.Duration {
	if d == nil {
		return absent
	}
	return time.Duration(*d)
}

func fireTime(at time.Time, after *Duration) (rules.When, error) {
	switch {
	case after == nil && at.IsZero():
		return rules.When{}, input.Refuse("at", "or after is needed, to give the fire time")
	case after == nil:
		return rules.At(at), nil
	case at.IsZero():
		return rules.After(time.Duration(*after)), nil
	}
	return rules.When{}, input.Refuse("at", "and after are both given; give only one")
}
