package index

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/rules"
)

const (
	entriesPerPage = 1024
)

// Stamped is a record that has a schedule with a stamp of its caller's.
type Stamped struct {
	Entry
	Stamp time.Time
}

// Batch gathers a shard's entries, in the order of the log. Its zero value is empty.
type Batch struct {
	entries map[rules.Label][]Entry
	// Size counts the entries.
	Size int
	// Stamped has those to which an operation that came earlier may apply.
	Stamped map[rules.Label][]Stamped
}

// Add notes a record.
func (b *Batch) Add(e Entry, h Header) {
	for _, label := range h.Labels {
		if b.entries == nil {
			b.entries, b.Stamped = map[rules.Label][]Entry{}, map[rules.Label][]Stamped{}
		}
		b.entries[label], b.Size = append(b.entries[label], e), b.Size+1
		if !h.Stamp.IsZero() && label != rules.SeriesLabel {
			b.Stamped[label] = append(b.Stamped[label], Stamped{e, h.Stamp})
		}
	}
}

// Write stores a batch, and returns the state after it.
//
// A lookup relies on this order: under a subject, no entry comes before the first copy of an earlier one. So a label's
// page is sent only when the one before it is stored. After a crash, entries are only repeated.
func (x *Index) Write(ctx context.Context, sender *pipeline.Sender, shard int, state State, b Batch) (State, error) {
	var rounds [][]*nats.Msg
	for label, entries := range b.entries {
		for i, page := range slices.Collect(slices.Chunk(entries, entriesPerPage)) {
			if i == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[i] = append(rounds[i], &nats.Msg{Subject: x.subject(shard, state.Epoch, label), Data: encodePage(page)})
		}
	}
	for _, round := range rounds {
		for msgs := range slices.Chunk(round, pipeline.Window) {
			last, err := x.send(ctx, sender, msgs)
			if err != nil {
				return state, fmt.Errorf("publish to LABELS: %w", err)
			}
			state.Last = max(state.Last, last)
		}
	}
	return state, nil
}

func (x *Index) send(ctx context.Context, sender *pipeline.Sender, msgs []*nats.Msg) (last uint64, err error) {
	if sender.BatchPays(x.ns.Replicas(), len(msgs)) {
		batch := make([]*nats.Msg, len(msgs))
		for i, msg := range msgs {
			batch[i] = &nats.Msg{Subject: msg.Subject, Data: msg.Data, Header: nats.Header{}}
		}
		// The broker limits the batches that are open at once, so one that fails is sent singly.
		if ack := sender.SendAtomic(ctx, batch); ack.Err == nil {
			return ack.Seq, nil
		}
	}
	return sender.SendAll(ctx, msgs)
}

// Trim drops the messages whose records have all been cut, and marks the next ones to go. Nothing has to be read for it.
func (x *Index) Trim(ctx context.Context, shard int, state State) (State, error) {
	if state.Last == 0 {
		return state, nil
	}
	log, err := x.ns.LogInfo(ctx, shard)
	if err != nil || log.State.FirstSeq <= state.TrimAfter {
		return state, err
	}
	if state.TrimAfter != 0 {
		if err := x.Purge(ctx, shard, state.TrimThrough); err != nil {
			return state, err
		}
	}
	if state.TrimAfter = 0; state.Last > state.TrimThrough {
		state.TrimThrough, state.TrimAfter = state.Last, log.State.LastSeq
	}
	return state, nil
}

// Purge drops a shard's messages up to a sequence.
func (x *Index) Purge(ctx context.Context, shard int, through uint64) error {
	if err := broker.PurgeThrough(ctx, x.stream, x.ns.Subject("labels", strconv.Itoa(shard), ">"), through); err != nil {
		return fmt.Errorf("purge LABELS: %w", err)
	}
	return nil
}
