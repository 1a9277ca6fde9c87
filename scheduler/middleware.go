package scheduler

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/input"
)

var errNoNext = errors.New("unless: Next can be called only once, and only on a Call that a scheduler made")

// Middleware wraps every attempt of a handler or an undo, and also each step of package compensate.
// It calls [Call.Next] to go on. The error that it returns is the result of the attempt or the step.
type Middleware func(ctx context.Context, call *Call) error

// Use adds middleware for all kinds in this process. The first that is added is the outermost. It may
// be called before or after [Kind.Handle], and during [Scheduler.Run], for the attempts that start later.
func (s *Scheduler) Use(middleware ...Middleware) error {
	chain := make([]attempt.Middleware, len(middleware))
	for i, m := range middleware {
		if m == nil {
			return input.Refuse("middleware", "is nil")
		}
		chain[i] = m.call
	}
	s.engine().Middleware.Add(chain...)
	return nil
}

func (m Middleware) call(ctx context.Context, a *attempt.Running, step string, next func(context.Context) error) error {
	call := &Call{Action: a.Action, Step: step, Undo: a.Undo, LastAttempt: a.Last, attempt: a}
	call.next.Store(&next)
	return m(ctx, call)
}

// Call is an attempt or a step, as [Middleware] sees it. The payload has not been decoded yet.
type Call struct {
	action.Action
	// Step is the name of a step of package compensate. It is empty for the attempt as a whole.
	// The number of a step of a [Sequence] is Action.Step.
	Step string
	// Undo says that it is the undo that runs.
	Undo bool
	// LastAttempt says that [MaxAttempts] allows no retry if this attempt fails. A snooze still runs it again.
	LastAttempt bool

	attempt *attempt.Running
	next    atomic.Pointer[func(context.Context) error]
}

// BusinessKey is the idempotency key that the handler, the step or the undo gets from its job.
func (c *Call) BusinessKey() string {
	switch key := c.Action.BusinessKey(); {
	case c.Undo && c.Step != "":
		return key + ":undo:" + c.Step
	case c.Undo:
		return key + ":undo"
	case c.Step != "":
		return key + ":step:" + c.Step
	default:
		return key
	}
}

// Next runs the rest of the middleware, and then decodes the payload and runs the
// handler, or runs the step. If one of those panics, it returns a [*PanicError]. Call
// it at most once, and do not return from the middleware before Next has returned.
func (c *Call) Next(ctx context.Context) (err error) {
	// A second run would begin from the progress that the first began from, and so repeat finished steps.
	next := c.next.Swap(nil)
	if next == nil {
		return errNoNext
	}
	defer func() {
		if value := recover(); value != nil {
			panicked := &PanicError{Value: value, Stack: debug.Stack()}
			c.attempt.LogPanic(ctx, panicked.Error(), panicked.Stack)
			err = panicked
		}
	}()
	return (*next)(ctx)
}

// PanicError is a panic as [Middleware] sees it. It is retried like any other error.
type PanicError struct {
	// Value is what was passed to panic.
	Value any
	// Stack is that of the goroutine when it panicked.
	Stack []byte
}

// Error leaves out the stack.
func (e *PanicError) Error() string { return fmt.Sprint("panic: ", e.Value) }

// IsPermanent reports whether a handler's error fails its action at once. That is so
// if it wraps a [Permanent] error and no snooze, since a snooze takes precedence.
func IsPermanent(err error) bool {
	_, permanent := errors.AsType[*attempt.PermanentError](err)
	_, snoozed := AsSnooze(err)
	return permanent && !snoozed
}

// SnoozeInfo describes the snooze that [AsSnooze] found.
type SnoozeInfo struct {
	// After is how long the action waits before it runs again.
	After time.Duration
	// KindBusy and TenantBusy say that the snooze came from the
	// function of that name, and so holds back other actions too.
	KindBusy, TenantBusy bool
}

// AsSnooze finds a [Snooze], a [KindBusy] or a [TenantBusy] in a handler's error.
func AsSnooze(err error) (SnoozeInfo, bool) {
	snooze, ok := errors.AsType[*attempt.SnoozeError](err)
	if !ok {
		return SnoozeInfo{}, false
	}
	return SnoozeInfo{After: snooze.For, KindBusy: snooze.Holds == attempt.HoldKind, TenantBusy: snooze.Holds == attempt.HoldTenant}, true
}
