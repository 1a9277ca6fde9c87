package subscriptions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

const (
	defaultConcurrency = 32
	maxConcurrency     = 1000
	defaultMinBackoff  = time.Second
	// defaultMaxBackoff is far below a delivery's, as one event that waits holds back others.
	defaultMaxBackoff = time.Minute
)

// Spec describes a subscription. Package subscription explains the fields.
type Spec struct {
	Name                   string
	Kinds                  []string
	Types                  []action.EventType
	FromStart              bool
	Skip                   []string
	Concurrency            int
	MinBackoff, MaxBackoff time.Duration
	// Send makes one try, of a bounded length. Its error is stored and shown, so it has no secret and no user's text.
	Send func(context.Context, Event) error
}

// Event is what a subscription sends.
type Event struct {
	// ID is the same each time, and no other event has it.
	ID        string
	Namespace string
	Data      wire.SubscriptionEvent
}

// Check returns the first mistake. The error's field is the name of the setting in a configuration file.
func (s Spec) Check() error {
	if err := input.ValidateName("name", s.Name); err != nil {
		return err
	}
	for _, kind := range s.Kinds {
		if input.ValidateName("kind", kind) != nil {
			return input.Refuse("kinds", "has %.64q, but a kind has 1 to 64 letters, digits, '_' or '-'", kind)
		}
	}
	for _, event := range s.Types {
		if !slices.Contains(action.EventTypes(), event) {
			return input.Refuse("types", "has %.64q, which is not one of %v", event, action.EventTypes())
		}
	}
	switch {
	case s.Kinds != nil && len(s.Kinds) == 0:
		return input.Refuse("kinds", "is an empty list; leave it out to choose every kind")
	case s.Types != nil && len(s.Types) == 0:
		return input.Refuse("types", "is an empty list; leave it out to choose every event")
	case slices.Contains(s.Skip, ""):
		return input.Refuse("skip", "has an empty id")
	case s.Concurrency < 0 || s.Concurrency > maxConcurrency:
		return input.Refuse("concurrency", "must be 1 to %d, not %d", maxConcurrency, s.Concurrency)
	case s.MinBackoff < 0:
		return input.Refuse("min_backoff", "must not be negative")
	case s.MaxBackoff != 0 && s.MaxBackoff < s.MinBackoff:
		return input.Refuse("max_backoff", "must be at least min_backoff, which is %s", s.MinBackoff)
	}
	return nil
}

// Chooses reports whether the subscription sends this type of event for this kind.
func (s Spec) Chooses(kind string, event action.EventType) bool {
	return (s.Kinds == nil || slices.Contains(s.Kinds, kind)) && (s.Types == nil || slices.Contains(s.Types, event))
}

// completed returns a copy with the defaults filled in, which shares no list with the caller.
func (s Spec) completed() Spec {
	s.Kinds = slices.Clone(s.Kinds)
	s.Types = slices.Clone(s.Types)
	s.Skip = slices.Clone(s.Skip)
	s.Concurrency = cmp.Or(s.Concurrency, defaultConcurrency)
	s.MaxBackoff = cmp.Or(s.MaxBackoff, max(s.MinBackoff, defaultMaxBackoff))
	s.MinBackoff = cmp.Or(s.MinBackoff, min(s.MaxBackoff, defaultMinBackoff))
	return s
}
