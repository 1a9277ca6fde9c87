package eventlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

// ErrBrokerStopped says that the broker has stopped storing, and will not go on until it is restarted.
var ErrBrokerStopped = errors.New("the broker has stopped storing; mend the cause and restart it")

var errUnanswered = errors.New("writes get no answer: the broker is electing a leader or is overloaded, " +
	"or its disk is full or failing, which its own log would say")

// noteAnswer keeps health up to date with the broker's answer to a write. It returns [ErrBrokerStopped] if that is known to be so.
func (s *Store) noteAnswer(ctx context.Context, sh *shard, answer error) error {
	var trouble error
	switch {
	case answer == nil, broker.RefusedAsClosed(answer):
		if sh.failing.Load() == nil {
			return nil
		}
	case ctx.Err() != nil || !s.conn.IsConnected() || retry.Conflict(answer) || retry.Full(answer):
		return nil // These are the caller's own, or are reported elsewhere.
	case errors.Is(answer, nats.ErrTimeout) || errors.Is(answer, context.DeadlineExceeded):
		trouble = errUnanswered
	case retry.Transient(answer) && !retry.StoreFailed(answer):
		return nil
	default:
		trouble = fmt.Errorf("writes are refused: %w", answer)
	}
	if trouble == nil {
		sh.failing.Store(nil)
	} else {
		if fault := s.ns.StoreFault(ctx, sh.number); fault != "" {
			trouble = fmt.Errorf("%w: %s", ErrBrokerStopped, fault)
		}
		sh.failing.Store(&trouble)
	}
	s.ns.Health.Report(ctx, health.Writes, ShardPart(sh.number), trouble)
	return sh.stopped()
}

// stopped returns an error if a write to the shard is known to be of no use.
func (sh *shard) stopped() error {
	if trouble := sh.failing.Load(); trouble != nil && errors.Is(*trouble, ErrBrokerStopped) {
		return *trouble
	}
	return nil
}

// ProbeFailing writes a record of its own to each shard whose last write failed, since no other write may come to show that it is well again.
func (s *Store) ProbeFailing(ctx context.Context) {
	for _, sh := range s.shards {
		if sh.failing.Load() == nil {
			continue
		}
		record := s.ownRecord("probe")
		brief, cancel := context.WithTimeout(ctx, retry.Patience/3)
		err := s.publishOwn(brief, sh.own("probe"), record)
		cancel()
		if err == nil || broker.RefusedAsClosed(err) {
			_ = s.noteAnswer(ctx, sh, nil)
		}
	}
}
