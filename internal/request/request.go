// Package request turns a caller's options into a checked command. The scheduler
// gives that command at once, and the outbox stores it for later.
package request

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/telemetry"
)

// Options has all that options can say about a command.
type Options struct {
	ID          string
	HasID       bool
	IssuedAt    time.Time
	Stamped     bool
	Mode        action.Mode
	Grace       time.Duration
	StartWithin time.Duration
	Force, Seal bool
	Reason      string
}

// Option is what every option has in common.
type Option interface{ apply(*Options) }

// Setter is the one implementation of [Option].
type Setter func(*Options)

func (s Setter) apply(o *Options) { s(o) }

// Apply returns o after the options. A nil option is skipped.
func Apply[O Option](o Options, options []O) (Options, error) {
	for _, option := range options {
		if Option(option) != nil {
			option.apply(&o)
		}
	}
	if o.HasID && o.ID == "" {
		// Taken for no id, it would widen a cancel to the whole key.
		return o, rules.Refuse("id", "must be 1 to 128 bytes long, not 0")
	}
	return o, nil
}

func (o Options) stamp(now time.Time) time.Time {
	if o.Stamped {
		return o.IssuedAt
	}
	return now
}

// Defaults is embedded in a scheduler's kind, to which it adds nothing that users can see.
type Defaults struct{ options Options }

func (d *Defaults) defaults() Options { return d.options }

// NewDefaults checks a kind's name and the defaults of its schedules.
func NewDefaults[O Option](kind string, options []O, now time.Time) (Defaults, error) {
	o, err := Apply(Options{}, options)
	sample := rules.Schedule{ID: kind, IssuedAt: now, When: rules.At(now), Mode: o.Mode, Grace: o.Grace, StartWithin: o.StartWithin}
	return Defaults{o}, cmp.Or(err, rules.Validate(kind, kind, sample, now))
}

// Kind is a scheduler's kind.
type Kind interface {
	Name() string
	withDefaults
}

type withDefaults interface{ defaults() Options }

// Schedule returns the command that makes an action, as part of the context's trace.
func Schedule[T any, O Option](ctx context.Context, kind Kind, key string, payload T, when rules.When, options []O, now time.Time) (rules.Schedule, error) {
	o, err := Apply(kind.defaults(), options)
	if err != nil {
		return rules.Schedule{}, err
	}
	command := rules.Schedule{
		ID: o.ID, GeneratedID: !o.HasID, IssuedAt: o.stamp(now), Unstamped: !o.Stamped,
		When: when, Mode: o.Mode, Grace: o.Grace, StartWithin: o.StartWithin,
	}
	command.TraceParent, command.TraceState = telemetry.TraceContext(ctx)
	if command.Payload, err = encodePayload(payload); err != nil {
		return rules.Schedule{}, err
	}
	if command.GeneratedID {
		id, err := uuid.NewV7()
		if err != nil {
			return rules.Schedule{}, fmt.Errorf("unless: make an id: %w", err)
		}
		command.ID = id.String()
	}
	return command, rules.Validate(kind.Name(), key, command, now)
}

// Cancel returns the command that takes actions back.
func Cancel[O Option](kind Kind, key string, options []O, now time.Time) (rules.Cancel, error) {
	o, err := Apply(Options{}, options)
	command := rules.Cancel{ID: o.ID, IssuedAt: o.stamp(now), Unstamped: !o.Stamped, Force: o.Force, Seal: o.Seal, Reason: o.Reason}
	return command, cmp.Or(err, rules.Validate(kind.Name(), key, command, now))
}
