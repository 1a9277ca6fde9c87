package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/telemetry"
)

// UnknownOutcomeError says that a command may have been recorded, and how to repeat it. Package scheduler has its public form.
type UnknownOutcomeError struct {
	ID       string
	IssuedAt time.Time
	Err      error
}

func (e *UnknownOutcomeError) Error() string {
	if e.IssuedAt.IsZero() {
		return e.Err.Error() + "; look at the key's timeline before you repeat it"
	}
	text := e.Err.Error() + "; it is safe to repeat"
	if e.ID != "" {
		text += fmt.Sprintf(" with id %q", e.ID)
	}
	return text + " with issued_at " + e.IssuedAt.UTC().Format(time.RFC3339Nano)
}

func (e *UnknownOutcomeError) Unwrap() error { return e.Err }

// Execute is the way of every user's command: check it, have the log decide and record it, and return the decision.
func (e *Engine) Execute(ctx context.Context, c command.Command) (rules.Decision, error) {
	ctx, cancel := e.commandContext(ctx)
	defer cancel()
	call := e.begin(ctx, &c)
	if call.Err == nil {
		call.Decision, call.Err = e.write(ctx, c.Kind, c.Key, call.Command)
		e.compareAndDeclare(ctx, &call)
	}
	decision, err := e.end(ctx, &call)
	if err != nil {
		return decision, err
	}
	return decision, e.endWaitsFor(ctx, &c, decision)
}

// write has the log decide and record a checked command. Some commands need more than the log does.
func (e *Engine) write(ctx context.Context, kind, key string, command rules.Command) (decision rules.Decision, err error) {
	if schedule, ok := asKeep(command); ok {
		return e.Guard.Keep(ctx, kind, key, schedule)
	}
	if update, ok := command.(rules.Update); ok {
		return e.update(ctx, kind, key, update)
	}
	if skip, ok := command.(rules.Skip); ok {
		return e.skip(ctx, kind, key, skip)
	}
	if _, erasing := command.(rules.Erase); erasing {
		unread := eventlog.Blank(e.Log.Locate(kind, key), kind, key)
		_, decision, err = e.Operations.Erase(ctx, unread, e.Log.ChangeOf(command))
		return decision, err
	}
	_, decision, err = e.Log.Execute(ctx, kind, key, command)
	return decision, err
}

// asKeep returns a command as a schedule, and reports whether it is one in the mode keep.
func asKeep(command rules.Command) (rules.Schedule, bool) {
	schedule, ok := command.(rules.Schedule)
	return schedule, ok && schedule.Mode == action.ModeKeep
}

// commandContext gives a command its deadline, and a clock that can be trusted.
func (e *Engine) commandContext(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := WithDeadline(ctx)
	e.monitor.beforeCommand(ctx)
	return ctx, cancel
}

// call is a command between its check and its answer.
type call struct {
	eventlog.Call
	kind, id string
	issuedAt time.Time
	span     telemetry.Span
	// reserved is the storage that was set aside for a schedule.
	reserved int64
}

// begin starts the span, checks the command, and reserves room for a schedule.
func (e *Engine) begin(ctx context.Context, c *command.Command) (begun call) {
	// A command from the outbox belongs to the trace that wrote it.
	ctx = telemetry.WithTraceContext(ctx, c.TraceParent, c.TraceState)
	ctx, begun.span = e.telemetry.StartCommand(ctx, string(c.Operation), c.Kind, c.Key)
	c.TraceParent, c.TraceState = telemetry.TraceContext(ctx)
	if c.Baggage == "" {
		c.Baggage = e.BaggageOf(ctx, c)
	}
	begun.Command, begun.Err = e.checkAndEncode(ctx, c)
	begun.kind, begun.Key, begun.id, begun.issuedAt = c.Kind, c.Key, c.ID, c.IssuedAt
	if begun.Err == nil && (c.Operation == command.Schedule || c.Operation == command.Update) {
		begun.Err = e.reserve(ctx, c, &begun)
	}
	return begun
}

// checkAndEncode checks first, so that the codec never gets a kind or a key that is refused.
func (e *Engine) checkAndEncode(ctx context.Context, c *command.Command) (rules.Command, error) {
	now := e.Now()
	if fake := e.FakeTime(); fake != nil {
		fake.adjust(c, now)
	}
	if c.Reason != "" {
		if _, err := new(*c).Check(now); err != nil {
			return nil, err
		}
		e.EncodeReason(ctx, c)
	}
	checked, err := c.Check(now)
	if schedule, ok := checked.(rules.Schedule); ok && err == nil && c.When.IsSequence() {
		checked, err = e.stepsForLog(ctx, c, schedule)
	}
	if schedule, ok := checked.(rules.Schedule); ok && err == nil && c.Import != nil && c.Mode == action.ModeDigest {
		return e.encodeImportedItems(ctx, c, schedule)
	}
	if err != nil || len(c.Payload) == 0 {
		return checked, err
	}
	c.Payload, err = e.payloadForLog(ctx, c)
	switch with := checked.(type) {
	case rules.Schedule:
		with.Payload, with.Encoded = c.Payload, command.IsEncoded(c.Payload)
		return with, err
	case rules.Update:
		with.Payload, with.Encoded = c.Payload, command.IsEncoded(c.Payload)
		return with, err
	}
	return checked, err
}

// BaggageOf returns the baggage to store with a command. It is empty unless the command is a schedule and the user has turned baggage on.
func (e *Engine) BaggageOf(ctx context.Context, c *command.Command) string {
	if !e.telemetry.Baggage || c.Operation != command.Schedule {
		return ""
	}
	kept, dropped := telemetry.Baggage(ctx, rules.MaxBaggageBytes)
	if dropped > 0 {
		e.Namespace.Logger.WarnContext(ctx, "a schedule's baggage is over 1 KiB, so some of it is left out", "kind", c.Kind, "key", c.Key, "members_left_out", dropped)
	}
	return kept
}

func (e *Engine) reserve(ctx context.Context, c *command.Command, begun *call) error {
	cost := broker.Cost(len(c.Key), len(c.Payload)) + costOfSteps(c)
	err := e.monitor.reserve(ctx, cost)
	if trigger, ok := begun.Command.(rules.Schedule); ok && err != nil && c.Mode == action.ModeDebounce {
		if cost = broker.TriggerCost(len(c.Key), len(c.Payload)); e.monitor.reserveTrigger(cost) {
			trigger.InPlaceOnly = true
			begun.Command, err = trigger, nil
		}
	}
	if err == nil {
		begun.reserved = cost
	}
	return err
}

// end ends the span, and tells a running handler if it is to stop.
func (e *Engine) end(ctx context.Context, c *call) (rules.Decision, error) {
	e.monitor.release(c.reserved)
	if errors.Is(c.Err, rules.ErrNewAction) {
		c.Err = e.monitor.full()
	}
	c.span.EndCommand(ctx, c.Decision.Outcome, c.Decision.Action().ID, c.Err)
	switch {
	case errors.Is(c.Err, eventlog.ErrUnknownOutcome):
		return rules.Decision{}, &UnknownOutcomeError{ID: c.id, IssuedAt: c.issuedAt, Err: c.Err}
	case c.Err != nil:
		return rules.Decision{}, c.Err
	case slices.ContainsFunc(c.Decision.Events, func(event rules.Event) bool { return event.Type == action.TaskStopRequested }):
		e.Log.AskToStop(c.kind, c.Key)
	}
	return e.decodeAnswers(ctx, c.kind, c.Key, c.Decision), nil
}
