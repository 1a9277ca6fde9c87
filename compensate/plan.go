package compensate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/scheduler"
)

// plan is a kind's steps as this process has them.
type plan[T any] []Step[T]

func (p plan[T]) find(name string) (Step[T], bool) {
	if i := slices.IndexFunc(p, func(step Step[T]) bool { return step.Name == name }); i >= 0 {
		return p[i], true
	}
	return Step[T]{}, false
}

func (p plan[T]) do(ctx context.Context, job *scheduler.Job[T]) error {
	j, err := load(job.Progress())
	if err != nil {
		return err
	}
	// If the step was renamed, carrying on would repeat it under another business key.
	for _, e := range j {
		if _, known := p.find(e.Name); !known {
			return fmt.Errorf("the action has begun step %q, which this process does not have", e.Name)
		}
	}
	for _, step := range p {
		if !j.find(step.Name).Finished {
			j, err = step.run(ctx, job, j)
		}
		// An output lasts for one attempt, so each takes it from the journal.
		if err == nil && step.SetsOutput {
			err = job.SetOutput(j.find(step.Name).Output)
		}
		if err != nil {
			return fmt.Errorf("step %s: %w", step.Name, err)
		}
	}
	return save(ctx, job, j)
}

// run leaves its result unsaved: one write ends this step and begins the next.
func (s Step[T]) run(ctx context.Context, job *scheduler.Job[T], before journal) (journal, error) {
	j := before.begun(s.Name, s.Undo != nil)
	if err := s.begin(ctx, job, j); err != nil {
		// The step before stays finished, and this one is not to be undone.
		return nil, errors.Join(err, save(ctx, job, before))
	}
	var output any
	err := attempt.RunStep(ctx, s.Name, func(ctx context.Context) (err error) {
		output, err = s.Do(ctx, s.job(job, j))
		return err
	})
	if err != nil {
		return nil, err
	}
	// A retry would repeat the effect, only to be refused again.
	j, err = j.finished(output)
	return j, scheduler.Permanent(err)
}

// begin records the step before it can have any effect, and fails if the attempt is to end.
func (s Step[T]) begin(ctx context.Context, job *scheduler.Job[T], j journal) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := save(ctx, job, j); err != nil {
		return err
	}
	if s.Undo == nil && job.Undoable {
		return job.EndUndo(ctx)
	}
	// A save that finds a request to stop ends the context.
	return context.Cause(ctx)
}

func (p plan[T]) undo(ctx context.Context, job *scheduler.Job[T]) error {
	j, err := load(job.Progress())
	if err != nil {
		return err
	}
	for i, e := range slices.Backward(j) {
		// A step without an undo cannot have run, or the action would not be undone.
		if e.Undone || !e.HasUndo {
			continue
		}
		step, _ := p.find(e.Name)
		if step.Undo == nil {
			return fmt.Errorf("the action has begun step %q, for which this process has no undo", e.Name)
		}
		if err = context.Cause(ctx); err == nil {
			err = attempt.RunStep(ctx, step.Name, func(ctx context.Context) error { return step.Undo(ctx, step.job(job, j)) })
		}
		if err != nil {
			return fmt.Errorf("undo %s: %w", e.Name, err)
		}
		j = j.undone(i)
		if err := save(ctx, job, j); err != nil {
			return err
		}
	}
	return nil
}

func (s Step[T]) job(job *scheduler.Job[T], j journal) *Job[T] {
	return &Job[T]{Action: job.Action, Payload: job.Payload, Step: s.Name, journal: j}
}
