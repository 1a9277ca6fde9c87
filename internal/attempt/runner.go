package attempt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/nats-io/nuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/telemetry"
)

// Handler runs one attempt.
type Handler func(context.Context, *Running) error

// Policy says how a kind's attempts are run.
type Policy struct {
	Terms      rules.Start   // What every claim records, so that any process can end the attempt.
	Do, Undo   Handler       // Undo is nil unless the terms are undoable.
	Timeout    time.Duration // It is 0 for no limit.
	Middleware *Chain
}

// Runner runs one kind's handlers in this process, each under a lease that it renews.
type Runner struct {
	Claims
	Policy
	Clock     clock.Clock
	Logger    *slog.Logger
	Telemetry *telemetry.Telemetry
	// OnBusy is told of a snooze that holds back other actions, before the attempt ends and frees its slot.
	OnBusy func(context.Context, action.Action, *SnoozeError)
	// OnFailure, if it is set, is told of each error that has been recorded.
	OnFailure func(a action.Action, problem string)

	running sync.Map // Its keys are *Running.
	snoozes snoozeLog
}

// Running is one attempt in this process. Its exported fields do not change while the handler runs.
type Running struct {
	rules.Attempt
	Payload, Progress []byte
	// Output is what the handler left, if this is its undo.
	Output []byte

	runner     *Runner
	token      Token
	recording  context.Context
	middleware []Middleware
	// undecoded says that the codec could not read the input, so the attempt's error cannot quote it.
	undecoded bool
	pending   pendingOutput
	lease
}

// Hooks are the caller's part in an attempt.
type Hooks struct {
	// CaughtUp goes with the claim: see [rules.Start].
	CaughtUp time.Time
	// AfterClaim gets the claim's outcome.
	AfterClaim func(eventlog.Record, error)
	// BeforeStart is called just before the handler. An error from it fails the attempt.
	BeforeStart func(context.Context) error
	// AfterHandler is called before the result is recorded, if the handler is in this process.
	AfterHandler func()
}

// Run claims what is due on a timeline, runs the handler and records the result. The handler's context ends
// with handling. The writes after the claim go on until recording ends, so that a shutdown can still be recorded.
func (r *Runner) Run(handling, recording context.Context, seen eventlog.Record, hooks Hooks) {
	a := &Running{runner: r, recording: recording, token: Token{Kind: seen.Timeline.Kind, Key: seen.Timeline.Key, Claim: nuid.Next()}}
	r.running.Store(a, nil) // Before the claim, so that no request to stop is missed.
	defer r.running.Delete(a)
	record, err := r.Claim(handling, a.token, seen, r.termsWith(hooks))
	hooks.AfterClaim(record, err)
	if attempt, ok := record.Timeline.Attempt(a.token.Claim); ok {
		a.Attempt, a.last = attempt, record
		a.run(handling, seen, hooks)
	}
}

func (r *Runner) termsWith(hooks Hooks) rules.Start {
	terms := r.Terms
	terms.CaughtUp = hooks.CaughtUp
	return terms
}

// RenewNow renews a key's attempts ahead of time. A renewal is how an attempt learns that a cancel has asked it to stop.
func (r *Runner) RenewNow(key string) {
	for running := range r.running.Range {
		if a := running.(*Running); a.token.Key == key {
			a.renewSoon()
		}
	}
}

func (a *Running) run(ctx context.Context, seen eventlog.Record, hooks Hooks) {
	r := a.runner
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	a.startRenewing(end)
	a.Action = r.Store.Coder.DecodeAction(ctx, a.Action)

	result := rules.Finish{Ending: rules.EndError, Error: "the handler ended its goroutine"}
	defer func() {
		a.stopRenewing()
		hooks.AfterHandler()
		if output := a.pending.take(); result.Ending == rules.EndSuccess {
			result.Output = output
		}
		a.finish(result)
	}()
	loaded, err := history.Load(ctx, r.Store, seen, a.Attempt)
	a.Payload, a.Progress, a.Output = loaded.Payload, loaded.Progress, loaded.Output
	if err == nil {
		err = hooks.BeforeStart(ctx)
	}
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		result = r.resultOf(ctx, err)
		return
	}

	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout, errTimedOut)
		defer cancel()
	}
	a.renewUntilDeadline(ctx)
	traced, span := r.Telemetry.StartAttempt(ctx, a.Attempt, loaded.Scheduled, r.Clock.Now().Sub(seen.Timeline.RunAt()))
	defer func() {
		if panicked := recover(); panicked != nil {
			result.Error = fmt.Sprint("panic: ", panicked)
			a.LogPanic(traced, result.Error, debug.Stack())
		}
		problem := result.Error
		if result.Ending == rules.EndSnooze {
			problem = "" // A snooze is not a failure, whatever its cause.
		}
		span.EndAttempt(traced, result.Ending, problem)
	}()
	err = a.callMiddleware(traced)
	if snooze, ok := errors.AsType[*SnoozeError](err); ok && snooze.Holds != HoldAction {
		r.OnBusy(ctx, a.Action, snooze)
	}
	result = r.resultOf(ctx, err)
}

// decode replaces the payload, the progress and the output as they are stored with what the user gave.
func (a *Running) decode(ctx context.Context) (err error) {
	coder := a.runner.Store.Coder
	if a.Payload, err = coder.DecodePayload(ctx, a.token.Kind, a.token.Key, a.Payload); err == nil && a.ProgressEncoded {
		a.Progress, err = coder.DecodeProgress(ctx, a.token.Kind, a.token.Key, a.Progress)
	}
	if err == nil {
		a.Output, err = coder.DecodeOutput(ctx, a.token.Kind, a.token.Key, a.Output)
	}
	a.undecoded = err != nil
	return err
}

func (a *Running) callHandler(ctx context.Context) error {
	if err := a.decode(ctx); err != nil {
		return err
	}
	switch {
	case !a.Undo:
		return a.runner.Do(ctx, a)
	case a.runner.Undo != nil:
		return a.runner.Undo(ctx, a)
	}
	return errors.New("this worker's handler has no undo")
}

func (a *Running) finish(result rules.Finish) {
	ctx, r := a.recording, a.runner
	stored := result
	// The error that names a missing key must be readable without it.
	if !a.undecoded || coding.IsEncodedText(result.Error) {
		stored = r.encoded(ctx, a.token, result)
	}
	record, err := r.Finish(ctx, a.token, a.last, stored)
	switch after, _ := record.Timeline.Action(a.Action.ID); {
	case err != nil:
		r.Logger.WarnContext(ctx, "the end of an attempt was not recorded", a.logArgs("ending", result.Ending, "error", err)...)
	case result.Ending != rules.EndSnooze && result.Error != "":
		r.Logger.WarnContext(ctx, "an attempt failed", a.logArgs("state", after.State, "error", result.Error)...)
		if r.OnFailure != nil {
			r.OnFailure(a.Action, result.Error)
		}
	case result.Ending == rules.EndSnooze && after.SnoozeCause != "": // A snooze with no cause is just a way to wait.
		now := r.Clock.Now()
		if count := r.snoozes.add(now); count > 0 {
			r.Logger.WarnContext(ctx, "an action is snoozed", a.logArgs(
				"cause", input.ClipText(result.Error, input.MaxSnoozeCauseBytes),
				"snoozed_for", max(0, now.Sub(after.SnoozedSince)).Round(time.Second), "snoozes_of_kind", count)...)
		}
	}
}

func (a *Running) logArgs(more ...any) []any {
	return append([]any{"kind", a.token.Kind, "key", a.token.Key, "id", a.Action.ID, "attempt", a.Action.Attempt}, more...)
}
