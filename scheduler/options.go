package scheduler

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// When is a fire time, as [At] and [After] make it, a [Sequence] of them, or a series,
// as [Cron], [RRule], [Every] and [EveryMonths] do. Its zero value is refused.
type When rules.When

// At is the fire time t. A time in the past runs at once, but one over 10 years ago is refused.
func At(t time.Time) When { return When(rules.At(t)) }

// After is the fire time that lies d after the command's stamp: after the user's
// click if the command has [IssuedAt], and otherwise after the call.
func After(d time.Duration) When { return When(rules.After(d)) }

// ScheduleOption is an option of [Kind.Schedule].
type ScheduleOption interface {
	command.Option
	forSchedule()
}

// CancelOption is an option of [Kind.Cancel] and [Scheduler.CancelAll].
type CancelOption interface {
	command.Option
	forCancel()
}

// KindOption is a [ScheduleOption] that [Define] can also make a kind's default.
type KindOption interface {
	ScheduleOption
	forDefine()
}

// StampOption is an option of the commands that have a stamp: [Kind.Schedule],
// [Kind.Cancel], [Kind.Skip], [Kind.PauseCountdown], [Kind.ResumeCountdown], [Kind.Erase],
// [Scheduler.CancelAll] and [Scheduler.EraseAll].
type StampOption interface {
	ScheduleOption
	CancelOption
}

// RetryOption is an option of [Kind.Retry] and [Kind.RetryNow].
type RetryOption interface {
	command.Option
	forRetry()
}

// ForceOption is an option of a cancel or a retry.
type ForceOption interface {
	CancelOption
	RetryOption
}

// ChangeOption is an option of [Kind.Update] and [Kind.Reschedule].
type ChangeOption interface {
	command.Option
	forChange()
}

// ActionOption names one action. Schedule, Cancel and the commands about one action take it.
type ActionOption interface {
	StampOption
	RetryOption
	ChangeOption
	forAction()
}

// KeyOption is an option of every command on one key.
type KeyOption interface {
	ActionOption
	forKey()
}

// setter is every kind of option. Each constructor's result type says where it may go.
type setter struct{ command.Setter }

func (setter) forSchedule() {}
func (setter) forCancel()   {}
func (setter) forDefine()   {}
func (setter) forRetry()    {}
func (setter) forChange()   {}
func (setter) forAction()   {}
func (setter) forKey()      {}

// ID names an action, in 1 to 128 bytes of text. On a schedule it makes a repeat
// harmless; without it, the action gets a UUIDv7. On other commands it picks that action alone.
func ID(id string) ActionOption {
	return setter{func(c *command.Command) { c.ID, c.HasID = id, true }}
}

// IfVersion changes an action only if it still has the [action.Action.Version] that you read. Otherwise
// the outcome is [action.Conflict], with the action as it is now. No action has the version 0, which is refused.
func IfVersion(version int64) ChangeOption {
	return setter{func(c *command.Command) { c.IfVersion = &version }}
}

// IssuedAt stamps a command with the time at which the user gave it. Stamps,
// not the order of arrival, then decide. A stamp may be at most a minute ahead.
//
// A command without one is stamped now, and counts as later than all that came before it.
func IssuedAt(t time.Time) StampOption {
	return setter{func(c *command.Command) { c.IssuedAt, c.Stamped = t, true }}
}

// Mode says what a schedule does about the other actions of its key. The default is [action.ModeReplace].
func Mode(mode action.Mode) KindOption {
	return setter{func(c *command.Command) { c.Mode = mode }}
}

// Grace holds the start back until d after the fire time, or after the schedule's
// arrival if that is later. A cancel that was issued in time but travels slowly
// then still wins. The cut-off for cancels stays the fire time.
func Grace(d time.Duration) KindOption {
	return setter{func(c *command.Command) { c.Grace = d }}
}

// StartWithin gives an action up as missed if it has not started within d of its
// fire time. It must be longer than the grace. Zero, the default, means no limit.
func StartWithin(d time.Duration) KindOption {
	return setter{func(c *command.Command) { c.StartWithin = d }}
}

// GiveUpAfter starts no attempt once d has passed since the fire time, retries and snoozes included. The action is
// then missed, or aborted if it had started. An attempt that is running may finish, and undos are exempt.
// It must be longer than the grace. Zero, the default, means no limit.
func GiveUpAfter(d time.Duration) KindOption {
	return setter{func(c *command.Command) { c.GiveUpAfter, c.OwnGiveUp = d, true }}
}

// MaxWait makes an action fire at most d after the stamp of its first trigger or item, however many
// follow. It needs [action.ModeDebounce] or [action.ModeDigest]. Zero, the default, means no limit.
func MaxWait(d time.Duration) KindOption {
	return setter{func(c *command.Command) { c.MaxWait = d }}
}

// Priority says which due actions start first, within the kind and among the kinds that have one [SharedRate].
// One start in 20 goes to a lower priority, so that none starves. The default is [action.PriorityNormal].
func Priority(priority action.Priority) KindOption {
	return setter{func(c *command.Command) { c.Priority = priority }}
}

// Tenant names the customer that the action belongs to, in up to 128 bytes of text. A kind's due actions are
// shared fairly among its tenants.
//
// A key belongs to one tenant while it has that tenant's live or parked action, series or
// seal. A command that names another tenant is refused. One that names none is not checked.
func Tenant(name string) KeyOption { return setter{func(c *command.Command) { c.Tenant = name }} }

// Tags adds tags, such as "patient:7", by which actions can be listed, cancelled and erased across kinds and keys.
// An action may have 8, each of 1 to 128 bytes of text.
func Tags(tags ...string) ScheduleOption {
	return setter{func(c *command.Command) { c.Tags = rules.NewTags(append(c.Tags.List(), tags...)...) }}
}

// Force makes a cancel also stop actions that have fired, are running or are parked.
// It makes a retry also run an action that is superseded.
func Force() ForceOption { return setter{func(c *command.Command) { c.Force = true }} }

// Seal makes a cancel cover every action of the key, later ones too, for as long
// as the cancel is remembered: "this order is paid". A series that it ends stays ended until the key is erased.
func Seal() CancelOption { return setter{func(c *command.Command) { c.Seal = true }} }

// Reason is recorded with a cancel, cut to 1 KiB.
func Reason(text string) CancelOption { return setter{func(c *command.Command) { c.Reason = text }} }
