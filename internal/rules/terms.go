package rules

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// Terms are the options of a schedule that stay with what it makes. They go as one value from the command to its event,
// and from there to an action, to a debounced action, or to a series and each of its occurrences.
type Terms struct {
	Grace       time.Duration `json:"grace,omitempty" cbor:"3,keyasint,omitempty"`
	StartWithin time.Duration `json:"start_within,omitempty" cbor:"4,keyasint,omitempty"`
	GiveUpAfter time.Duration `json:"give_up_after,omitempty" cbor:"5,keyasint,omitempty"`
	MaxWait     time.Duration `json:"max_wait,omitempty" cbor:"6,keyasint,omitempty"`
	MaxItems    int           `json:"max_items,omitempty" cbor:"60,keyasint,omitempty"`
	Tenant      string        `json:"tenant,omitempty" cbor:"7,keyasint,omitempty"`
	Tags        Tags          `json:"tags,omitzero" cbor:"8,keyasint,omitzero"`
	// Window is the hours in which attempts may start, by the clock of WindowZone.
	Window     string `json:"window,omitempty" cbor:"70,keyasint,omitempty"`
	WindowZone string `json:"window_tz,omitempty" cbor:"71,keyasint,omitempty"`

	Priority action.Priority `json:"priority,omitzero" cbor:"75,keyasint,omitempty"`
}

func (t Terms) validate() error {
	err := cmp.Or(
		input.ValidateSpan("grace", t.Grace),
		input.ValidateSpan("start_within", t.StartWithin),
		input.ValidateSpan("give_up_after", t.GiveUpAfter),
		input.ValidateSpan("max_wait", t.MaxWait),
		input.ValidateLabels(t.Tenant, t.Tags.View()),
		t.validateWindow(),
		validatePriority(t.Priority),
	)
	switch {
	case err != nil:
		return err
	case t.StartWithin > 0 && t.Grace >= t.StartWithin:
		return input.Refuse("grace", "(%s) must be shorter than start_within (%s)", t.Grace, t.StartWithin)
	case t.GiveUpAfter > 0 && t.Grace >= t.GiveUpAfter:
		return input.Refuse("grace", "(%s) must be shorter than give_up_after (%s)", t.Grace, t.GiveUpAfter)
	}
	return nil
}

// labelled reports whether there is a tenant or a tag.
func (t *Terms) labelled() bool { return t.Tenant != "" || t.Tags != Tags{} }

// Stamp says when a user gave a command.
type Stamp struct {
	IssuedAt time.Time `json:"issued_at,omitzero" cbor:"1,keyasint,omitzero"`
	// Unstamped says that the caller gave no time. IssuedAt is then that of the call,
	// and the command counts as later than all that is already on the timeline.
	Unstamped bool `json:"unstamped,omitempty" cbor:"2,keyasint,omitempty"`
}

func (s Stamp) inUTC() Stamp {
	s.IssuedAt = s.IssuedAt.UTC()
	return s
}

// raisedTo returns the stamp after a later command. The time never goes back, as that of an unstamped one could.
func (s Stamp) raisedTo(next Stamp) Stamp {
	next.IssuedAt = later(s.IssuedAt, next.IssuedAt)
	return next
}
