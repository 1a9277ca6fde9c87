package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/retry"
)

// The namespace's settings are the metadata of its first LOG stream.
const (
	metaShards    = "unless.shards"
	metaRetention = "unless.retention"
)

const clusterReplicas = 3

func (s *Space) openLogs(ctx context.Context, asked Settings) error {
	first, err := s.find(ctx, s.logName(0))
	if err != nil {
		return err
	}
	if first == nil || first.CachedInfo().Config.Metadata[metaShards] == "" {
		if first, err = s.makeLogs(ctx, asked, first); err != nil {
			return err
		}
	}
	stored, err := storedSettings(first.CachedInfo().Config)
	if err != nil {
		return err
	}
	if err := cmp.Or(
		agree("shards", asked.Shards, stored.Shards),
		agree("replicas", asked.Replicas, stored.Replicas),
		agree("retention", asked.Retention, stored.Retention),
	); err != nil {
		return err
	}
	s.Replicas = stored.Replicas
	s.retention.Store(int64(stored.Retention))

	for shard := range stored.Shards {
		log, err := s.findMadeLog(ctx, shard)
		if err != nil {
			return err
		}
		if err := checkKeepsData(log.CachedInfo().Config, s.logConfig(shard, stored)); err != nil {
			return err
		}
		s.Logs = append(s.Logs, log)
	}
	return nil
}

// makeLogs makes the first stream last, so that its settings prove that the others were made.
func (s *Space) makeLogs(ctx context.Context, asked Settings, premade jetstream.Stream) (jetstream.Stream, error) {
	settings := Settings{
		Shards:    cmp.Or(asked.Shards, defaultShards),
		Replicas:  cmp.Or(asked.Replicas, 1),
		Retention: cmp.Or(asked.Retention, defaultRetention),
	}
	if premade != nil {
		config := premade.CachedInfo().Config
		if err := checkKeepsData(config, s.logConfig(0, settings)); err != nil {
			return nil, err
		}
		settings.Replicas = config.Replicas
	} else if asked.Replicas == 0 && s.Conn.ConnectedClusterName() != "" {
		settings.Replicas = clusterReplicas
	}

	// TIMERS is made after the logs. Empty ones in place of those that are lost would hide the loss.
	timers, err := s.find(ctx, s.StreamName("TIMERS"))
	if err != nil {
		return nil, err
	}
	if premade == nil && timers != nil && timers.CachedInfo().Config.FirstSeq != 0 {
		return s.firstLogInUse(ctx)
	}
	inUse := false
	for shard := settings.Shards - 1; shard > 0; shard-- {
		log, err := s.provide(ctx, s.logConfig(shard, settings))
		if err != nil {
			return nil, err
		}
		inUse = inUse || log.CachedInfo().State.LastSeq > 0
	}
	if premade != nil {
		return s.amendMetadata(ctx, premade, settings.metadata())
	}
	if inUse {
		return s.firstLogInUse(ctx)
	}
	return s.provide(ctx, s.logConfig(0, settings))
}

// firstLogInUse looks again: either another process has just made the stream, or it was deleted.
func (s *Space) firstLogInUse(ctx context.Context) (jetstream.Stream, error) {
	return s.findMadeLog(ctx, 0)
}

// findMadeLog returns a log that must exist. A node of a cluster denies a stream that it is still setting up.
func (s *Space) findMadeLog(ctx context.Context, shard int) (jetstream.Stream, error) {
	for began, backoff := time.Now(), (retry.Backoff{}); ; {
		log, err := s.find(ctx, s.logName(shard))
		if err != nil || log != nil {
			return log, err
		}
		if s.Conn.ConnectedClusterName() == "" || time.Since(began) > retry.Patience || backoff.Wait(ctx) != nil {
			return nil, missingLog(s.logName(shard))
		}
	}
}

func missingLog(name string) error {
	return fmt.Errorf("stream %s is missing, and with it a share of the actions: restore it from a backup", name)
}

func (s *Space) logConfig(shard int, settings Settings) jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name:     s.logName(shard),
		Subjects: []string{s.LogPrefix(shard) + ">"},
		Discard:  jetstream.DiscardNew,
		Replicas: settings.Replicas,
		// With replicas, a direct read could come from one that lags.
		AllowDirect:        settings.Replicas == 1,
		AllowAtomicPublish: true,
	}
	if shard == 0 {
		config.Metadata = settings.metadata()
	}
	return config
}

func (s Settings) metadata() map[string]string {
	return map[string]string{metaShards: strconv.Itoa(s.Shards), metaRetention: s.Retention.String()}
}

func storedSettings(first jetstream.StreamConfig) (Settings, error) {
	shards, shardsErr := strconv.Atoi(first.Metadata[metaShards])
	retention, retentionErr := time.ParseDuration(first.Metadata[metaRetention])
	if shardsErr != nil || retentionErr != nil || shards < 1 || shards > maxShards || validateRetention(retention) != nil {
		return Settings{}, fmt.Errorf("stream %s has no usable %s and %s in its metadata", first.Name, metaShards, metaRetention)
	}
	return Settings{Shards: shards, Replicas: first.Replicas, Retention: retention}, nil
}

func agree[T int | time.Duration](setting string, asked, stored T) error {
	if asked != 0 && asked != stored {
		return fmt.Errorf("%s is stored as %v, not %v: leave it unset to take the stored value", setting, stored, asked)
	}
	return nil
}

// SetRetention changes the stored retention.
func (s *Space) SetRetention(ctx context.Context, retention time.Duration) error {
	if err := validateRetention(retention); err != nil {
		return err
	}
	if _, err := s.amendMetadata(ctx, s.Logs[0], map[string]string{metaRetention: retention.String()}); err != nil {
		return err
	}
	s.retention.Store(int64(retention))
	return nil
}

func (s *Space) amendMetadata(ctx context.Context, stream jetstream.Stream, changes map[string]string) (jetstream.Stream, error) {
	return retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		info, err := stream.Info(ctx)
		if err != nil {
			return nil, err
		}
		config := info.Config
		config.Metadata = map[string]string{}
		maps.Copy(config.Metadata, info.Config.Metadata)
		maps.Copy(config.Metadata, changes)
		return s.JS.UpdateStream(ctx, config)
	})
}

// find returns nil if there is no such stream.
func (s *Space) find(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) { return s.JS.Stream(ctx, name) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	return stream, err
}

// provide returns the stream, which it makes if no one else has. An existing stream is never changed.
func (s *Space) provide(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	for backoff := (retry.Backoff{}); ; {
		stream, err := s.find(ctx, config.Name)
		if err == nil && stream == nil {
			stream, err = retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) { return s.JS.CreateStream(ctx, config) })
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
		{got.MaxMsgSize > 0 && got.MaxMsgSize < neededPayload, "max_msg_size must be at least 1 MiB"},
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
