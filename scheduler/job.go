package scheduler

import (
	"context"
	"errors"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/attempt"
)

var errNotRunning = errors.New("unless: this job was not made by a scheduler, so it has nowhere to save")

// Job is what a handler gets: the action, with its Key, DueAt and Attempt, and its payload.
// Attempt counts from 1, and does not rise after a snooze or a shutdown.
type Job[T any] struct {
	action.Action
	// Payload is as it was scheduled.
	Payload T

	attempt  *attempt.Running
	progress []byte
}

// BusinessKey is the idempotency key of the job's effect, the same on every
// attempt: "kind:key:fire time", and then ":undo" for an undo.
func (j *Job[T]) BusinessKey() string {
	if j.State == action.StateCompensating {
		return j.Action.BusinessKey() + ":undo"
	}
	return j.Action.BusinessKey()
}

// Progress returns what this attempt or an earlier one last saved, or nil.
func (j *Job[T]) Progress() []byte { return j.progress }

// SaveProgress records up to 16 KiB for later attempts, and for the undo. The end of
// the context does not stop it, so that finished work is not forgotten. It takes
// no longer than the lease. Do not call it concurrently.
func (j *Job[T]) SaveProgress(ctx context.Context, progress []byte) error {
	if j.attempt == nil {
		return errNotRunning
	}
	progress = append([]byte{}, progress...)
	if err := j.attempt.Save(ctx, progress, false); err != nil {
		return err
	}
	j.progress = slices.Clip(progress)
	return nil
}

// EndUndo records that the action can no longer be undone. Call it before doing
// what cannot be taken back, and do that only if it returns nil. It returns
// [ErrStopped] if a cancel came first.
func (j *Job[T]) EndUndo(ctx context.Context) error {
	if j.attempt == nil {
		return errNotRunning
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := j.attempt.Save(ctx, nil, true); err != nil {
		return err
	}
	j.Undoable = false
	return nil
}
