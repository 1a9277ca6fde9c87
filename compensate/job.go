package compensate

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
)

// ErrNotFinished says that a step has no output because it has not finished.
// An undo gets it for the step that was under way.
var ErrNotFinished = errors.New("the step has not finished")

// Job is what a step or its undo gets.
type Job[T any] struct {
	action.Action
	// Payload is as it was scheduled.
	Payload T
	// Step is the name of the step that runs, or is being undone. The number of a step of a sequence is Action.Step.
	Step string

	journal journal
}

// BusinessKey is the idempotency key of this step or undo, the same on every
// attempt: the action's, and then ":step:NAME" or ":undo:NAME".
func (j *Job[T]) BusinessKey() string {
	if j.State == action.StateCompensating {
		return j.Action.BusinessKey() + ":undo:" + j.Step
	}
	return j.Action.BusinessKey() + ":step:" + j.Step
}

// Output returns what a finished step returned, in this attempt or an earlier
// one, decoded from JSON. For any other step, the error is [ErrNotFinished].
//
//	chargeID, err := compensate.Output[string](job, "charge")
func Output[V, T any](job *Job[T], step string) (output V, err error) {
	switch e := job.journal.find(step); {
	case !e.Finished:
		err = ErrNotFinished
	case e.Output != nil:
		err = cmp.Or(command.CheckPayloadType[V](), command.DecodeWhole(e.Output, &output))
	}
	if err != nil {
		return output, fmt.Errorf("the output of step %q: %w", step, err)
	}
	return output, nil
}
