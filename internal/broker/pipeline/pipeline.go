// Package pipeline publishes many messages to streams, and then waits for all the answers.
package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/broker/retry"
)

// Window is the most messages in flight. It is also the broker's limit for an atomic batch.
const Window = 1000

// smallestBatch outweighs the store that the broker makes, syncs and deletes for each atomic batch.
// That takes about 12 syncs, and 4 ms besides.
const smallestBatch = 50

// Ack is the broker's answer to one message. After [nats.ErrTimeout], the message may have been stored.
type Ack struct {
	Seq uint64
	Err error
}

// Sender publishes for one goroutine at a time. It runs no goroutine of its own.
type Sender struct {
	conn    *nats.Conn
	inbox   string
	sub     *nats.Subscription
	replies chan *nats.Msg
	sent    uint64
}

// New returns a sender on the connection.
func New(conn *nats.Conn) (*Sender, error) {
	// There is room for the late answers of one window beside those of the next.
	s := &Sender{conn: conn, inbox: conn.NewInbox() + ".", replies: make(chan *nats.Msg, 2*Window)}
	var err error
	s.sub, err = conn.ChanSubscribe(s.inbox+"*", s.replies)
	return s, err
}

// Close gives up the sender's subscription.
func (s *Sender) Close() { _ = s.sub.Unsubscribe() }

// Send publishes the messages in order, and returns an answer for each.
func (s *Sender) Send(ctx context.Context, msgs []*nats.Msg) []Ack {
	acks := make([]Ack, len(msgs))
	for from := 0; from < len(msgs); from += Window {
		to := min(from+Window, len(msgs))
		s.send(ctx, msgs[from:to], acks[from:to])
	}
	return acks
}

// SendAll is Send for a caller that needs every message stored. It returns the last sequence.
func (s *Sender) SendAll(ctx context.Context, msgs []*nats.Msg) (last uint64, err error) {
	for _, ack := range s.Send(ctx, msgs) {
		if ack.Err != nil {
			return 0, ack.Err
		}
		last = max(last, ack.Seq)
	}
	return last, nil
}

// BatchPays reports whether so many messages for one stream are better sent by [Sender.SendAtomic]. A replicated stream
// and the embedded broker share syncs by themselves. Any other server may sync each message, and cannot be asked.
func (s *Sender) BatchPays(replicas, messages int) bool {
	_, sharesSyncs := s.conn.Opts.InProcessServer.(interface{ SharesSyncs() })
	return messages >= smallestBatch && replicas == 1 && !sharesSyncs
}

// SendAtomic stores all the messages of one stream or none, with one sync. The
// answer has the sequence of the last. It leaves batch headers on the messages.
func (s *Sender) SendAtomic(ctx context.Context, msgs []*nats.Msg) Ack {
	id := nuid.Next()
	last := len(msgs) - 1
	for i, msg := range msgs {
		msg.Header["Nats-Batch-Id"] = []string{id}
		msg.Header["Nats-Batch-Sequence"] = []string{strconv.Itoa(i + 1)}
		if i < last {
			if err := s.conn.PublishMsg(msg); err != nil {
				return Ack{Err: err}
			}
		}
	}
	msgs[last].Header["Nats-Batch-Commit"] = []string{"1"}
	return s.Send(ctx, msgs[last:])[0]
}

func (s *Sender) send(ctx context.Context, msgs []*nats.Msg, acks []Ack) {
	first, open := s.sent, 0
	for i, msg := range msgs {
		msg.Reply = s.inbox + strconv.FormatUint(s.sent, 36)
		s.sent++
		if acks[i].Err = s.conn.PublishMsg(msg); acks[i].Err == nil {
			acks[i].Err = nats.ErrTimeout
			open++
		}
	}
	patience := time.NewTimer(retry.Patience)
	defer patience.Stop()
	for open > 0 {
		select {
		case reply := <-s.replies:
			n, err := strconv.ParseUint(reply.Subject[len(s.inbox):], 36, 64)
			if i := n - first; err == nil && n >= first && i < uint64(len(acks)) {
				acks[i] = Parse(reply)
				open--
			}
		case <-patience.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Parse reads a stream's answer to a publish.
func Parse(reply *nats.Msg) Ack {
	if len(reply.Data) == 0 {
		return Ack{Err: nats.ErrNoResponders}
	}
	if seq, ok := parseStored(reply.Data); ok {
		return Ack{Seq: seq}
	}
	var answer struct {
		Seq   uint64              `json:"seq"`
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(reply.Data, &answer); err == nil && answer.Error != nil {
		return Ack{Err: answer.Error}
	}
	if answer.Seq == 0 {
		return Ack{Err: fmt.Errorf("%w: the answer %.80q is not a stream's", nats.ErrTimeout, reply.Data)}
	}
	return Ack{Seq: answer.Seq}
}

// parseStored reads the usual answer, {"stream":"NAME","seq":1}, at a small part of a JSON decoder's cost.
func parseStored(answer []byte) (seq uint64, ok bool) {
	rest, hasStart := bytes.CutPrefix(answer, []byte(`{"stream":"`))
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	rest, hasSeq := bytes.CutPrefix(rest, []byte(`,"seq":`))
	digits, hasEnd := bytes.CutSuffix(rest, []byte("}"))
	if !hasStart || !hasSeq || !hasEnd {
		return 0, false
	}
	seq, err := strconv.ParseUint(string(digits), 10, 64)
	return seq, err == nil && seq > 0
}
