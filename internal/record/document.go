// Package record is the stored form of a record: one line of JSON, a line feed, and then the payload or
// progress unchanged. It knows nothing of the broker.
//
// The JSON tags define the form.
package record

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// Document is a record's first line.
type Document struct {
	Format int `json:"v"`
	Metadata
	At time.Time `json:"at"`
	// Events are stored without their time, which is At.
	Events []action.Event `json:"events,omitempty"`
	State  rules.Timeline `json:"state"`
}

// Metadata is the log's own part of a record, which the rules know nothing of.
type Metadata struct {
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
	// Floor is set on the record that says from which sequence a shard's log counts.
	Floor uint64 `json:"floor,omitempty"`
	// Past is the history of the action whose payload this record carries.
	Past []PastEvent `json:"past,omitempty"`
	// Marks has the latest operations that have reached the key. Each record hands them on to the next.
	Marks []Mark `json:"marks,omitempty"`
}

// Mark notes that a cancel-all or an erase-all has reached a key, so that its answer is counted once.
type Mark struct {
	Operation string    `json:"operation"`
	At        time.Time `json:"at"`
	// Step is the operation's step that counts the key, or 0 until one has come. Outcomes is the answer to a cancel, or what an erase keeps.
	Step     int          `json:"step,omitempty"`
	Outcomes rules.Counts `json:"outcomes,omitempty"`
	// Erasing says that the key is to be erased once no matching handler or undo is under way.
	// The other fields are the operation's, and say what matches. Fence is that of the key's shard.
	Erasing   bool      `json:"erasing,omitempty"`
	IssuedAt  time.Time `json:"issued_at,omitzero"`
	Unstamped bool      `json:"unstamped,omitempty"`
	Fence     uint64    `json:"fence,omitempty"`
}

// PastEvent is an event as a carry keeps it, with the record that it came from.
// One with no event only notes that the timeline had a record at that sequence.
type PastEvent struct {
	Seq    uint64    `json:"seq"`
	Op     string    `json:"op,omitempty"`
	Number uint64    `json:"n,omitempty"`
	At     time.Time `json:"at,omitzero"`
	Index  int       `json:"index,omitempty"`
	// Event is stored without its time, which is At.
	Event *action.Event `json:"event,omitempty"`
}

// Encode returns the body of a record.
func Encode(d Document, data []byte) []byte {
	d.Format = currentFormat
	return d.write(data)
}

// Decode returns [ErrNewerFormat] or [ErrDamaged] unless it understands all of the body. The data is a part of the body.
func Decode(body []byte) (d Document, data []byte, err error) {
	line, data, _ := bytes.Cut(body, []byte("\n"))
	if d.read(line) != nil || !d.isKnown() {
		return Document{}, nil, whyUnreadable(line)
	}
	return d, data, nil
}

func (d *Document) write(data []byte) []byte {
	line := lines.Get().(*codec)
	defer lines.Put(line)
	line.text = line.text[:0]
	line.write(reflect.ValueOf(d).Elem(), documentFields)
	return slices.Concat(line.text, []byte("\n"), data)
}

var lines = sync.Pool{New: func() any { return new(codec) }}

func (d *Document) read(line []byte) error {
	c := codec{text: line}
	if c.read(reflect.ValueOf(d).Elem(), documentFields); c.gaveUp || len(c.text) > 0 {
		var general Document
		if err := unmarshalStrictly(line, &general); err != nil {
			return err
		}
		*d = general
	}
	for i := range d.Events {
		d.Events[i].At = d.At
	}
	return nil
}

// unmarshalStrictly refuses a field that is unknown here, since the next write would drop it.
func unmarshalStrictly(line []byte, d *Document) error {
	if !json.Valid(line) { // A decoder would overlook what follows the first value.
		return ErrDamaged
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	return decoder.Decode(d)
}
