package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

var (
	// ErrStopped is the cause with which a handler's context ends when a cancel stops it.
	ErrStopped = errors.New("unless: the action was asked to stop")

	errTimedOut = fmt.Errorf("unless: the handler timed out: %w", context.DeadlineExceeded)
	errNoUndo   = errors.New("this worker's handler has no undo")
)

// PermanentError fails an action without further attempts.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// Attempt is one claimed run of a handler. Its exported fields do not change while the handler runs.
type Attempt struct {
	rules.Attempt
	Payload, Progress []byte

	pool       *pool
	shift      *shift
	key, claim string
	renewal
}

// run runs the handler and records how it ended. The record is the one that the hint led to.
func (a *Attempt) run(seen eventlog.Record, awaitTurn func(context.Context) error) {
	w := a.pool.worker
	ctx, end := context.WithCancelCause(a.shift.handling)
	defer end(nil)
	a.holdLease(end)

	finish := rules.Finish{Claim: a.claim, Ending: rules.EndError, Error: "the handler ended its goroutine"}
	defer func() {
		a.releaseLease()
		a.record(finish)
	}()
	input, err := w.Store.Load(ctx, seen, a.Attempt)
	if a.Payload, a.Progress = input.Payload, input.Progress; err == nil {
		err = awaitTurn(ctx)
	}
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		finish = a.ending(ctx, err)
		return
	}

	if timeout := a.pool.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errTimedOut)
		defer cancel()
	}
	a.renewUntilDeadline(ctx)
	traced, span := w.Telemetry.StartAttempt(ctx, a.Attempt, input.Scheduled, w.Clock.Now().Sub(seen.Timeline.RunAt()))
	defer func() {
		if panicked := recover(); panicked != nil {
			finish.Error = fmt.Sprint("panic: ", panicked)
			w.Namespace.Logger.ErrorContext(traced, "a handler panicked", a.logArgs("error", finish.Error, "stack", string(debug.Stack()))...)
		}
		problem := finish.Error
		if finish.Ending == rules.EndSnooze {
			problem = "" // A snooze is not a failure, whatever its cause.
		}
		span.EndAttempt(traced, finish.Ending, problem)
	}()
	finish = a.ending(ctx, a.handler()(traced, a))
}

func (a *Attempt) handler() Handler {
	switch {
	case !a.Undo:
		return a.pool.Do
	case a.pool.Undo != nil:
		return a.pool.Undo
	default:
		return func(context.Context, *Attempt) error { return errNoUndo }
	}
}

func (a *Attempt) ending(ctx context.Context, err error) rules.Finish {
	finish := rules.Finish{Claim: a.claim, Ending: rules.EndSuccess}
	if err == nil {
		return finish
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, ErrShutdown) {
		finish.Ending = rules.EndShutdown
		return finish
	}
	if snooze, ok := errors.AsType[*SnoozeError](err); ok {
		finish.Ending, finish.Snooze, finish.Error = rules.EndSnooze, snooze.For, snooze.causeIn(err)
		return finish
	}
	finish.Ending, finish.Error = rules.EndError, cmp.Or(err.Error(), "the handler returned an error with no text")
	if errors.Is(cause, errTimedOut) {
		finish.Error = fmt.Sprintf("timed out after %s: %s", a.pool.Timeout, err)
	}
	if errors.Is(cause, rules.ErrLeaseLost) {
		finish.Ending = rules.EndLost
	} else if _, ok := errors.AsType[*PermanentError](err); ok {
		finish.Ending = rules.EndPermanent
	}
	return finish
}

// record writes the ending. It keeps trying, since a result that is not recorded means another run.
func (a *Attempt) record(finish rules.Finish) {
	ctx, w := a.shift.recording, a.pool.worker
	for backoff := (retry.Backoff{}); ; {
		record, _, err := w.Store.ExecuteAfter(ctx, a.last, finish)
		if err == nil {
			if now, _ := record.Timeline.Action(a.Action.ID); finish.Ending == rules.EndSnooze {
				a.logSnooze(ctx, now)
			} else if finish.Error != "" {
				w.Namespace.Logger.WarnContext(ctx, "an attempt failed", a.logArgs("state", now.State, "error", finish.Error)...)
			}
			return
		}
		hopeless := errors.Is(err, rules.ErrLeaseLost) || errors.Is(err, eventlog.ErrNewerFormat) || w.Namespace.Conn.IsClosed()
		if hopeless || backoff.Wait(ctx) != nil {
			w.Namespace.Logger.WarnContext(ctx, "the end of an attempt was not recorded", a.logArgs("ending", finish.Ending, "error", err)...)
			return
		}
	}
}

func (a *Attempt) logArgs(more ...any) []any {
	return append([]any{"kind", a.pool.kind, "key", a.key, "id", a.Action.ID, "attempt", a.Action.Attempt}, more...)
}
