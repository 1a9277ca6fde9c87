package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// OperationsKind is the kind of the timelines that hold operations. The key is a [Label]. No user's kind can have this name.
const OperationsKind = "$all"

const (
	// keptOperations is how many a label keeps before it merges those that are done, and maxOperations how many it can hold.
	keptOperations, maxOperations = 32, 256
	// revisitAfter is when an erase-all that waits for handlers looks again, if no key has told it to.
	revisitAfter = 30 * time.Second
)

// ErrOvertaken refuses a step of an operation that another process has already recorded.
var ErrOvertaken = errors.New("unless: another process has taken this step of the operation")

// Operation is a cancel-all or an erase-all. Its slices are shared between copies of a timeline: replace them, never change them.
type Operation struct {
	// ID is the label, a dash, and a hash of the kind, the flags and the stamp.
	ID string `json:"id" cbor:"3,keyasint,omitempty"`
	// Kind is empty for all kinds.
	Kind   string `json:"kind,omitempty" cbor:"4,keyasint,omitempty"`
	Erase  bool   `json:"erase,omitempty" cbor:"5,keyasint,omitempty"`
	Force  bool   `json:"force,omitempty" cbor:"6,keyasint,omitempty"`
	Reason string `json:"reason,omitempty" cbor:"7,keyasint,omitempty"`
	Stamp
	// Fence has the end of each shard just before the operation arrived. It tells what came before from what came after, which no clock can.
	Fence []uint64 `json:"fence,omitempty" cbor:"8,keyasint,omitempty"`
	// FirstIssuedAt is the earliest stamp of the operations that were merged into this one.
	FirstIssuedAt time.Time `json:"first_issued_at,omitzero" cbor:"9,keyasint,omitzero"`

	// Steps counts the batches of keys that are dealt with, and Outcomes their answers.
	Steps    int    `json:"steps,omitempty" cbor:"10,keyasint,omitempty"`
	Outcomes Counts `json:"outcomes,omitempty" cbor:"11,keyasint,omitempty"`
	// Cursor is how far the label's records have been walked. The walk stops at Ends, which has a sequence for each shard.
	// Once the operation has expired, Ends is how far the timekeepers must have come for it to be retired.
	Cursor Cursor   `json:"cursor,omitzero" cbor:"12,keyasint,omitzero"`
	Ends   []uint64 `json:"ends,omitempty" cbor:"13,keyasint,omitempty"`
	// Revisit is where the next walk begins, if this one has met a key whose erase must wait. Hurry says that such a key has been erased since.
	Revisit *Cursor `json:"revisit,omitempty" cbor:"14,keyasint,omitempty"`
	Hurry   bool    `json:"hurry,omitempty" cbor:"15,keyasint,omitempty"`
	// WakeAt is when the next step is due or, once DoneAt is set, the next try to retire the operation.
	WakeAt time.Time `json:"wake_at,omitzero" cbor:"16,keyasint,omitzero"`
	DoneAt time.Time `json:"done_at,omitzero" cbor:"17,keyasint,omitzero"`
}

// Cursor is a place in a walk through a label's records in all shards. Its zero value is the start.
type Cursor struct {
	Shard int `json:"shard,omitempty" cbor:"1,keyasint,omitempty"`
	// Seq is the last record of the shard that has been passed.
	Seq uint64 `json:"seq,omitempty" cbor:"2,keyasint,omitempty"`
	// Page is a message in the index from which to read on, for as long as the index has this Epoch.
	Epoch uint64 `json:"epoch,omitempty" cbor:"3,keyasint,omitempty"`
	Page  uint64 `json:"page,omitempty" cbor:"4,keyasint,omitempty"`
}

// Counts says how often each outcome was given.
type Counts []count

type count struct {
	Outcome action.Outcome `json:"outcome" cbor:"1,keyasint,omitempty"`
	N       int            `json:"n" cbor:"2,keyasint,omitempty"`
}

// With returns the counts with n more of an outcome.
func (c Counts) With(outcome action.Outcome, n int) Counts {
	c = slices.Clone(c)
	if i := slices.IndexFunc(c, func(old count) bool { return old.Outcome == outcome }); i >= 0 {
		c[i].N += n
		return c
	}
	return append(c, count{outcome, n})
}

// Plus returns the sum of two counts.
func (c Counts) Plus(more Counts) Counts {
	for _, one := range more {
		c = c.With(one.Outcome, one.N)
	}
	return c
}

// LabelOf returns the label in an operation's id.
func LabelOf(id string) Label {
	label, _, _ := strings.Cut(id, "-")
	return Label(label)
}

// Done reports whether all that arrived before the operation has had its answer.
func (o *Operation) Done() bool { return !o.DoneAt.IsZero() }

// Operation returns the operation with this id, or nil.
func (t Timeline) Operation(id string) *Operation {
	if i := slices.IndexFunc(t.Operations, func(o Operation) bool { return o.ID == id }); i >= 0 {
		return &t.Operations[i]
	}
	return nil
}

func (t Timeline) nextStepAt() (at time.Time) {
	for i := range t.Operations {
		at = sooner(at, t.Operations[i].WakeAt)
	}
	return at
}

// BeginOperation is the command that records an operation on its label's timeline, unless that already has it.
type BeginOperation struct {
	Label Label
	// Operation has what the caller asks for, and the fence.
	Operation
}

