package operation

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// maxMarks is how many operations a key notes. With more under way at once, one might count the key twice.
const maxMarks = 16

// Mark notes that a cancel-all or an erase-all has reached a key, so that its answer is counted once.
type Mark struct {
	Operation string    `json:"operation" cbor:"1,keyasint,omitempty"`
	At        time.Time `json:"at" cbor:"2,keyasint,omitzero"`
	// Step is the operation's step that counts the key, or 0 until one has come.
	// Outcomes is the answer to a cancel, or what an erase keeps.
	Step     int          `json:"step,omitempty" cbor:"3,keyasint,omitempty"`
	Outcomes rules.Counts `json:"outcomes,omitempty" cbor:"4,keyasint,omitempty"`
	// Erasing says that the key is to be erased once no matching handler or undo is under way.
	// The other fields are the operation's, and say what matches. Fence is that of the key's shard.
	Erasing   bool      `json:"erasing,omitempty" cbor:"5,keyasint,omitempty"`
	IssuedAt  time.Time `json:"issued_at,omitzero" cbor:"6,keyasint,omitzero"`
	Unstamped bool      `json:"unstamped,omitempty" cbor:"7,keyasint,omitempty"`
	Fence     uint64    `json:"fence,omitempty" cbor:"8,keyasint,omitempty"`
}

// Matcher returns the erase-all for which a mark on a key of this shard waits.
func (m Mark) Matcher(shard int) rules.Matcher {
	fence := make([]uint64, shard+1)
	fence[shard] = m.Fence
	stamp := rules.Stamp{IssuedAt: m.IssuedAt, Unstamped: m.Unstamped}
	op := &rules.Operation{ID: m.Operation, Erase: true, Stamp: stamp, Fence: fence}
	return rules.Matcher{Operation: op, Shard: shard}
}

// Counts returns what the marked key adds to the operation's outcomes.
func (m Mark) Counts(o *rules.Operation) rules.Counts {
	switch {
	case m.Erasing:
		return m.Outcomes.With(action.Stopping, 1)
	case o.Erase:
		return m.Outcomes.With(action.Erased, 1)
	default:
		return m.Outcomes
	}
}

// Marks are those of one key, oldest first.
type Marks []Mark

// Of returns an operation's mark, or nil.
func (marks Marks) Of(id string) *Mark {
	for i := range marks {
		if marks[i].Operation == id {
			return &marks[i]
		}
	}
	return nil
}

// DueErase returns the mark of an erase-all that no longer has to wait for anything on the key, or nil.
func (marks Marks) DueErase(shard int, t *rules.Timeline) *Mark {
	for i := range marks {
		m := &marks[i]
		if m.Erasing && !m.Matcher(shard).MustWait(*t) {
			return m
		}
	}
	return nil
}

// Since returns a copy with the marks that are still needed.
func (marks Marks) Since(horizon time.Time) Marks {
	var kept Marks
	for _, m := range marks {
		if m.Erasing || !m.At.Before(horizon) {
			kept = append(kept, m)
		}
	}
	return kept
}

// EndWaits is for a key that has just been erased, by anything. It ends the wait of each erase-all that has nothing left
// to match on the timeline, and returns their ids.
func (marks Marks) EndWaits(shard int, t *rules.Timeline, now time.Time) (ids []string) {
	for i, m := range marks {
		if m.Erasing && !m.Matcher(shard).Matches(*t) {
			marks[i] = Mark{Operation: m.Operation, At: now, Step: m.Step, Outcomes: m.Outcomes}
			ids = append(ids, m.Operation)
		}
	}
	return ids
}

// Bounded drops the oldest mark if there is one too many. It spares those that wait to erase the key. If all do, the
// operation of the one that goes looks again by itself.
func (marks Marks) Bounded() Marks {
	if len(marks) <= maxMarks {
		return marks
	}
	oldest := max(slices.IndexFunc(marks, func(m Mark) bool { return !m.Erasing }), 0)
	return slices.Delete(marks, oldest, oldest+1)
}
