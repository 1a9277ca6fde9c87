package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// maxFlightBytes bounds a shard's writes that await their answers, and with leastWeight also their number.
	// More would only wait in the broker, where they could time out and be sent again.
	maxFlightBytes = 4 << 20
	leastWeight    = maxFlightBytes / pipeline.Window
	// overheadBytes is about what a record's headers and the broker's own framing take.
	overheadBytes = 150
)

var errClosedInFlight = fmt.Errorf("%w while a write was on its way", nats.ErrConnectionClosed)

// write is one conditional publish.
type write struct {
	subject string
	expect  uint64
	wakes   hint.Wakes
	labels  index.Header
	body    []byte
}

// size is about what the write takes of the storage limit.
func (w write) size() int64 { return int64(len(w.subject) + len(w.body) + overheadBytes) }

// weight is what the write takes of maxFlightBytes.
func (w write) weight() int64 { return min(max(w.size(), leastWeight), maxFlightBytes) }

// message keeps users' text out of the headers, where it could hide the condition from the broker.
func (w write) message() *nats.Msg {
	values := []string{strconv.FormatUint(w.expect, 10), w.wakes.String()}
	header := nats.Header{jetstream.ExpectedLastSubjSeqHeader: values[:1], hint.Header: values[1:]}
	w.labels.AddTo(header)
	return &nats.Msg{Subject: w.subject, Header: header, Data: w.body}
}

// writer sends one shard's writes. Each leaves at once, and it is for the broker to share a sync between them.
type writer struct {
	conn   *nats.Conn
	log    jetstream.Stream
	flight *semaphore.Weighted
}

func newWriter(conn *nats.Conn, log jetstream.Stream) *writer {
	return &writer{conn: conn, log: log, flight: semaphore.NewWeighted(maxFlightBytes)}
}

// reserve waits for room among the writes in flight. After nil, the caller must release it.
func (w *writer) reserve(ctx context.Context, weight int64) error {
	if err := w.flight.Acquire(ctx, weight); err != nil {
		return err
	}
	var err error
	switch w.conn.Status() {
	case nats.CLOSED:
		err = nats.ErrConnectionClosed
	case nats.RECONNECTING:
		// A write would sit in a buffer and might land long after its caller has left.
		err = nats.ErrConnectionReconnecting
	default:
		return nil
	}
	w.flight.Release(weight)
	return err
}

func (w *writer) write(ctx context.Context, one write) pipeline.Ack {
	if err := w.reserve(ctx, one.weight()); err != nil {
		return pipeline.Ack{Err: err}
	}
	defer w.flight.Release(one.weight())
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	reply, err := w.conn.RequestMsgWithContext(ctx, one.message())
	switch {
	case errors.Is(err, nats.ErrConnectionClosed):
		return pipeline.Ack{Err: errClosedInFlight}
	case err != nil:
		return pipeline.Ack{Err: err}
	}
	return pipeline.Parse(reply)
}

// takesGroups reports whether [writer.writeAll] may be used now.
func (w *writer) takesGroups() bool {
	return w.log.CachedInfo().Config.Replicas == 1 && w.conn.IsConnected()
}

// writeAll sends many writes from one goroutine, and returns an answer for each.
func (w *writer) writeAll(ctx context.Context, writes []write) []pipeline.Ack {
	sender, err := pipeline.New(w.conn)
	if err != nil {
		return failAll(writes, err)
	}
	defer sender.Close()
	acks := make([]pipeline.Ack, 0, len(writes))
	for len(writes) > 0 {
		count, weight := nextGroup(writes)
		if err := w.reserve(ctx, weight); err != nil {
			return append(acks, failAll(writes, err)...)
		}
		acks = append(acks, w.sendGroup(ctx, sender, writes[:count])...)
		w.flight.Release(weight)
		writes = writes[count:]
	}
	return acks
}

// nextGroup says how many of the writes can be in flight together.
func nextGroup(writes []write) (count int, weight int64) {
	for count < len(writes) && weight+writes[count].weight() <= maxFlightBytes {
		weight += writes[count].weight()
		count++
	}
	return count, weight
}

func (w *writer) sendGroup(ctx context.Context, sender *pipeline.Sender, group []write) []pipeline.Ack {
	config := w.log.CachedInfo().Config
	if !config.AllowAtomicPublish || !sender.BatchPays(config.Replicas, len(group)) {
		return sender.Send(ctx, messages(group))
	}
	last := sender.SendAtomic(ctx, messages(group))
	// One failed condition is enough for the broker to refuse a whole batch.
	if _, refused := errors.AsType[*jetstream.APIError](last.Err); refused {
		return sender.Send(ctx, messages(group))
	}
	if last.Err != nil {
		return failAll(group, last.Err)
	}
	acks := make([]pipeline.Ack, len(group))
	for i := range acks {
		acks[i].Seq = last.Seq - uint64(len(group)-1-i)
	}
	return acks
}

func messages(writes []write) []*nats.Msg {
	msgs := make([]*nats.Msg, len(writes))
	for i, one := range writes {
		msgs[i] = one.message()
	}
	return msgs
}

func failAll(writes []write, err error) []pipeline.Ack {
	return slices.Repeat([]pipeline.Ack{{Err: err}}, len(writes))
}
