package command

import (
	"cmp"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// Option is what all of a scheduler's options have in common.
type Option interface{ apply(*Command) }

// Setter is the one implementation of [Option].
type Setter func(*Command)

func (s Setter) apply(c *Command) { s(c) }

// With returns the command after the options. A nil option is skipped.
func With[O Option](c Command, options []O) Command {
	for _, option := range options {
		if Option(option) != nil {
			option.apply(&c)
		}
	}
	return c
}

// Defaults is embedded in a scheduler's kind, to which it adds nothing that users can see.
type Defaults struct{ schedule Command }

func (d *Defaults) defaults() Command { return d.schedule }

// DefaultsOf returns those of a scheduler's kind.
func DefaultsOf(kind interface{ defaults() Command }) Defaults { return Defaults{kind.defaults()} }

// NewDefaults checks a kind's name and the defaults of its schedules.
func NewDefaults[O Option](kind string, options []O, now time.Time) (Defaults, error) {
	schedule := With(Command{Operation: Schedule, Kind: kind}, options)
	sample := schedule
	sample.Key, sample.ID, sample.When = kind, "sample", rules.At(now)
	if sample.Window != "" && sample.WindowZone == "" {
		sample.WindowZone = "UTC" // Each schedule is to give its own.
	}
	if sample.Mode == action.ModeDigest {
		sample.Item = "sample"
	}
	_, err := sample.Check(now)
	return Defaults{schedule}, err
}

// DefaultsFor returns the defaults that apply to a schedule. Mode is its own, or empty.
func DefaultsFor(kind Defaults, when rules.When, mode action.Mode) Command {
	ownMode := func(c *Command) { c.Mode = cmp.Or(mode, c.Mode) }
	return applicable(kind.schedule, when, []Setter{ownMode})
}

func applicable[O Option](defaults Command, when rules.When, options []O) Command {
	defaults.OwnGiveUp = false
	if when.IsSequence() {
		defaults.Mode = ""
	}
	if when.Repeats() {
		defaults.Mode = ""
		defaults.Window = ""
	}
	if With(defaults, options).Window == "" {
		defaults.WindowZone = ""
	}
	// The defaults of max_wait and max_items are only for the modes that take them.
	mode := With(defaults, options).Mode
	if mode != action.ModeDebounce && mode != action.ModeDigest {
		defaults.MaxWait = 0
	}
	if mode != action.ModeDigest {
		defaults.MaxItems = 0
	}
	return defaults
}

// NewSchedule returns a schedule of a scheduler's kind.
func NewSchedule[T any, O Option](kind interface{ defaults() Command }, key string, payload T, when rules.When, options []O) Command {
	c := With(applicable(kind.defaults(), when, options), options)
	c.Key, c.When = key, when
	c.Payload, c.Invalid = EncodePayload(payload)
	return c
}
