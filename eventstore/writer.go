package eventstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/hint"
	"github.com/unless/unless/internal/pipeline"
	"github.com/unless/unless/internal/retry"
)

const maxFlightBytes = 4 << 20

var errClosedInFlight = fmt.Errorf("%w while a write was on its way", nats.ErrConnectionClosed)

// write is one conditional publish.
type write struct {
	subject string
	expect  uint64
	wakes   hint.Wakes
	body    []byte
}

// message keeps users' text out of the headers, where it could hide the condition from the broker.
func (w write) message() *nats.Msg {
	return &nats.Msg{Subject: w.subject, Data: w.body, Header: nats.Header{
		jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(w.expect, 10)},
		hint.Header:                         {w.wakes.String()},
	}}
}

// writer sends one shard's writes. With one replica, those that arrive while a
// flight is out leave together in the next, where they can share a sync. A lone
// write leaves at once. A replicated stream gathers writes by itself.
type writer struct {
	conn *nats.Conn
	// sender is nil for a replicated stream.
	sender *pipeline.Sender
	tuner  tuner

	mu sync.Mutex
	// queue has one entry for each caller that waits, or has just given up.
	queue  []*queued
	flying bool
}

type queued struct {
	write
	gaveUp <-chan struct{}
	ack    chan pipeline.Ack
}

func newWriter(conn *nats.Conn, log jetstream.StreamConfig) (w *writer, err error) {
	w = &writer{conn: conn}
	if log.Replicas == 1 && log.AllowAtomicPublish {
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
	case w.sender == nil:
		return w.request(ctx, one)
	}
	q := &queued{write: one, gaveUp: ctx.Done(), ack: make(chan pipeline.Ack, 1)}
	w.mu.Lock()
	w.queue = append(w.queue, q)
	if !w.flying {
		w.flying = true
		go w.fly()
	}
	w.mu.Unlock()
	select {
	case ack := <-q.ack:
		return ack
	case <-ctx.Done():
		return pipeline.Ack{Err: ctx.Err()}
	}
}

func (w *writer) request(ctx context.Context, one write) pipeline.Ack {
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

func (w *writer) fly() {
	for flight := w.board(); len(flight) > 0; flight = w.board() {
		atomic := w.tuner.prefersAtomic(len(flight))
		began := time.Now()
		if !atomic || !w.sendAtomic(flight) {
			for i, ack := range w.sender.Send(context.Background(), messages(flight)) {
				flight[i].ack <- ack
			}
		}
		w.tuner.observe(len(flight), atomic, time.Since(began))
	}
}

func (w *writer) board() (flight []*queued) {
	w.mu.Lock()
	defer w.mu.Unlock()
	size := 0
	for len(w.queue) > 0 && len(flight) < pipeline.Window && size < maxFlightBytes {
		q := w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		select {
		case <-q.gaveUp:
		default:
			flight, size = append(flight, q), size+len(q.body)
		}
	}
	w.flying = len(flight) > 0
	return flight
}

// sendAtomic reports false if the broker refused the batch, as one failed condition makes it do.
func (w *writer) sendAtomic(flight []*queued) bool {
	ack := w.sender.SendAtomic(context.Background(), messages(flight))
	if _, refused := errors.AsType[*jetstream.APIError](ack.Err); refused {
		return false
	}
	for i, q := range flight {
		own := ack
		if ack.Err == nil {
			own.Seq -= uint64(len(flight) - 1 - i)
		}
		q.ack <- own
	}
	return true
}

func messages(flight []*queued) []*nats.Msg {
	msgs := make([]*nats.Msg, len(flight))
	for i, q := range flight {
		msgs[i] = q.message()
	}
	return msgs
}
