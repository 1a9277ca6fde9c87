package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

// find returns nil if there is no such stream.
func (s *Namespace) find(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) { return s.handles.JS.Stream(ctx, name) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	return stream, err
}

// provide returns the stream, which it makes if no one else has. An existing stream is never changed.
func (s *Namespace) provide(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	for backoff := (retry.Backoff{}); ; {
		stream, err := s.find(ctx, config.Name)
		if err == nil && stream == nil {
			stream, err = retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) { return s.handles.JS.CreateStream(ctx, config) })
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) && backoff.Wait(ctx) == nil {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("stream %s with %d replicas: %w", config.Name, config.Replicas, err)
		}
		return stream, checkKeepsData(stream.CachedInfo().Config, config)
	}
}

// checkKeepsData refuses a stream that could drop, change or hide a message.
func checkKeepsData(got, want jetstream.StreamConfig) error {
	for _, check := range []struct {
		wrong   bool
		setting string
	}{
		{got.MaxAge != 0, "max_age (MaxAge) must be unlimited"},
		{got.MaxMsgsPerSubject > 0, "max_msgs_per_subject must be unlimited"},
		{got.Discard != jetstream.DiscardNew, `discard must be "new", not "old" (DiscardOld)`},
		{got.Retention != want.Retention, fmt.Sprintf("retention must be %s", want.Retention)},
		{got.Storage != jetstream.FileStorage, "storage must be file"},
		{got.PersistMode == jetstream.AsyncPersistMode, "persist_mode must not be async"},
		{got.MaxMsgSize > 0 && got.MaxMsgSize < neededPayload && !isClosed(got), "max_msg_size must be at least 1 MiB"},
		{got.NoAck, "no_ack must be off"},
		{got.Sealed, "sealed must be off"},
		{got.DenyPurge || got.DenyDelete, "deny_purge and deny_delete must be off"},
		{got.Mirror != nil || len(got.Sources) > 0, "mirror and sources must be unset"},
		{got.SubjectTransform != nil, "subject_transform must be unset"},
		{!slices.Equal(got.Subjects, want.Subjects), "subjects must be " + want.Subjects[0]},
	} {
		if check.wrong {
			return fmt.Errorf("stream %s could lose data: its setting %s", got.Name, check.setting)
		}
	}
	return nil
}
