package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

// A final backup closes the namespace. Each log's largest message is then smaller than any record, so the broker itself
// refuses every command and every start, whatever a process believes. Unlike the broker's own seal, that can be undone.

const (
	closedMessageBytes = 1

	codeMessageTooLarge jetstream.ErrorCode = 10054
)

// ErrClosed says that the namespace takes no writes.
var ErrClosed = errors.New("the namespace was closed by a final backup, so it takes no commands and starts no actions; " +
	"use its new place, or open it again with `unless repair`")

// RefusedAsClosed reports whether the broker's answer to a write means [ErrClosed].
func RefusedAsClosed(answer error) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](answer)
	return ok && refusal.ErrorCode == codeMessageTooLarge
}

func isClosed(log jetstream.StreamConfig) bool { return log.MaxMsgSize == closedMessageBytes }

// CheckOpen returns [ErrClosed] if a final backup may already have read the buckets. A write to a bucket
// that was acknowledged before a nil answer is in any final backup.
func (s *Namespace) CheckOpen(ctx context.Context) error {
	info, err := s.LogInfo(ctx, 0)
	if err == nil && isClosed(info.Config) {
		return ErrClosed
	}
	return err
}

// SetClosed closes every log, or opens it again.
func (s *Namespace) SetClosed(ctx context.Context, closed bool) error {
	for shard := range s.handles.Logs {
		if err := s.setClosed(ctx, s.logName(shard), closed); err != nil {
			return err
		}
	}
	return nil
}

func (s *Namespace) setClosed(ctx context.Context, log string, closed bool) error {
	err := retry.Do(ctx, func(ctx context.Context) error {
		stream, err := s.handles.JS.Stream(ctx, log)
		if err != nil {
			return err
		}
		config := stream.CachedInfo().Config
		if isClosed(config) == closed {
			return nil
		}
		config.MaxMsgSize = -1
		if closed {
			config.MaxMsgSize = closedMessageBytes
		}
		_, err = s.handles.JS.UpdateStream(ctx, config)
		return err
	})
	if err != nil {
		return fmt.Errorf("stream %s: %w", log, err)
	}
	return nil
}
