package operation

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// revisitAfter is when an erase-all that waits for handlers looks again, if no key has told it to.
const revisitAfter = 30 * time.Second

// FinishStep is the command that records one step of an operation. Only the first for each step is accepted, so no
// answer is counted twice.
type FinishStep struct {
	ID       string
	Step     int
	Outcomes rules.Counts
	// Next is nil at the end of the walk.
	Next *rules.Cursor
	Ends []uint64
	// Waiting says that the step has met a key whose erase must wait for a handler.
	Waiting bool
}

func (f FinishStep) decide(d *decider) error {
	o := Find(d.Operations, f.ID)
	if o == nil || o.Done() || f.Step != o.Steps+1 {
		return ErrOvertaken
	}
	o.Steps = f.Step
	o.Outcomes = o.Outcomes.Plus(f.Outcomes)
	o.Ends = f.Ends
	o.WakeAt = d.now
	if f.Waiting && o.Revisit == nil {
		o.Revisit = new(o.Cursor)
	}
	switch {
	case f.Next != nil:
		o.Cursor = *f.Next
	case o.Revisit != nil:
		d.walkAgain(o)
	default:
		d.finish(o)
	}
	return nil
}

func (d *decider) walkAgain(o *rules.Operation) {
	if !o.Hurry {
		o.WakeAt = d.after(revisitAfter)
	}
	o.Cursor = *o.Revisit
	o.Revisit = nil
	o.Hurry = false
}

func (d *decider) finish(o *rules.Operation) {
	o.Cursor = rules.Cursor{}
	o.Ends = nil
	o.Hurry = false
	o.DoneAt = d.now
	o.WakeAt = retireAt(o, d.retention)
	if o.Erase {
		o.Outcomes = stoppingAsErased(o.Outcomes)
	}
}

// stoppingAsErased is for an erase-all that is done, since the keys that were stopping have been erased too.
func stoppingAsErased(outcomes rules.Counts) rules.Counts {
	var erased rules.Counts
	for _, counted := range outcomes {
		if counted.Outcome == action.Stopping {
			counted.Outcome = action.Erased
		}
		erased = erased.With(counted.Outcome, counted.N)
	}
	return erased
}

// Hurry is the command that tells an erase-all that a key for which it waited has been erased.
type Hurry struct{ ID string }

func (h Hurry) decide(d *decider) error {
	o := Find(d.Operations, h.ID)
	if o == nil || o.Done() || o.Hurry {
		return ErrOvertaken
	}
	o.Hurry = true
	o.WakeAt = d.now
	return nil
}
