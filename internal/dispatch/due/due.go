// Package due reads and writes the stream DUE, in which the hints of due work wait.
//
// A queue is one kind's part of the stream, or that of one cause of upkeep. Within a queue, each tenant has a subject
// for each priority.
package due

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	hintsPerMessage = 64
	// waitToken ends the subject of a message that makes a tenant wait for its turn. It is the word that is stored.
	waitToken = "hold"
)

// Stream is a namespace's DUE.
type Stream struct {
	Namespace *broker.Namespace
	JS        jetstream.JetStream
	Due       jetstream.Stream
}

// Messages packs hints for their queues, tenants and priorities. Those of one subject keep their order.
func Messages(ns *broker.Namespace, hints []hint.Hint) []*nats.Msg {
	type subject struct {
		queue    string
		tenant   hint.Tenant
		priority action.Priority
	}
	var order []subject
	bySubject := map[subject][]hint.Hint{}
	for _, h := range hints {
		to := subject{h.Queue(), h.Tenant, h.Priority}
		if bySubject[to] == nil {
			order = append(order, to)
		}
		bySubject[to] = append(bySubject[to], h)
	}
	var msgs []*nats.Msg
	for _, to := range order {
		name := ns.DueQueue(to.queue, to.tenant.String()+suffixOf(to.priority))
		for chunk := range slices.Chunk(bySubject[to], hintsPerMessage) {
			msgs = append(msgs, &nats.Msg{Subject: name, Data: hint.Encode(chunk)})
		}
	}
	return msgs
}

// suffixOf ends the subjects of a priority's hints.
func suffixOf(priority action.Priority) string {
	if priority == action.PriorityNormal {
		return ""
	}
	return "." + priority.String()
}

// Put appends hints to their queues.
func (s Stream) Put(ctx context.Context, hints []hint.Hint) error {
	sender, err := pipeline.New(s.JS.Conn())
	if err != nil {
		return err
	}
	defer sender.Close()
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	if _, err := sender.SendAll(ctx, Messages(s.Namespace, hints)); err != nil {
		return fmt.Errorf("publish to DUE: %w", err)
	}
	return nil
}

// PutWait stores a tenant's next turn under its rate, so that this outlasts the dispatcher.
func (s Stream) PutWait(ctx context.Context, queue string, tenant hint.Tenant, now, until time.Time) error {
	subject := s.Namespace.DueQueue(queue, tenant.String()+"."+waitToken)
	return s.putTime(ctx, subject, until.UnixNano(), until.Sub(now))
}

// Filter selects some of the stream's messages.
type Filter string

// OfQueue selects a queue's hints of one priority.
func (s Stream) OfQueue(queue string, priority action.Priority) Filter {
	return Filter(s.Namespace.DueQueue(queue, "*"+suffixOf(priority)))
}

// OfTenant selects those of one tenant among them.
func (s Stream) OfTenant(queue string, priority action.Priority, tenant hint.Tenant) Filter {
	return Filter(s.Namespace.DueQueue(queue, tenant.String()+suffixOf(priority)))
}

// Waits selects the waits of all tenants for their turns.
func (s Stream) Waits() Filter { return Filter(s.Namespace.DueQueue("*", "*."+waitToken)) }

// Purge removes the selected messages up to and including seq.
func (s Stream) Purge(ctx context.Context, filter Filter, seq uint64) error {
	if err := broker.PurgeThrough(ctx, s.Due, string(filter), seq); err != nil {
		return fmt.Errorf("purge DUE: %w", err)
	}
	return nil
}
