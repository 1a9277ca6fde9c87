// Package record is the stored form of a record. It knows nothing of the broker.
//
// The cbor tags of [Document], and of the types within it, define format 3. Their json tags are those of formats 1 and 2,
// and name the fields for people.
package record

import (
	"time"

	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

// Document is all of a record but its payload or progress.
type Document struct {
	Metadata
	At time.Time `json:"at" cbor:"1,keyasint,omitzero"`
	// Events are stored without their time, which is At.
	Events []rules.Event  `json:"events,omitempty" cbor:"2,keyasint,omitempty"`
	State  rules.Timeline `json:"state" cbor:"3,keyasint"`
}

// Metadata is the log's own part of a record, which the rules know nothing of.
type Metadata struct {
	// Op tells a writer whose answer was lost whether the record is its own.
	Op string `json:"op" cbor:"4,keyasint,omitempty"`
	// Prev is the sequence of the timeline's previous record. Number counts its commands, and no carry.
	Prev   uint64 `json:"prev,omitempty" cbor:"5,keyasint,omitempty"`
	Number uint64 `json:"n" cbor:"6,keyasint,omitempty"`
	// ErasedThrough is the timeline's newest erased record. OverwriteAt is set until all
	// of those are known to be overwritten, and says when to see to that.
	ErasedThrough uint64    `json:"erased_through,omitempty" cbor:"7,keyasint,omitempty"`
	OverwriteAt   time.Time `json:"overwrite_at,omitzero" cbor:"8,keyasint,omitzero"`
	// CutPast asks the cleaner to cut past this record whether or not that pays.
	CutPast bool `json:"cut_past,omitempty" cbor:"9,keyasint,omitempty"`
	// Floor is set on the record that says from which sequence a shard's log counts.
	Floor uint64 `json:"floor,omitempty" cbor:"10,keyasint,omitempty"`
	// Past is the history of the action whose payload this record carries.
	Past []PastEvent `json:"past,omitempty" cbor:"11,keyasint,omitempty"`
	// Marks has the latest operations that have reached the key. Each record hands them on to the next.
	Marks operation.Marks `json:"marks,omitempty" cbor:"12,keyasint,omitempty"`
}

// PastEvent is an event as a carry keeps it, with the record that it came from.
// One with no event only notes that the timeline had a record at that sequence.
type PastEvent struct {
	Seq    uint64    `json:"seq" cbor:"1,keyasint,omitempty"`
	Op     string    `json:"op,omitempty" cbor:"2,keyasint,omitempty"`
	Number uint64    `json:"n,omitempty" cbor:"3,keyasint,omitempty"`
	At     time.Time `json:"at,omitzero" cbor:"4,keyasint,omitzero"`
	Index  int       `json:"index,omitempty" cbor:"5,keyasint,omitempty"`
	// Event is stored without its time, which is At.
	Event *rules.Event `json:"event,omitempty" cbor:"6,keyasint,omitempty"`
}
