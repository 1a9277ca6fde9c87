package erase

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
)

// notices announces erases in TIMERS, where the tails of package history look for them. A notice is known by its sequence.
type notices struct {
	log *eventlog.Store
	js  jetstream.JetStream
}

func (n notices) subject(at eventlog.Address) string {
	return n.log.Namespace().ErasingPrefix(at.Shard()) + at.Name()
}

func (n notices) post(ctx context.Context, at eventlog.Address) (notice uint64, err error) {
	return retry.Get(ctx, func(ctx context.Context) (uint64, error) {
		ack, err := n.js.Publish(ctx, n.subject(at), nil)
		if err == nil {
			return ack.Sequence, nil
		}
		if !retry.Full(err) {
			_, _ = n.log.Namespace().Provide(ctx) // TIMERS may have been deleted. If this fails, so does the next try.
		}
		return 0, err
	})
}

// last returns a timeline's newest notice, or 0.
func (n notices) last(ctx context.Context, at eventlog.Address) (notice uint64, err error) {
	msg, err := broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return n.log.Timers().GetLastMsgForSubject(ctx, n.subject(at))
	})
	if err != nil || msg == nil {
		return 0, err
	}
	return msg.Sequence, nil
}

func (n notices) withdraw(ctx context.Context, notice uint64) error {
	return n.log.Timers().DeleteMsg(ctx, notice)
}

// withdrawThrough withdraws a notice, and the timeline's earlier ones.
func (n notices) withdrawThrough(ctx context.Context, at eventlog.Address, notice uint64) error {
	return broker.PurgeThrough(ctx, n.log.Timers(), n.subject(at), notice)
}
