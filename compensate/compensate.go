// Package compensate runs an action as named steps, each with its own undo. For a
// single handler with an undo, [scheduler.Kind.HandleWithUndo] is enough.
//
// The undo runs when a cancel that was issued in time arrives after the start,
// when [scheduler.Kind.Compensate] asks for it, and when the action fails for
// good or is aborted. It is durable, retried like a handler, and recorded as events.
package compensate

import (
	"context"
	"slices"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/scheduler"
)

const maxSteps = 32

// Step is one part of an action. After a crash, the one Do or Undo that was under
// way runs again, so make each idempotent on [Job.BusinessKey].
type Step[T any] struct {
	// Name is 1 to 64 letters, digits, '_' or '-'. It is stored with the action
	// and is part of the business key, so keep it for good.
	Name string
	// Do returns an output, or nil. That is saved as JSON, for [Output]. The outputs of
	// one action may total 12 KiB; beyond that it fails for good. Errors are as a handler's.
	Do func(ctx context.Context, job *Job[T]) (output any, err error)
	// Undo must cope with a Do that did only part of its work, or none. If it is
	// nil, the action can no longer be undone once this step is about to begin.
	Undo func(ctx context.Context, job *Job[T]) error
	// SetsOutput makes what Do returns the output of the whole action, as [scheduler.Job.SetOutput]
	// does, even if a later attempt completes the action. At most one step may have it.
	SetsOutput bool
}

// HandleSteps sets a kind's handler to 1 to 32 steps, which run in order. A step
// that has finished is not repeated. Undos run in the reverse of the order in
// which the steps ran, from the one that was under way.
//
// The options are for the action as a whole: one attempt, with one timeout, runs
// all the steps that are left.
//
// A deploy may add or reorder steps. An action that has begun a step which this
// process does not have gets an error, and is retried.
func HandleSteps[T any](kind *scheduler.Kind[T], steps []Step[T], options ...scheduler.HandleOption) error {
	p := plan[T](slices.Clone(steps))
	if err := p.validate(); err != nil {
		return err
	}
	if kind == nil {
		return input.Refuse("kind", "is nil")
	}
	return kind.HandleWithUndo(p.do, p.undo, options...)
}

func (p plan[T]) validate() error {
	if len(p) == 0 || len(p) > maxSteps {
		return input.Refuse("steps", "must number 1 to %d, not %d", maxSteps, len(p))
	}
	for i, step := range p {
		if err := input.ValidateName("step name", step.Name); err != nil {
			return err
		}
		if _, repeated := p[:i].find(step.Name); repeated {
			return input.Refuse("step name", "%q is used twice", step.Name)
		}
		if step.Do == nil {
			return input.Refuse("step", "%q has no Do", step.Name)
		}
		setsOutput := func(s Step[T]) bool { return s.SetsOutput }
		if step.SetsOutput && slices.ContainsFunc(p[:i], setsOutput) {
			return input.Refuse("step", "%q has SetsOutput, as an earlier step does, but an action has one output", step.Name)
		}
	}
	return nil
}
