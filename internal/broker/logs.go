package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	clusterReplicas = 3

	codeNotClustered jetstream.ErrorCode = 10074
)

func (s *Namespace) openLogs(ctx context.Context, asked Settings) error {
	first, err := s.find(ctx, s.logName(0))
	if err != nil {
		return err
	}
	if first == nil || first.CachedInfo().Config.Metadata[metaOldShards] == "" {
		premade := first
		first, err = s.makeLogs(ctx, asked, premade)
		// A lone leaf node gives a cluster's name too. Only this refusal tells it from a cluster.
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == codeNotClustered && asked.Replicas == 0 {
			single := asked
			single.Replicas = 1
			first, err = s.makeLogs(ctx, single, premade)
		}
		if err != nil {
			return err
		}
	}
	stored, err := storedSettings(first.CachedInfo().Config)
	if err != nil {
		return err
	}
	if err := cmp.Or(
		agree("shards", asked.Shards, stored.Shards),
		agree("replicas", min(asked.Replicas, stored.Replicas), stored.Replicas), // More are given below.
		agree("retention", asked.Retention, stored.Retention),
	); err != nil {
		return err
	}
	if asked.Replicas > 1 {
		if err := s.raiseReplicas(ctx, stored.Shards, asked.Replicas); err != nil {
			return err
		}
	}
	s.adopt(first.CachedInfo().Config, time.Now())

	for shard := range stored.Shards {
		log, err := s.findMadeLog(ctx, shard)
		if err != nil {
			return err
		}
		if err := checkKeepsData(log.CachedInfo().Config, s.logConfig(shard, stored)); err != nil {
			return err
		}
		s.handles.Logs = append(s.handles.Logs, log)
	}
	return nil
}

// makeLogs makes the first stream last, so that its settings prove that the others were made.
func (s *Namespace) makeLogs(ctx context.Context, asked Settings, premade jetstream.Stream) (jetstream.Stream, error) {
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
	} else if asked.Replicas == 0 && s.mayBeClustered() {
		settings.Replicas = clusterReplicas
	}

	// TIMERS is made after the logs. Empty ones in place of those that are lost would hide the loss.
	timers, err := s.find(ctx, s.StreamName("TIMERS"))
	if err != nil {
		return nil, err
	}
	if premade == nil && timers != nil && timers.CachedInfo().Config.FirstSeq != 0 {
		return s.findMadeLog(ctx, 0) // Another process has just made it, or it was deleted.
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
		return s.findMadeLog(ctx, 0) // Another process has just made it, or it was deleted.
	}
	return s.provide(ctx, s.logConfig(0, settings))
}

// findMadeLog returns a log that must exist. A node of a cluster denies a stream that it is still setting up.
func (s *Namespace) findMadeLog(ctx context.Context, shard int) (jetstream.Stream, error) {
	for began, backoff := time.Now(), (retry.Backoff{}); ; {
		log, err := s.find(ctx, s.logName(shard))
		if err != nil || log != nil {
			return log, err
		}
		if !s.mayBeClustered() || time.Since(began) > retry.Patience || backoff.Wait(ctx) != nil {
			return nil, missingLog(s.logName(shard))
		}
	}
}

// mayBeClustered is also true for a domain, whose servers need not be like the one that this process is connected to.
func (s *Namespace) mayBeClustered() bool {
	_, remote := s.apiPrefix()
	return remote || s.handles.Conn.ConnectedClusterName() != ""
}

func missingLog(name string) error {
	return fmt.Errorf("stream %s is missing, and with it a share of the actions: restore it from a backup", name)
}

func (s *Namespace) logConfig(shard int, settings Settings) jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name:     s.logName(shard),
		Subjects: []string{s.LogPrefix(shard) + ">"},
		Discard:  jetstream.DiscardNew,
		Replicas: settings.Replicas,
		// With replicas, a direct read could come from one that lags. A stream that is given more keeps this setting.
		AllowDirect:        settings.Replicas == 1 && !s.mayBeClustered(),
		AllowAtomicPublish: true,
	}
	if shard == 0 {
		config.Metadata = settings.metadata()
	}
	return config
}
