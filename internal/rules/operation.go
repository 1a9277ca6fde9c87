package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
)

// OperationsKind is the kind of the timelines that hold operations. The key is a [Label]. No user's kind can have this name.
const OperationsKind = "$all"

// Operation is the stored state of a cancel-all or an erase-all, whose rules are in package labels/operation.
// Its slices are shared between copies of a timeline: replace them, never change them.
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

// IDUnder returns the id that the operation has among those of a label.
func (o *Operation) IDUnder(label Label) string {
	asked := fmt.Sprintf("%s %t %t %d", o.Kind, o.Erase, o.Force, o.IssuedAt.UnixNano())
	return string(label) + "-" + hashText(asked)
}

// LabelOf returns the label in an operation's id.
func LabelOf(id string) Label {
	label, _, _ := strings.Cut(id, "-")
	return Label(label)
}

// Done reports whether all that arrived before the operation has had its answer.
func (o *Operation) Done() bool { return !o.DoneAt.IsZero() }

func (t Timeline) nextStepAt() (at time.Time) {
	for i := range t.Operations {
		at = sooner(at, t.Operations[i].WakeAt)
	}
	return at
}

// SetOperations is the command that stores a label's operations on its timeline.
type SetOperations struct {
	Operations []Operation
	// Erased, if it is set, is the stamp of an erase-all that has begun. It erases the timeline's earlier records.
	Erased *Stamp
}

func (SetOperations) validate(time.Time) error { return nil }

func (s SetOperations) decide(d *decider) error {
	d.Timeline.Operations = s.Operations
	if s.Erased != nil {
		d.emit(Event{Type: action.TimelineErased, Stamp: *s.Erased, Reason: reasonEraseAll})
	}
	return nil
}
