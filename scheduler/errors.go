package scheduler

import (
	"errors"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

// Errors of commands. Input that breaks a limit gets an [*action.InputError].
var (
	// ErrStorageFull says that the broker has no room for the command. New schedules
	// get it early, so that cancels and completions still go through.
	ErrStorageFull = eventlog.ErrStorageFull
	// ErrNotFound says that an action is not, or no longer, remembered.
	ErrNotFound = eventlog.ErrNotFound
)

// Causes with which a handler's context ends, as [context.Cause] gives them.
// After a timeout, the cause matches [context.DeadlineExceeded].
var (
	// ErrStopped says that a cancel or a request for the undo has stopped the action.
	ErrStopped = attempt.ErrStopped
	// ErrShutdown says that Run's shutdown timeout has passed.
	ErrShutdown = attempt.ErrShutdown
	// ErrLeaseLost says that the lease could not be renewed, so another worker may take the action.
	ErrLeaseLost = rules.ErrLeaseLost
)

// UnknownOutcomeError says that a command was sent, and that the call ended
// before it could learn whether the command was recorded.
//
// Give a schedule, a cancel, a skip or a change of a countdown again, with [ID] and [IssuedAt] set to whichever
// of these are not zero. That does nothing twice. The other commands have no stamp, so a repeat
// counts as a new one: first look at [Kind.Timeline].
type UnknownOutcomeError struct {
	// ID and IssuedAt are those that the command used.
	ID       string
	IssuedAt time.Time
	// Err says what ended the call.
	Err error
}

// Error says how to repeat the command.
func (e *UnknownOutcomeError) Error() string { return new(engine.UnknownOutcomeError(*e)).Error() }

// Unwrap returns Err.
func (e *UnknownOutcomeError) Unwrap() error { return e.Err }

// Permanent marks a handler's error as one that no retry will mend: the action
// fails at once. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &attempt.PermanentError{Err: err}
}

// Snooze, returned from a handler, runs the action again after d without using up an attempt.
//
// To say why, wrap it or join it with another error. The rest of the text is
// logged, and is the action's SnoozeCause for as long as it keeps snoozing:
//
//	return errors.Join(err, scheduler.Snooze(time.Minute))
func Snooze(d time.Duration) error { return &attempt.SnoozeError{For: d} }

// KindBusy is a [Snooze] that also holds back the kind's other actions for d, in every process.
// Return it when the service that the handler calls has asked for a pause, as with an HTTP 429.
func KindBusy(d time.Duration) error { return &attempt.SnoozeError{For: d, Holds: attempt.HoldKind} }

// TenantBusy is like [KindBusy], but holds back only the kind's actions that have the same [Tenant] as this one.
func TenantBusy(d time.Duration) error {
	return &attempt.SnoozeError{For: d, Holds: attempt.HoldTenant}
}

func publicError(err error) error {
	if unknown, ok := errors.AsType[*engine.UnknownOutcomeError](err); ok {
		return &UnknownOutcomeError{ID: unknown.ID, IssuedAt: unknown.IssuedAt, Err: unknown.Err}
	}
	return err
}
