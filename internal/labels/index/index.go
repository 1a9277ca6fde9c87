// Package index finds the records that have a label, at a cost that follows their number.
//
// A record names its labels in a header. The shard's timekeeper copies those into LABELS, under a subject for each
// label, before its checkpoint passes them. A lookup reads that subject, and then the log's headers after the checkpoint.
package index

import (
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/rules"
)

const (
	labelsHeader = "Unless-Labels"
	stampHeader  = "Unless-Stamp"
	pageFormat   = 1
)

var errUnreadable = errors.New("a message in LABELS cannot be read")

// Header is what a record tells the index. Its zero value is that of a record with no labels.
type Header struct {
	Labels []rules.Label
	// Stamp is set if the record has a schedule that an earlier operation could cover.
	Stamp time.Time
}

// AddTo writes the header into a message's.
func (h Header) AddTo(header nats.Header) {
	if len(h.Labels) == 0 {
		return
	}
	var text []byte
	for _, label := range h.Labels {
		text = append(append(text, ','), label...)
	}
	if header.Set(labelsHeader, string(text[1:])); !h.Stamp.IsZero() {
		header.Set(stampHeader, strconv.FormatInt(h.Stamp.UnixNano(), 10))
	}
}

// ParseHeader reads what [Header.AddTo] wrote.
func ParseHeader(header nats.Header) (h Header) {
	text := header.Get(labelsHeader)
	if text == "" {
		return h
	}
	for label := range strings.SplitSeq(text, ",") {
		h.Labels = append(h.Labels, rules.Label(label))
	}
	if nanos, err := strconv.ParseInt(header.Get(stampHeader), 10, 64); err == nil {
		h.Stamp = time.Unix(0, nanos)
	}
	return h
}

// Entry is one record that has a label.
type Entry struct {
	Seq uint64
	// Name is its timeline's subject after the shard's prefix.
	Name string
}

// Kind returns the kind of the entry's timeline.
func (e Entry) Kind() string {
	kind, _, _ := strings.Cut(e.Name, ".")
	return kind
}

// State is the index's part of a timekeeper's checkpoint.
type State struct {
	// First is the sequence that the stream was made with, and Last the last that it acknowledged.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Epoch is in every subject, and is new after each rebuild. So what a former timekeeper still writes cannot disturb the order.
	Epoch uint64 `json:"epoch"`
	// The messages up to TrimThrough name no record after TrimAfter, and can go once the log is cut past that.
	TrimThrough uint64 `json:"trim_through,omitempty"`
	TrimAfter   uint64 `json:"trim_after,omitempty"`
}

// NewState returns the state of a shard that has nothing in the stream yet.
func NewState(stream *jetstream.StreamInfo) State {
	return State{First: stream.Config.FirstSeq, Epoch: uint64(time.Now().UnixMicro())}
}

// Within reports whether the stream still has what the state says.
func (s State) Within(stream *jetstream.StreamInfo) bool {
	return s.Epoch != 0 && s.First == stream.Config.FirstSeq && s.Last <= stream.State.LastSeq
}

// Index is a namespace's index. It is safe for concurrent use.
type Index struct {
	ns          *broker.Namespace
	js          jetstream.JetStream
	stream      jetstream.Stream
	checkpoints jetstream.KeyValue
	shards      []sharedReads
}

// sharedReads has what all lookups in a shard ask alike. On a cluster these requests wait in the same queue as those of a timekeeper
// that is starting, and the further that is behind, the more each lookup has to read.
type sharedReads struct {
	end      *rounds[uint64]
	complete *rounds[completeness]
	log      *rounds[lookup]
}

// New returns the index of an open namespace.
func New(ns *broker.Namespace, h broker.Handles) *Index {
	x := &Index{ns: ns, js: h.JS, stream: h.Labels, checkpoints: h.Checkpoints}
	for range h.Logs {
		x.shards = append(x.shards, sharedReads{newRounds[uint64](), newRounds[completeness](), newRounds[lookup]()})
	}
	return x
}

func (x *Index) subject(shard int, epoch uint64, label rules.Label) string {
	return x.ns.Subject("labels", strconv.Itoa(shard), strconv.FormatUint(epoch, 36), string(label))
}

func encodePage(entries []Entry) []byte {
	data := []byte{pageFormat}
	for _, e := range entries {
		data = append(binary.AppendUvarint(binary.AppendUvarint(data, e.Seq), uint64(len(e.Name))), e.Name...)
	}
	return data
}

func decodePage(data []byte) (entries []Entry, err error) {
	if len(data) == 0 || data[0] != pageFormat {
		return nil, errUnreadable
	}
	for data = data[1:]; len(data) > 0; {
		seq, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, errUnreadable
		}
		length, m := binary.Uvarint(data[n:])
		if m <= 0 || length > uint64(len(data)-n-m) {
			return nil, errUnreadable
		}
		data = data[n+m:]
		entries, data = append(entries, Entry{Seq: seq, Name: string(data[:length])}), data[length:]
	}
	return entries, nil
}
