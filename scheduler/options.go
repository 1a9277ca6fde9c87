package scheduler

import (
	"time"

	"github.com/unless/unless/action"
)

// At is the fire time t. A time in the past runs at once.
func At(t time.Time) action.When { return action.At(t) }

// After is the fire time that lies d after the command's stamp: after the user's
// click if the command has [IssuedAt], and otherwise after the call.
func After(d time.Duration) action.When { return action.After(d) }

// request has all that options can say about a command.
type request struct {
	id          string
	hasID       bool
	issuedAt    time.Time
	stamped     bool
	mode        action.Mode
	grace       time.Duration
	startWithin time.Duration
	force, seal bool
	reason      string
}

type option interface{ apply(*request) }

// ScheduleOption is an option of [Kind.Schedule].
type ScheduleOption interface {
	option
	forSchedule()
}

// CancelOption is an option of [Kind.Cancel].
type CancelOption interface {
	option
	forCancel()
}

// DefaultOption is a [ScheduleOption] that [Define] can also make a kind's default.
type DefaultOption interface {
	ScheduleOption
	forDefine()
}

// StampOption is an option of both [Kind.Schedule] and [Kind.Cancel].
type StampOption interface {
	ScheduleOption
	CancelOption
}

// ActionOption names one action. Every command but Erase takes it.
type ActionOption interface {
	StampOption
	forAction()
}

// setter is every kind of option. Each constructor's result type says where it may go.
type setter func(*request)

func (s setter) apply(r *request) { s(r) }
func (setter) forSchedule()       {}
func (setter) forCancel()         {}
func (setter) forDefine()         {}
func (setter) forAction()         {}

// ID names an action, in 1 to 128 bytes of text. On a schedule it makes a repeat
// harmless; without it, the action gets a UUIDv7. On other commands it picks that action alone.
func ID(id string) ActionOption {
	return setter(func(r *request) { r.id, r.hasID = id, true })
}

// IssuedAt stamps a command with the time at which the user gave it. Stamps,
// not the order of arrival, then decide. A stamp may be at most a minute ahead.
//
// A command without one is stamped now, and counts as later than all that came before it.
func IssuedAt(t time.Time) StampOption {
	return setter(func(r *request) { r.issuedAt, r.stamped = t, true })
}

// Mode says what a schedule does about the other actions of its key. The default is [action.ModeReplace].
func Mode(mode action.Mode) DefaultOption {
	return setter(func(r *request) { r.mode = mode })
}

// Grace holds the start back until d after the fire time, or after the schedule's
// arrival if that is later. A cancel that was issued in time but travels slowly
// then still wins. The cut-off for cancels stays the fire time.
func Grace(d time.Duration) DefaultOption {
	return setter(func(r *request) { r.grace = d })
}

// StartWithin gives an action up as missed if it has not started within d of its
// fire time. It must be longer than the grace. Zero, the default, means no limit.
func StartWithin(d time.Duration) DefaultOption {
	return setter(func(r *request) { r.startWithin = d })
}

// Force makes a cancel also stop actions that have fired, are running or are parked.
func Force() CancelOption { return setter(func(r *request) { r.force = true }) }

// Seal makes a cancel cover every action of the key, later ones too, for as long
// as the cancel is remembered: "this order is paid".
func Seal() CancelOption { return setter(func(r *request) { r.seal = true }) }

// Reason is recorded with a cancel, cut to 1 KiB.
func Reason(text string) CancelOption { return setter(func(r *request) { r.reason = text }) }

// with returns r after the options. A nil option is skipped.
func with[O option](r request, options []O) (request, error) {
	for _, o := range options {
		if option(o) != nil {
			o.apply(&r)
		}
	}
	if r.hasID && r.id == "" {
		// Taken for no id, it would widen a cancel to the whole key.
		return r, invalid("id", "must be 1 to 128 bytes long, not 0")
	}
	return r, nil
}

func (r request) stamp(now time.Time) time.Time {
	if r.stamped {
		return r.issuedAt
	}
	return now
}
