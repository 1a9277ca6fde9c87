package eventstore

import (
	"context"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/eventlog"
)

// Record is one command as it was stored. Treat its slices as read-only.
// [Record.ScheduledSeq] and [Store.Payload] need one that came from a store.
//
// The scheduler's codec has decoded its errors, causes and reasons. One that it cannot decode is "(encrypted)".
type Record struct {
	// Shard and Seq are its place in the log.
	Shard int
	Seq   uint64
	// At is when the command was decided.
	At time.Time
	// Kind and Key name its timeline.
	Kind, Key string
	// Events is empty if the command changed nothing. If a tail has skipped removed records of
	// the key, the events of those that are still remembered come first, each with its own time.
	Events []action.Event
	// Actions has all that the key remembers after the events, in the order of their arrival.
	Actions []action.Action
	// Series is the key's series after the events, or zero.
	Series action.Series

	storedRecord
}

// storedRecord is an alias, so that the embedded field is not exported.
type storedRecord = eventlog.Stored

func newRecord(ctx context.Context, r eventlog.Record, texts *coding.TextReader) Record {
	return Record{
		Shard: r.Shard, Seq: r.Seq, At: r.At, Kind: r.Timeline.Kind, Key: r.Timeline.Key,
		Events: texts.Events(ctx, r.Events), Actions: texts.Actions(ctx, r.Timeline.Actions()),
		Series: r.Timeline.SeriesView(), storedRecord: eventlog.NewStored(r),
	}
}

// Action returns the one of Actions that has this id.
func (r Record) Action(id string) (action.Action, bool) {
	if i := slices.IndexFunc(r.Actions, func(a action.Action) bool { return a.ID == id }); i >= 0 {
		return r.Actions[i], true
	}
	return action.Action{}, false
}

// ScheduledSeq returns the Seq of the record that scheduled one of Actions, or 0 for another id.
// With Shard, it gives a read model an order that never changes. Two actions can have the same
// Seq, because a write that makes an occurrence of a series may also make one other action.
func (r Record) ScheduledSeq(id string) uint64 {
	return eventlog.RecordOf(r).Timeline.Pointers(id).Origin
}

// Position returns the place just after the record.
func (r Record) Position() Position {
	return Position{Seq: r.Seq, Op: eventlog.RecordOf(r).Op, Unread: eventlog.RecordOf(r).Position().Unread}
}

// Position is how far a shard has been read. Its zero value is the start.
type Position struct {
	// Seq is that of the last record read.
	Seq uint64
	// Op, if set, is that record's operation id. It tells the record from a
	// later one with the same sequence, in a log that has lost its end.
	Op string
	// Unread is opaque text that names the records which the reader skipped, or which were removed before it got to
	// them. Save it with Seq and Op. [Store.Tail] needs it to deliver those of their events that are still remembered.
	Unread string
}
