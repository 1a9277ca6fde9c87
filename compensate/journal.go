package compensate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/unless/unless/scheduler"
)

const (
	journalFormat = 1
	// maxOutputBytes leaves room, in the 16 KiB of saved progress, for the names and marks of maxSteps steps.
	maxOutputBytes = 12 << 10
)

// journal has the steps that an action has begun, the latest last. It is a value; no method changes it.
type journal []entry

type entry struct {
	Name string `json:"name"`
	// HasUndo says that the step had an undo when it began, whatever a later deploy has.
	HasUndo  bool            `json:"undo,omitempty"`
	Finished bool            `json:"done,omitempty"`
	Undone   bool            `json:"undone,omitempty"`
	Output   json.RawMessage `json:"output,omitempty"`
}

type storedJournal struct {
	Format int     `json:"steps_format"`
	Steps  journal `json:"steps"`
}

func load(progress []byte) (journal, error) {
	if len(progress) == 0 {
		return nil, nil
	}
	var stored storedJournal
	if err := json.Unmarshal(progress, &stored); err != nil || stored.Format != journalFormat {
		return nil, errors.New("the action's progress was saved by a handler without steps, or by a newer version of Unless")
	}
	return stored.Steps, nil
}

func save[T any](ctx context.Context, job *scheduler.Job[T], j journal) error {
	progress, err := json.Marshal(storedJournal{Format: journalFormat, Steps: j})
	if err == nil {
		err = job.SaveProgress(ctx, progress)
	}
	if err != nil {
		return fmt.Errorf("save the steps: %w", err)
	}
	return nil
}

// find returns a step's entry, which is blank if it has not begun.
func (j journal) find(name string) entry {
	for _, e := range j {
		if e.Name == name {
			return e
		}
	}
	return entry{Name: name}
}

// begun moves a step to the end, so that it is the first to be undone.
func (j journal) begun(name string, hasUndo bool) journal {
	e := j.find(name)
	e.HasUndo = e.HasUndo || hasUndo
	return append(slices.DeleteFunc(slices.Clone(j), func(other entry) bool { return other.Name == name }), e)
}

// finished ends the step that was begun last.
func (j journal) finished(output any) (journal, error) {
	j = slices.Clone(j)
	last := &j[len(j)-1]
	last.Finished = true
	if output == nil {
		return j, nil
	}
	var err error
	if last.Output, err = json.Marshal(output); err != nil {
		return nil, fmt.Errorf("its output cannot be written as JSON: %w", err)
	}
	total := 0
	for _, e := range j {
		total += len(e.Output)
	}
	if total > maxOutputBytes {
		return nil, fmt.Errorf("its output brings the action's outputs to %d bytes; the limit is 12 KiB", total)
	}
	return j, nil
}

func (j journal) undone(i int) journal {
	j = slices.Clone(j)
	j[i].Undone = true
	return j
}
