package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
)

const (
	defaultShards    = 4
	maxShards        = 64
	maxReplicas      = 5
	defaultRetention = 7 * 24 * time.Hour
	minRetention     = time.Second
	maxRetention     = 100 * 365 * 24 * time.Hour
)

// Settings belong to the namespace. A zero field takes the stored value, or else the default.
type Settings struct {
	Shards    int
	Replicas  int
	Retention time.Duration
}

// The namespace's settings are the metadata of its first LOG stream.
const (
	metaShards    = "unless.shard_count"
	metaRetention = "unless.retention"
)

func (s Settings) validate() error {
	switch {
	case s.Shards < 0 || s.Shards > maxShards:
		return &action.InputError{Field: "shards", Problem: fmt.Sprintf("must be 1 to %d, not %d", maxShards, s.Shards)}
	case s.Replicas < 0 || s.Replicas > maxReplicas:
		return &action.InputError{Field: "replicas", Problem: fmt.Sprintf("must be 1 to %d, not %d", maxReplicas, s.Replicas)}
	case s.Retention != 0:
		return validateRetention(s.Retention)
	}
	return nil
}

func validateRetention(retention time.Duration) error {
	if retention < minRetention || retention > maxRetention {
		return &action.InputError{Field: "retention", Problem: fmt.Sprintf("must be between 1 second and 100 years, not %s", retention)}
	}
	return nil
}

func (s Settings) metadata() map[string]string {
	metadata := formatMetadata(s.Shards)
	metadata[metaRetention] = s.Retention.String()
	return metadata
}

func storedSettings(first jetstream.StreamConfig) (Settings, error) {
	if _, err := storedFormat(first); err != nil {
		return Settings{}, err
	}
	shards, shardsErr := strconv.Atoi(cmp.Or(first.Metadata[metaShards], first.Metadata[metaOldShards]))
	retention, retentionErr := time.ParseDuration(first.Metadata[metaRetention])
	if shardsErr != nil || retentionErr != nil || shards < 1 || shards > maxShards || validateRetention(retention) != nil {
		return Settings{}, fmt.Errorf("stream %s has no usable %s and %s in its metadata", first.Name, metaShards, metaRetention)
	}
	return Settings{Shards: shards, Replicas: first.Replicas, Retention: retention}, nil
}

// ErrSettingDiffers says that the namespace exists, with another value for a setting that was asked for.
var ErrSettingDiffers = errors.New("leave it unset to take the stored value")

func agree[T int | time.Duration](setting string, asked, stored T) error {
	if asked != 0 && asked != stored {
		return fmt.Errorf("%s is stored as %v, not %v: %w", setting, stored, asked, ErrSettingDiffers)
	}
	return nil
}

func (s *Namespace) amendMetadata(ctx context.Context, stream jetstream.Stream, changes map[string]string) (jetstream.Stream, error) {
	return retry.Get(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		info, err := stream.Info(ctx)
		if err != nil {
			return nil, err
		}
		if isClosed(info.Config) {
			return nil, ErrClosed
		}
		config := info.Config
		config.Metadata = map[string]string{}
		maps.Copy(config.Metadata, info.Config.Metadata)
		maps.Copy(config.Metadata, changes)
		return s.handles.JS.UpdateStream(ctx, config)
	})
}
