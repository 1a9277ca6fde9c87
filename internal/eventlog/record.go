package eventlog

import (
	"bytes"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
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
	Events []action.Event
	// Timeline is the state after the events.
	Timeline rules.Timeline

	ledger
	wakes hint.Wakes
	// data is the payload or the progress that came with the command.
	data []byte
	size int
	// absent says that a read found no record of the timeline.
	absent bool
	// eventIDs is set if Events is not just what this record stores.
	eventIDs []string
	// unread is what the tail that gave this record has skipped.
	unread string
}

// ledger is the store's own part of a record.
type ledger struct {
	// Op tells a writer whose answer was lost whether the record is its own.
	Op string `json:"op"`
	// Prev is the sequence of the timeline's previous record. Number counts its commands, and no carry.
	Prev   uint64 `json:"prev,omitempty"`
	Number uint64 `json:"n"`
	// SweepAt and Sweeps are written only by the first release, which deleted old records one by one.
	SweepAt time.Time `json:"sweep_at,omitzero"`
	Sweeps  bool      `json:"sweeps,omitempty"`
	// ErasedThrough is the timeline's newest erased record. OverwriteAt is set until all
	// of those are known to be overwritten, and says when to see to that.
	ErasedThrough uint64    `json:"erased_through,omitempty"`
	OverwriteAt   time.Time `json:"overwrite_at,omitzero"`
	// CutPast asks the cleaner to cut past this record whether or not that pays.
	CutPast bool `json:"cut_past,omitempty"`
	// Floor is set on the record of a shard's [Floor].
	Floor uint64 `json:"floor,omitempty"`
	// Past is the history of the action whose payload this record carries.
	Past []pastEvent `json:"past,omitempty"`
}

// ownKind is the kind of the store's own records. No user's kind can have this name.
const ownKind = "$log"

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

func blank(at address, kind, key string) Record {
	return Record{Shard: at.number, Timeline: rules.Timeline{Kind: kind, Key: key}}
}

// next returns the record that follows r.
func (r *Record) next(decision rules.Decision, now time.Time) Record {
	next := Record{
		Shard: r.Shard, At: now, Events: decision.Events, Timeline: decision.Timeline, data: decision.Data,
		ledger: ledger{Op: nuid.Next(), Prev: r.Seq, Number: r.Number + 1, ErasedThrough: r.erasedThrough(), OverwriteAt: r.OverwriteAt},
	}
	if next.isEraseMarker() {
		next.ErasedThrough, next.OverwriteAt = r.Seq, now.Add(overwriteGrace)
	}
	return next
}

func (r *Record) upkeepAt() time.Time { return clock.Sooner(r.Timeline.UpkeepAt(), r.OverwriteAt) }

// planWakes names the most urgent cause that the timeline has, whichever comes first in time.
func (r *Record) planWakes() {
	r.wakes = hint.NewWakes(r.Timeline.RunAt(), r.upkeepAt())
	switch {
	case !r.Timeline.LeaseUntil().IsZero():
		r.wakes.Cause = hint.Lease
	case r.OverwriteAt.IsZero() && r.wakes.Upkeep != 0:
		r.wakes.Cause = hint.Missed
	}
}

func (r *Record) encode() []byte {
	doc := document{ledger: r.ledger, At: r.At, Events: r.Events, State: r.Timeline}
	doc.Format = doc.lowestFormat()
	return doc.write(r.data)
}

func decode(shard int, seq uint64, header nats.Header, body []byte) (Record, error) {
	return decodeBody(shard, seq, hint.ParseWakes(header.Get(hint.Header)), body)
}

func decodeBody(shard int, seq uint64, wakes hint.Wakes, body []byte) (Record, error) {
	line, data, _ := bytes.Cut(body, []byte("\n"))
	var doc document
	if err := doc.read(line); err != nil || !doc.isKnown() {
		return Record{}, &unreadableError{why: whyUnreadable(line), shard: shard, seq: seq}
	}
	doc.State.Place(seq)
	return Record{
		Shard: shard, Seq: seq, At: doc.At, Events: doc.Events, Timeline: doc.State,
		ledger: doc.ledger, wakes: wakes, data: data, size: len(body),
	}, nil
}
