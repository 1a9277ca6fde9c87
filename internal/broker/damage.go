package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// DeposedLeaderLasts is how long a leader that is cut off from its cluster may go on answering.
	DeposedLeaderLasts = 20 * time.Second
	// faultSubject is where the embedded broker says why it cannot store. No namespace can have this name.
	faultSubject = "unless.$broker.fault"
)

// LossConfirmedAfter is how long a log must seem to have lost records. A deposed leader's log seems so too.
func (s *Namespace) LossConfirmedAfter() time.Duration {
	if s.Replicas() == 1 {
		return 0
	}
	return DeposedLeaderLasts + 10*time.Second
}

// Details returns a stream's information with its deleted sequences, and with what the broker says that it has lost.
func (s *Namespace) Details(ctx context.Context, stream jetstream.Stream) (*jetstream.StreamInfo, error) {
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return stream.Info(ctx, jetstream.WithDeletedDetails(true))
	})
	if err != nil {
		return nil, fmt.Errorf("ask the broker for lost data: %w", err)
	}
	return info, nil
}

// LostBytes returns how much the broker says that it has lost since it started, in what [Namespace.Details] gave.
func LostBytes(info *jetstream.StreamInfo) uint64 {
	if lost := info.State.Lost; lost != nil {
		return max(lost.Bytes, uint64(len(lost.Msgs)))
	}
	return 0
}

// IsEmbedded reports whether the broker is one that package embedded runs.
func (s *Namespace) IsEmbedded() bool { return s.SyncDelay() != unknownSyncDelay }

// StoreFault returns why the embedded broker has stopped storing a shard's records, or "". Another broker tells only its own log.
func (s *Namespace) StoreFault(ctx context.Context, shard int) string {
	if !s.IsEmbedded() {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	answer, err := s.handles.Conn.RequestWithContext(ctx, faultSubject, []byte(s.logName(shard)))
	if err != nil {
		return ""
	}
	return string(answer.Data)
}