func (b BeginOperation) validate(now time.Time) error {
	return cmp.Or(input.ValidateStamp(b.IssuedAt, now), input.ValidateStampAge(b.IssuedAt, now))
}

func (b BeginOperation) decide(d *decider) error {
	t, o := &d.Timeline, b.Operation
	o.IssuedAt, o.Reason, o.WakeAt = o.IssuedAt.UTC(), input.Clip(o.Reason), d.now
	// An unstamped operation is never a repeat, even if the clock has not moved.
	for ; ; o.IssuedAt = o.IssuedAt.Add(time.Nanosecond) {
		o.ID = string(b.Label) + "-" + hashText(fmt.Sprintf("%s %t %t %d", o.Kind, o.Erase, o.Force, o.IssuedAt.UnixNano()))
		if old := t.Operation(o.ID); old != nil && old.Expired(d.now.Add(-d.retention)) {
			old.ID += "-expired" // It stays in force, beside the new one that takes its id.
		}
		if d.OperationID = o.ID; t.Operation(o.ID) == nil {
			break
		}
		if !o.Unstamped {
			return nil
		}
	}
	for len(t.Operations) >= keptOperations && t.mergeOperation() {
	}
	if len(t.Operations) >= maxOperations {
		return input.Refuse("tag", "or tenant already has %d operations that are unfinished or for different kinds, which is the limit", maxOperations)
	}
	t.Operations = append(t.Operations, o)
	t.eraseReasons()
	if o.Erase {
		// The label's earlier records have the reasons too, so they are overwritten as an erased key's are.
		d.emit(Event{Type: action.TimelineErased, Stamp: Stamp{IssuedAt: o.IssuedAt}, Reason: reasonEraseAll})
	}
	return nil
}

// eraseReasons takes the reason from each cancel-all that was issued before an erase-all of the same actions.
func (t *Timeline) eraseReasons() {
	for i := range t.Operations {
		cancel := &t.Operations[i]
		for j := range t.Operations {
			erase := &t.Operations[j]
			follows := !cancel.IssuedAt.After(erase.IssuedAt)
			// Of two operations, an unstamped one that arrived second is the later.
			if t.Operations[max(i, j)].Unstamped {
				follows = j > i
			}
			if erase.Erase && follows && (erase.Kind == "" || cancel.Selects(erase.Kind)) {
				cancel.Reason = ""
			}
		}
	}
}

// mergeOperation drops the oldest finished operation that has an heir: a like one with a stamp no earlier. The heir
// covers all that it did, and takes over its stamp to judge whether it was in time for a schedule that is still to arrive.
func (t *Timeline) mergeOperation() bool {
	for i := range t.Operations {
		old := &t.Operations[i]
		for j := range t.Operations {
			heir := &t.Operations[j]
			if i == j || !old.Done() || !heir.Done() || heir.IssuedAt.Before(old.IssuedAt) || heir.Kind != old.Kind || heir.Erase != old.Erase || heir.Force != old.Force {
				continue
			}
			heir.FirstIssuedAt = sooner(heir.FirstIssuedAt, orElse(old.FirstIssuedAt, old.IssuedAt))
			heir.DoneAt, heir.Ends = later(heir.DoneAt, old.DoneAt), nil
			t.Operations = slices.Delete(t.Operations, i, i+1)
			return true
		}
	}
	return false
}

// FinishStep is the command that records one step of an operation. Only the first for each step counts, so no answer is counted twice.
type FinishStep struct {
	ID       string
	Step     int
	Outcomes Counts
	// Next is nil at the end of the walk.
	Next *Cursor
	Ends []uint64
	// Waiting says that the step has met a key whose erase must wait for a handler.
	Waiting bool
}

func (FinishStep) validate(time.Time) error { return nil }

func (f FinishStep) decide(d *decider) error {
	o := d.Timeline.Operation(f.ID)
	if o == nil || o.Done() || f.Step != o.Steps+1 {
		return ErrOvertaken
	}
	o.Steps, o.Outcomes, o.Ends, o.WakeAt = f.Step, o.Outcomes.Plus(f.Outcomes), f.Ends, d.now
	if f.Waiting {
		o.Revisit = cmp.Or(o.Revisit, new(o.Cursor))
	}
	switch {
	case f.Next != nil:
		o.Cursor = *f.Next
	case o.Revisit != nil:
		if !o.Hurry {
			o.WakeAt = d.after(revisitAfter)
		}
		o.Cursor, o.Revisit, o.Hurry = *o.Revisit, nil, false
	default:
		o.Cursor, o.Ends, o.Hurry, o.DoneAt = Cursor{}, nil, false, d.now
		o.WakeAt = o.retireAt(d.retention)
		if o.Erase { // The keys that were stopping have been erased too.
			var erased Counts
			for _, counted := range o.Outcomes {
				if counted.Outcome == action.Stopping {
					counted.Outcome = action.Erased
				}
				erased = erased.With(counted.Outcome, counted.N)
			}
			o.Outcomes = erased
		}
	}
	return nil
}

// HurryOperation is the command that tells an erase-all that a key for which it waited has been erased.
type HurryOperation struct{ ID string }

func (HurryOperation) validate(time.Time) error { return nil }

func (h HurryOperation) decide(d *decider) error {
	o := d.Timeline.Operation(h.ID)
	if o == nil || o.Done() || o.Hurry {
		return ErrOvertaken
	}
	o.Hurry, o.WakeAt = true, d.now
	return nil
}
