// Package fair shares a kind's due actions among its tenants, and holds to the limits that span the fleet.
//
// Each tenant's due hints wait under a subject of their own in the stream DUE. One process at a time is the kind's
// [Dispatcher]. It takes the tenants in turn, and grants their hints to the workers that have free slots. Each worker
// has a [Client], which reports what became of them. Grants and reports are plain messages, and may be lost: a
// hint stays in DUE until a worker has reported that it is done, and the log still decides every start.
package fair

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	hintsPerMessage = 64
	holdToken       = "hold"
)

// Queues is one kind's part of DUE.
type Queues struct {
	Namespace *broker.Namespace
	JS        jetstream.JetStream
	Due       jetstream.Stream
	Clock     clock.Clock
	Kind      string
}

// Put appends hints to the queues of their tenants.
func (q Queues) Put(ctx context.Context, hints []hint.Hint) error {
	byTenant := map[hint.Tenant][]hint.Hint{}
	for _, h := range hints {
		byTenant[h.Tenant] = append(byTenant[h.Tenant], h)
	}
	var msgs []*nats.Msg
	for tenant, hints := range byTenant {
		for chunk := range slices.Chunk(hints, hintsPerMessage) {
			msgs = append(msgs, &nats.Msg{Subject: q.subject(tenant.String()), Data: hint.Encode(chunk)})
		}
	}
	sender, err := pipeline.New(q.JS.Conn())
	if err != nil {
		return err
	}
	defer sender.Close()
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	if _, err := sender.SendAll(ctx, msgs); err != nil {
		return fmt.Errorf("publish to DUE: %w", err)
	}
	return nil
}

// Hold stores that none of a tenant's actions is to start before a time, so that this outlasts the dispatcher. The broker removes it afterwards.
func (q Queues) Hold(ctx context.Context, tenant hint.Tenant, until time.Time) error {
	life := max(until.Sub(q.Clock.Now()), 0).Truncate(time.Second) + time.Minute
	return retry.Do(ctx, func(ctx context.Context) error {
		_, err := q.JS.Publish(ctx, q.subject(tenant.String()+"."+holdToken), strconv.AppendInt(nil, until.UnixNano(), 10), jetstream.WithMsgTTL(life))
		return err
	})
}

// HasAfter reports whether the kind has a hint or a hold after a sequence.
func (q Queues) HasAfter(ctx context.Context, seq uint64) (bool, error) {
	msg, err := broker.Next(ctx, q.Due, q.subject(">"), seq+1)
	return msg != nil, err
}

func (q Queues) subject(rest string) string { return q.Namespace.DueQueue(q.Kind, rest) }

// message is one of DUE: hints of a tenant, or else a hold on it.
type message struct {
	tenant hint.Tenant
	seq    uint64
	hints  []byte
	// holdUntil is in Unix nanoseconds.
	holdUntil      int64
	isHold, isLast bool
}

// follow calls each for the messages that match, in order, and says whether each is the last so far.
func (q Queues) follow(ctx context.Context, filter string, each func(m message, isLast bool) error) error {
	prefix := q.subject("")
	return q.Namespace.FollowSubject(ctx, q.Due, q.subject(filter), func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		tenant, _, isHold := strings.Cut(strings.TrimPrefix(msg.Subject(), prefix), ".")
		m := message{tenant: hint.ParseTenant(tenant), seq: meta.Sequence.Stream, hints: msg.Data(), isHold: isHold}
		if isHold {
			m.holdUntil, _ = strconv.ParseInt(string(msg.Data()), 10, 64)
		}
		return each(m, meta.NumPending == 0)
	})
}
