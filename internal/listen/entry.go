package listen

import (
	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/rules"
)

// These are about what an entry and an event take in memory, apart from their longer texts.
const entryBytes, eventBytes = 256, 768

// Entry is what followers get of a record. It has neither the payload nor the timeline. Many share it, so it is read-only.
type Entry struct {
	Shard int
	// To is the position after the record.
	To eventlog.Position
	// The rest is empty if the entry only moves the position.
	Kind, Key string
	// Events are as stored, so a codec may have encoded their texts.
	Events []rules.Event
	// States has, for each event, the state in which the record leaves that event's action.
	States []action.State
}

func newEntry(record eventlog.Record) *Entry {
	entry := &Entry{
		Shard: record.Shard, To: record.Position(), Kind: record.Timeline.Kind, Key: record.Timeline.Key,
		Events: record.Events, States: make([]action.State, len(record.Events)),
	}
	for i := range record.Events {
		subject, _ := record.Timeline.Action(record.Events[i].ActionID)
		entry.States[i] = subject.State
	}
	return entry
}

func (e *Entry) size() int {
	size := entryBytes + len(e.Key)
	for i := range e.Events {
		event := &e.Events[i]
		size += eventBytes + len(event.Error) + len(event.Reason) + len(event.Baggage)
	}
	return size
}

// isOwed reports whether a reader at this position may still get events that were carried out of
// records which it never read. What it gets then depends on its own past, so it cannot share a reader.
func isOwed(at eventlog.Position) bool { return at.Seq < history.OwedUntil(at) }
