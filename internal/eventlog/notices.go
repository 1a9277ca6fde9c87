package eventlog

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
)

func (s *Store) noticeSubject(at Address) string { return s.ns.ErasingPrefix(at.number) + at.name }

func (s *Store) announceErase(ctx context.Context, at Address) (seq uint64, err error) {
	return retry.Get(ctx, func(ctx context.Context) (uint64, error) {
		ack, err := s.js.Publish(ctx, s.noticeSubject(at), nil)
		switch {
		case err == nil:
			return ack.Sequence, nil
		case retry.Full(err):
			return 0, err
		}
		_, _ = s.ns.Provide(ctx) // TIMERS may have been deleted. If this fails, so does the next try.
		return 0, err
	})
}

func (s *Store) lastNotice(ctx context.Context, at Address) (seq uint64, err error) {
	msg, err := broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.timers.GetLastMsgForSubject(ctx, s.noticeSubject(at))
	})
	if err != nil || msg == nil {
		return 0, err
	}
	return msg.Sequence, nil
}

func (s *Store) withdrawNotices(ctx context.Context, at Address, through uint64) error {
	return broker.PurgeThrough(ctx, s.timers, s.noticeSubject(at), through)
}
