// Package command has the one form of a user's command. Go options, HTTP bodies and
// outbox rows all become a [Command], which is checked once and handed to the rules.
package command

import (
	"cmp"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Operation says what a command asks for.
type Operation string

// The operations.
const (
	Schedule   Operation = "schedule"
	Cancel     Operation = "cancel"
	Reschedule Operation = "reschedule"
	Retry      Operation = "retry"
	Compensate Operation = "compensate"
	Erase      Operation = "erase"
	Update     Operation = "update"
	Skip       Operation = "skip"
	// Pause and Resume are about a key's series or its countdown. The pause of a whole kind is not in the log.
	Pause  Operation = "pause"
	Resume Operation = "resume"
)

// Command is what a user asks of one key. Its JSON is the command column of an outbox row of format 1 or 2.
type Command struct {
	Kind    string `json:"-"`
	Key     string `json:"-"`
	Payload []byte `json:"-"`

	Operation   Operation   `json:"operation"`
	ID          string      `json:"id,omitempty"`
	IssuedAt    time.Time   `json:"issued_at"`
	DueAt       time.Time   `json:"due_at,omitzero"`
	Mode        action.Mode `json:"mode,omitempty"`
	Force       bool        `json:"force,omitempty"`
	Seal        bool        `json:"seal,omitempty"`
	Reason      string      `json:"reason,omitempty"`
	TraceParent string      `json:"traceparent,omitempty"`
	TraceState  string      `json:"tracestate,omitempty"`
	Baggage     string      `json:"baggage,omitempty"`
	// Of the terms, a command that is no schedule has only the tenant, or a selector.
	rules.Terms
	// ReasonEncoded says that the codec has made Reason, as it does for an outbox row.
	ReasonEncoded bool `json:"reason_encoded,omitempty"`
	// Recurrence replaces When, if it is set.
	Recurrence *rules.Recurrence `json:"recurrence,omitempty"`
	// ZoneOfFrom is the zone in which the From of Recurrence was given.
	ZoneOfFrom string `json:"zone_of_from,omitempty"`

	// PauseOf and For are those of a [rules.Pause].
	PauseOf rules.PauseOf  `json:"-"`
	For     *time.Duration `json:"-"`
	// Item names an item of a digest. HasItem is to it what HasID is to the id.
	Item    string `json:"-"`
	HasItem bool   `json:"-"`
	// SeriesID limits a cancel to that series.
	SeriesID string `json:"-"`
	// Now makes a retry also end a backoff or a snooze.
	Now bool `json:"-"`
	// IfVersion is the condition of an update or a reschedule. [rules.Update] explains RequestID and NothingToEdit.
	IfVersion     *int64 `json:"-"`
	RequestID     string `json:"-"`
	NothingToEdit bool   `json:"-"`
	// When is the fire time as the user gave it. DueAt replaces it, if that is set. A skip may have neither.
	When rules.When `json:"-"`
	// Import is set for a schedule that comes from an export.
	Import *rules.Import `json:"-"`
	// HasID and Stamped tell an id or a stamp that was given as the zero value, which is refused, from none.
	HasID   bool `json:"-"`
	Stamped bool `json:"-"`
	// Invalid is a refusal that was found while the command was built. [Command.Check] returns it.
	Invalid error `json:"-"`
	// OwnGiveUp is as in a [rules.Schedule].
	OwnGiveUp bool `json:"-"`
}

// Check gives the command the id and stamp that it lacks, and returns it as the rules take it, if they accept it.
// A cancel-all or an erase-all is not for the rules of one key, so it gives nil: see [Command.Begin].
func (c *Command) Check(now time.Time) (rules.Command, error) {
	if !utf8.ValidString(c.Reason) {
		return nil, input.Refuse("reason", "is not valid UTF-8")
	}
	if err := c.checkItem(); err != nil {
		return nil, err
	}
	if c.Operation.SelectsMany() {
		return nil, c.checkAll(now)
	}
	if c.HasID && c.ID == "" {
		// Taken for no id, it would widen a cancel to the whole key.
		return nil, input.Refuse("id", "must be 1 to 128 bytes long, not 0")
	}
	if c.Operation == Erase && c.ID != "" {
		return nil, input.Refuse("id", "names one action, but an erase is of the whole key")
	}
	if c.PauseOf == rules.OfCountdown && c.ID != "" {
		return nil, input.Refuse("id", "names one action, but a %s is of the whole key", c.Operation)
	}
	if c.Operation == Erase && c.Stamped && c.IssuedAt.IsZero() {
		// Taken for no stamp, it would widen the erase to what was issued later.
		return nil, input.Refuse("issued_at", "must not be the zero time")
	}
	c.HasID, c.Stamped = c.ID != "", c.Stamped || !c.IssuedAt.IsZero()
	if !c.Stamped && c.needsStamp() {
		c.IssuedAt = now
	}
	id := c.ID
	if !c.HasID && c.Operation == Schedule {
		generated, err := uuid.NewV7()
		if err != nil {
			return nil, fmt.Errorf("unless: make an id: %w", err)
		}
		// The id of a series is not kept in the command. A repeat must bring a new one, so that no occurrence's id is used twice.
		if id = generated.String(); !c.Repeats() {
			c.ID = id
		}
	}
	checked := c.forRules(id)
	return checked, cmp.Or(c.Invalid, rules.Validate(c.Kind, c.Key, checked, now))
}

func (c *Command) needsStamp() bool {
	if c.Operation == Pause || c.Operation == Resume {
		return c.PauseOf != rules.OfSeries
	}
	return c.Operation == Schedule || c.Operation == Cancel || c.Operation == Skip
}

// Repeats reports whether the command declares a series.
func (c *Command) Repeats() bool { return c.Recurrence != nil || c.When.Repeats() }

func (c *Command) stamp() rules.Stamp {
	return rules.Stamp{IssuedAt: c.IssuedAt, Unstamped: !c.Stamped}
}

func (c *Command) forRules(id string) rules.Command {
	when := c.When
	switch {
	case c.Recurrence != nil:
		when = rules.StoredRepeat(*c.Recurrence, c.ZoneOfFrom)
	case !c.DueAt.IsZero() && !when.IsSequence():
		when = rules.At(c.DueAt)
	}
	switch c.Operation {
	case Schedule:
		return rules.Schedule{
			ID: id, GeneratedID: !c.HasID, Stamp: c.stamp(), Terms: c.Terms, When: when, Mode: c.Mode,
			Item: c.Item, Payload: c.Payload, Encoded: IsEncoded(c.Payload),
			TraceParent: c.TraceParent, TraceState: c.TraceState, Baggage: c.Baggage, Import: c.Import,
			OwnGiveUp: c.OwnGiveUp,
		}
	case Update:
		return rules.Update{
			ID: c.ID, Tenant: c.Tenant, Payload: c.Payload, Encoded: IsEncoded(c.Payload),
			IfVersion: c.IfVersion, RequestID: c.RequestID, NothingToEdit: c.NothingToEdit,
		}
	case Skip:
		return rules.Skip{IssuedAt: c.IssuedAt, At: c.DueAt, Tenant: c.Tenant}
	case Pause, Resume:
		return rules.Pause{Resume: c.Operation == Resume, Of: c.PauseOf, Tenant: c.Tenant, Stamp: c.stamp(), For: c.For}
	case Cancel:
		return rules.Cancel{
			ID: c.ID, Tenant: c.Tenant, Stamp: c.stamp(), Force: c.Force, Seal: c.Seal, Reason: c.Reason,
			Item: c.Item, SeriesID: c.SeriesID,
		}
	case Reschedule:
		return rules.Reschedule{ID: c.ID, Tenant: c.Tenant, When: when, IfVersion: c.IfVersion}
	case Retry:
		return rules.Retry{ID: c.ID, Tenant: c.Tenant, Now: c.Now, Force: c.Force}
	case Compensate:
		return rules.Compensate{ID: c.ID, Tenant: c.Tenant}
	case Erase:
		return rules.Erase{IssuedAt: c.IssuedAt, Tenant: c.Tenant}
	}
	return nil
}
