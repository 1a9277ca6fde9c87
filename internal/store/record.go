package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/hint"
	"github.com/unless/unless/internal/rules"
)

// format is the version of the records that this code writes.
const format = 1

var (
	// ErrNewerFormat says that a record was written by a later release. It is left as it is.
	ErrNewerFormat = errors.New("unless: a record is of a newer format than this program knows; upgrade it")
	errDamaged     = errors.New("unless: a record is damaged")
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
}

// ledger is the store's own part of a record.
type ledger struct {
	// Op tells a writer whose answer was lost whether the record is its own.
	Op string `json:"op"`
	// Prev is the sequence of the timeline's previous record, and Number counts its records.
	Prev   uint64 `json:"prev,omitempty"`
	Number uint64 `json:"n"`
	// SweepAt is when old records are to be removed, and Sweeps says that this record asks for it.
	SweepAt time.Time `json:"sweep_at,omitzero"`
	Sweeps  bool      `json:"sweeps,omitempty"`
}

func blank(at address, kind, key string) Record {
	return Record{Shard: at.number, Timeline: rules.Timeline{Kind: kind, Key: key}}
}

// next returns the record that follows r.
func (r *Record) next(command rules.Command, decision rules.Decision, now time.Time, retention time.Duration) Record {
	next := Record{
		Shard: r.Shard, At: now, Events: decision.Events, Timeline: decision.Timeline, data: decision.Data,
		ledger: ledger{Op: nuid.Next(), Prev: r.Seq, Number: r.Number + 1},
	}
	next.planSweep(r, command, decision.Outcome, retention)
	upkeepAt := next.Timeline.UpkeepAt(retention)
	if upkeepAt.IsZero() || !next.SweepAt.IsZero() && next.SweepAt.Before(upkeepAt) {
		upkeepAt = next.SweepAt
	}
	next.wakes = hint.NewWakes(next.Timeline.RunAt(), upkeepAt)
	return next
}

func (r *Record) encode() []byte {
	doc := document{Format: format, ledger: r.ledger, At: r.At, Events: r.Events, State: r.Timeline}
	return doc.write(r.data)
}

func decode(shard int, seq uint64, header nats.Header, body []byte) (Record, error) {
	return decodeBody(shard, seq, hint.ParseWakes(header.Get(hint.Header)), body)
}

func decodeBody(shard int, seq uint64, wakes hint.Wakes, body []byte) (Record, error) {
	line, data, _ := bytes.Cut(body, []byte("\n"))
	var doc document
	if err := doc.read(line); err != nil || doc.Format != format {
		return Record{}, fmt.Errorf("%w (shard %d, sequence %d)", whyUnreadable(line), shard, seq)
	}
	doc.State.Place(seq)
	return Record{
		Shard: shard, Seq: seq, At: doc.At, Events: doc.Events, Timeline: doc.State,
		ledger: doc.ledger, wakes: wakes, data: data,
	}, nil
}

func whyUnreadable(line []byte) error {
	var doc struct {
		Format int `json:"v"`
	}
	if json.Unmarshal(line, &doc) == nil && doc.Format > format {
		return ErrNewerFormat
	}
	return errDamaged
}
