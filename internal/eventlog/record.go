package eventlog

import (
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/timers/hint"
)

// Record is one command as it was stored. Treat its slices as read-only.
type Record struct {
	// Shard and Seq are its place in the log. Seq is 0 for a timeline with no records.
	Shard int
	Seq   uint64
	// At is when the command was decided.
	At time.Time
	// Events is empty if the command changed nothing.
	Events []rules.Event
	// Timeline is the state after the events.
	Timeline rules.Timeline

	metadata
	wakes hint.Wakes
	// Data is the payload or the progress that came with the command. It lies beside the record, and a history omits it.
	Data []byte `json:"-"`
	size int
	// absent says that a read found no record of the timeline.
	absent bool
	// eventIDs is set if Events is not just what this record stores.
	eventIDs []string
	// Unread is what was cut before the tail that gave this record got to it. See [Position].
	Unread string
	// AwaitedBy has the erase-alls that waited for this record, which this process has just written.
	AwaitedBy []string
}

type metadata = record.Metadata

// PastEvent is an event with the record that it came from.
type PastEvent = record.PastEvent

// ownKind is the kind of the store's own records. No user's kind can have this name.
const ownKind = "$log"

// InternalMark begins that kind and [rules.OperationsKind]. Readers get the records of neither.
const InternalMark = "$"

// IsOwn reports whether the record is the store's bookkeeping, and of no timeline.
func (r Record) IsOwn() bool { return r.Timeline.Kind == ownKind }

// EventID returns the id of one of Events. It is the same wherever that event is read.
func (r Record) EventID(i int) string {
	if i >= 0 && i < len(r.eventIDs) {
		return r.eventIDs[i]
	}
	return eventID(r.Op, i)
}

func eventID(op string, index int) string { return op + "-" + strconv.Itoa(index) }

// Size is about how many bytes the record takes in the log, and not more.
func (r Record) Size() int64 { return int64(r.size) }

// Blank returns what stands for the last record of a timeline that has none.
func Blank(at Address, kind, key string) Record {
	blank := Record{Shard: at.number, Timeline: rules.Timeline{Kind: kind, Key: key}}
	if key == "" {
		blank.Timeline.Hash = at.hash()
	}
	return blank
}

// next returns the record that follows r.
func (r *Record) next(decision rules.Decision, now time.Time) Record {
	next := Record{
		Shard: r.Shard, At: now, Events: decision.Events, Timeline: decision.Timeline, Data: decision.Data,
		metadata: metadata{Op: nuid.Next(), Prev: r.Seq, Number: r.Number + 1, ErasedThrough: r.LastErased(), OverwriteAt: r.OverwriteAt},
	}
	if next.IsEraseMarker() {
		next.ErasedThrough, next.OverwriteAt = r.Seq, now.Add(overwriteGrace)
	}
	return next
}

func (r *Record) upkeepAt() time.Time {
	if r.Marks.DueErase(r.Shard, &r.Timeline) != nil {
		return r.At
	}
	// A write at that time gives the timeline a hint of the higher priority.
	_, risesAt := r.Timeline.PriorityAt(r.At)
	return clock.Sooner(clock.Sooner(r.Timeline.UpkeepAt(), r.OverwriteAt), risesAt)
}

// Priority returns that of the record's hint for a handler.
func (r *Record) Priority() action.Priority { return r.wakes.Priority }

// planWakes sets the record's wake times. The upkeep wake goes to the queue of the timeline's most urgent cause, even if another
// is due first.
func (r *Record) planWakes() {
	r.wakes = hint.NewWakes(r.Timeline.RunAt(), r.upkeepAt())
	r.wakes.Tenant = hint.TenantOf(r.Timeline.Next().Tenant)
	r.wakes.Priority, _ = r.Timeline.PriorityAt(r.At)
	switch {
	case !r.Timeline.LeaseUntil().IsZero():
		r.wakes.Cause = hint.Lease
	case r.OverwriteAt.IsZero() && !r.Timeline.MissedAt().IsZero():
		r.wakes.Cause = hint.Missed
	}
}

func (r *Record) encode() ([]byte, error) {
	return record.Encode(r.Document(), r.Data)
}

// EncodedSize counts a record that cannot be encoded as larger than any message.
func (r *Record) EncodedSize() int {
	body, err := r.encode()
	if err != nil {
		return math.MaxInt32
	}
	return len(body)
}

// Decode reads a message of a shard. Its error is an [UnreadableError].
func Decode(shard int, seq uint64, header nats.Header, body []byte) (Record, error) {
	return decodeBody(shard, seq, hint.ParseWakes(header.Get(hint.Header)), body)
}

func decodeBody(shard int, seq uint64, wakes hint.Wakes, body []byte) (Record, error) {
	doc, data, err := record.Decode(body)
	if err != nil {
		return Record{}, &UnreadableError{why: err, shard: shard, seq: seq}
	}
	doc.State.Place(seq)
	return Record{
		Shard: shard, Seq: seq, At: doc.At, Events: doc.Events, Timeline: doc.State,
		metadata: doc.Metadata, wakes: wakes, Data: data, size: len(body),
	}, nil
}

// Document returns the record as it is stored.
func (r *Record) Document() record.Document {
	return record.Document{Metadata: r.metadata, At: r.At, Events: r.Events, State: r.storedState()}
}
