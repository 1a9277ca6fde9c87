package scheduler

import (
	"context"
	"errors"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/command"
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
	output   []byte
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

// SetOutput leaves a value with the action, such as the id that a provider gave to a message. It is stored as JSON
// with the completion, and only if this attempt succeeds. A later call replaces it, and nil removes it.
//
// A value that JSON cannot hold, or that takes over 16 KiB, gets an [*action.InputError] and changes nothing.
// The error is [Permanent], so a handler that returns it fails its action, and does not repeat its work.
// An undo cannot set an output. Do not call it concurrently.
func (j *Job[T]) SetOutput(value any) error {
	output, err := command.EncodeOutput(value)
	if err == nil && j.attempt != nil {
		err = j.attempt.SetOutput(output)
	}
	if err != nil {
		return Permanent(err)
	}
	j.output = output
	return nil
}

// Output returns the JSON that this attempt has set. In an undo, it returns what the handler left. It is nil for none.
func (j *Job[T]) Output() []byte { return slices.Clone(j.output) }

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
