package engine

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Operation has the fields of scheduler.Operation, which explains them.
type Operation struct {
	ID       string
	IssuedAt time.Time
	Done     bool
	Outcomes map[action.Outcome]int
}

func operationOf(op rules.Operation) Operation {
	view := Operation{ID: op.ID, IssuedAt: op.IssuedAt, Done: op.Done(), Outcomes: map[action.Outcome]int{}}
	for _, count := range op.Outcomes {
		view.Outcomes[count.Outcome] = count.N
	}
	return view
}

// ExecuteAll begins a cancel-all or an erase-all, and returns once that is durable.
func (e *Engine) ExecuteAll(ctx context.Context, c command.Command) (Operation, error) {
	ctx, cancel := e.commandContext(ctx)
	defer cancel()
	if !c.Operation.SelectsMany() {
		return Operation{}, input.Refuse("operation", "must be cancel_all or erase_all, not %.32q", c.Operation)
	}
	call := e.begin(ctx, &c)
	var op rules.Operation
	if call.Err == nil {
		op, call.Err = e.beginOperation(ctx, &c)
	}
	if call.Err == nil {
		call.Decision.Outcome = action.Registered
	}
	if _, err := e.end(ctx, &call); err != nil {
		return Operation{}, err
	}
	return operationOf(op), nil
}

// executeAny answers an operation with the outcome registered, since its steps come later.
func (e *Engine) executeAny(ctx context.Context, c command.Command) (rules.Decision, error) {
	if !c.Operation.SelectsMany() {
		return e.Execute(ctx, c)
	}
	if _, err := e.ExecuteAll(ctx, c); err != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Outcome: action.Registered}, nil
}

func (e *Engine) beginOperation(ctx context.Context, checked *command.Command) (rules.Operation, error) {
	begin, err := checked.Begin()
	if err != nil {
		return rules.Operation{}, err
	}
	return e.Operations.Begin(ctx, begin)
}

// Operation returns an operation as it stands, or [eventlog.ErrNotFound].
func (e *Engine) Operation(ctx context.Context, id string) (Operation, error) {
	ctx, cancel := WithDeadline(ctx)
	defer cancel()
	if err := input.ValidateID(id); err != nil {
		return Operation{}, err
	}
	op, err := e.Operations.Get(ctx, id)
	if err != nil {
		return Operation{}, err
	}
	return operationOf(op), nil
}

// AwaitOperation returns an operation once it is done, and does its work if need be. With an error it returns the operation as it last stood, if known.
func (e *Engine) AwaitOperation(ctx context.Context, id string) (Operation, error) {
	if err := input.ValidateID(id); err != nil {
		return Operation{}, err
	}
	e.monitor.beforeCommand(ctx)
	op, err := e.Operations.Await(ctx, id)
	if errors.Is(err, eventlog.ErrUnknownOutcome) && ctx.Err() != nil {
		err = ctx.Err() // A step that was cut short is taken again, so the caller has nothing to repeat.
	}
	if op.ID == "" {
		return Operation{}, err
	}
	return operationOf(op), err
}
