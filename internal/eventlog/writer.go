package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	maxGroupBytes = 4 << 20
	// overheadBytes is about what a record's headers and the broker's own framing take.
	overheadBytes = 150
	// longestLinger is a small part of what a batch costs.
	longestLinger = 1500 * time.Microsecond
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

// fill keeps users' text out of the headers, where it could hide the condition from the broker.
func (w write) fill(msg *nats.Msg) *nats.Msg {
	msg.Subject, msg.Reply, msg.Data = w.subject, "", w.body
	clear(msg.Header)
	values := []string{strconv.FormatUint(w.expect, 10), w.wakes.String()}
	msg.Header[jetstream.ExpectedLastSubjSeqHeader], msg.Header[hint.Header] = values[:1], values[1:]
	w.labels.AddTo(msg.Header)
	return msg
}

// writer sends one shard's writes. With one replica it does group commit: writes that arrive while one group awaits its answers
// leave together in the next, where they can share a sync. A lone write leaves at once. A replicated stream groups writes by
// itself.
type writer struct {
	conn *nats.Conn
	log  jetstream.Stream
	// sender is nil for a stream that was replicated from the start.
	sender *pipeline.Sender
	tuner  tuner
	// spare messages are used again by each group, as the client copies what it sends.
	spare []*nats.Msg

	mu sync.Mutex
	// queue has one entry for each caller that waits, or has just given up.
	queue   []*queued
	sending bool
	// filled is set while the writer lingers, and is closed once the queue has wanted entries.
	filled chan struct{}
	wanted int
}

type queued struct {
	write
	gaveUp <-chan struct{}
	ack    chan pipeline.Ack
}

func newQueued(ctx context.Context, one write) queued {
	return queued{write: one, gaveUp: ctx.Done(), ack: make(chan pipeline.Ack, 1)}
}

func (q *queued) await(ctx context.Context) pipeline.Ack {
	select {
	case ack := <-q.ack:
		return ack
	case <-ctx.Done():
		if len(q.ack) > 0 {
			return <-q.ack // Prefer the answer, which spares the caller an unknown outcome.
		}
		return pipeline.Ack{Err: ctx.Err()}
	}
}

func newWriter(conn *nats.Conn, log jetstream.Stream) (w *writer, err error) {
	w = &writer{conn: conn, log: log}
	if config := log.CachedInfo().Config; config.Replicas == 1 && config.AllowAtomicPublish {
		w.sender, err = pipeline.New(conn)
	}
	return w, err
}

func (w *writer) close() {
	if w.sender != nil {
		w.sender.Close()
	}
}

func (w *writer) write(ctx context.Context, one write) pipeline.Ack {
	switch {
	case w.conn.IsClosed():
		return pipeline.Ack{Err: nats.ErrConnectionClosed}
	case w.conn.IsReconnecting():
		// It would sit in a buffer and might land long after its caller has left.
		return pipeline.Ack{Err: nats.ErrConnectionReconnecting}
	case !w.groups():
		return w.request(ctx, one)
	}
	q := newQueued(ctx, one)
	w.enqueue(&q)
	return q.await(ctx)
}

func (w *writer) groups() bool { return w.sender != nil && w.log.CachedInfo().Config.Replicas == 1 }

// gathers reports whether writes may be queued now.
func (w *writer) gathers() bool { return w.groups() && w.conn.IsConnected() }

func (w *writer) enqueue(writes ...*queued) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = append(w.queue, writes...)
	if w.filled != nil && len(w.queue) >= w.wanted {
		close(w.filled)
		w.filled = nil
	}
	if !w.sending {
		w.sending = true
		go w.sendQueued()
	}
}

func (w *writer) request(ctx context.Context, one write) pipeline.Ack {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	reply, err := w.conn.RequestMsgWithContext(ctx, one.fill(nats.NewMsg("")))
	switch {
	case errors.Is(err, nats.ErrConnectionClosed):
		return pipeline.Ack{Err: errClosedInFlight}
	case err != nil:
		return pipeline.Ack{Err: err}
	}
	return pipeline.Parse(reply)
}

func (w *writer) sendQueued() {
	for group, mode := w.takeGroup(); len(group) > 0; group, mode = w.takeGroup() {
		if mode != asBatch || !w.sendAtomic(group) {
			if acks := w.sendSingly(group); mode == asSample {
				w.timeSample(acks)
			}
		}
		for _, msg := range w.spare[:len(group)] {
			msg.Data = nil
		}
		w.linger(len(group))
	}
}

// linger waits briefly for the next writes of the callers that have just been answered, if a batch with them would pay.
// Otherwise busy callers stay in two groups that take turns, and each group may be too small for a batch.
func (w *writer) linger(answered int) {
	w.mu.Lock()
	w.wanted = min(len(w.queue)+answered, pipeline.Window)
	if len(w.queue) >= w.wanted || !w.tuner.batchPays(w.wanted) {
		w.mu.Unlock()
		return
	}
	filled := make(chan struct{})
	w.filled = filled
	w.mu.Unlock()
	select {
	case <-filled:
	case <-time.After(longestLinger):
		w.mu.Lock()
		w.filled = nil
		w.mu.Unlock()
	}
}

func (w *writer) takeGroup() (group []*queued, mode sendMode) {
	w.mu.Lock()
	defer w.mu.Unlock()
	limit, mode := w.tuner.plan(min(len(w.queue), pipeline.Window))
	size := 0
	for len(w.queue) > 0 && len(group) < limit && size < maxGroupBytes {
		q := w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		select {
		case <-q.gaveUp:
		default:
			group, size = append(group, q), size+len(q.body)
		}
	}
	w.sending = len(group) > 0
	return group, mode
}

func (w *writer) sendSingly(group []*queued) []pipeline.Ack {
	acks := w.sender.Send(context.Background(), w.messages(group))
	for i, ack := range acks {
		group[i].ack <- ack
	}
	return acks
}

// timeSample goes by the broker's own times on the records, which leave out the network and all queues.
func (w *writer) timeSample(acks []pipeline.Ack) {
	stored := slices.DeleteFunc(acks, func(ack pipeline.Ack) bool { return ack.Err != nil })
	if len(stored) < 2 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), retry.Patience)
	defer cancel()
	first, firstErr := w.log.GetMsg(ctx, stored[0].Seq)
	last, lastErr := w.log.GetMsg(ctx, stored[len(stored)-1].Seq)
	if firstErr == nil && lastErr == nil && last.Sequence > first.Sequence && last.Time.After(first.Time) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.tuner.observe(last.Time.Sub(first.Time) / time.Duration(last.Sequence-first.Sequence))
	}
}

// sendAtomic reports false if the broker refused the batch, as one failed condition makes it do.
func (w *writer) sendAtomic(group []*queued) bool {
	ack := w.sender.SendAtomic(context.Background(), w.messages(group))
	if _, refused := errors.AsType[*jetstream.APIError](ack.Err); refused {
		w.tuner.refused()
		return false
	}
	for i, q := range group {
		own := ack
		if ack.Err == nil {
			own.Seq -= uint64(len(group) - 1 - i)
		}
		q.ack <- own
	}
	return true
}

func (w *writer) messages(group []*queued) []*nats.Msg {
	for i, q := range group {
		if i == len(w.spare) {
			w.spare = append(w.spare, nats.NewMsg(""))
		}
		q.fill(w.spare[i])
	}
	return w.spare[:len(group)]
}
