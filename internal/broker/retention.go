package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/input"
)

const (
	metaRemembersFrom = "unless.remembers_from"
	metaPausedUntil   = "unless.cleaning_paused_until"

	longestCleaningPause = 24 * time.Hour
	// unknownSyncDelay outlasts the 2 minutes for which nats-server lets a write go unsynced by default.
	unknownSyncDelay = 130 * time.Second
	// IntervalSyncDelay is that of an embedded broker that syncs every second.
	IntervalSyncDelay = 3 * time.Second
)

// policy has the settings that may change while processes run.
type policy struct {
	retention time.Duration
	// remembersFrom is where history ended when the retention was last changed. What was forgotten
	// then must stay so: a longer retention would let a replay bring back an action whose cancel is gone.
	remembersFrom time.Time
	pausedUntil   time.Time
	encryption    Encryption
	// asOf is when these settings were asked for, or had been stored.
	asOf time.Time
}

// adopt takes up the settings in the first log's configuration, unless a slow answer would undo a later change.
func (s *Namespace) adopt(first jetstream.StreamConfig, asOf time.Time) {
	stored, err := storedSettings(first)
	if err != nil {
		return
	}
	p := &policy{retention: stored.Retention, encryption: storedEncryption(first.Metadata), asOf: asOf}
	// A time that is not set stays zero.
	p.remembersFrom, _ = time.Parse(time.RFC3339Nano, first.Metadata[metaRemembersFrom])
	p.pausedUntil, _ = time.Parse(time.RFC3339Nano, first.Metadata[metaPausedUntil])
	for old := s.policy.Load(); old == nil || !asOf.Before(old.asOf); old = s.policy.Load() {
		if s.policy.CompareAndSwap(old, p) {
			return
		}
	}
}

// Refresh reads the retention and any pause of cleaning from the broker.
func (s *Namespace) Refresh(ctx context.Context) error {
	asked := time.Now()
	info, err := s.LogInfo(ctx, 0)
	if err != nil {
		return err
	}
	s.adopt(info.Config, asked)
	return s.refreshBackupPauses(ctx)
}

// LogInfo asks a shard's leader how it stands, and waits for there to be one.
func (s *Namespace) LogInfo(ctx context.Context, shard int) (*jetstream.StreamInfo, error) {
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		info, err := s.handles.Logs[shard].Info(ctx)
		if err != nil {
			return nil, err
		}
		return info, checkLed(info)
	})
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", s.logName(shard), err)
	}
	return info, nil
}

// Retention is how long a settled action is remembered.
func (s *Namespace) Retention() time.Duration { return s.policy.Load().retention }

// Horizon returns the time before which what has settled is forgotten.
func (s *Namespace) Horizon(now time.Time) time.Time {
	p := s.policy.Load()
	horizon := now.Add(-p.retention)
	if p.remembersFrom.After(horizon) && p.remembersFrom.Before(now) {
		return p.remembersFrom
	}
	return horizon
}

// SetRetention changes the stored retention.
func (s *Namespace) SetRetention(ctx context.Context, retention time.Duration, now time.Time) error {
	if err := validateRetention(retention); err != nil {
		return err
	}
	if err := s.Refresh(ctx); err != nil {
		return err
	}
	return s.change(ctx, map[string]string{
		metaRetention: retention.String(), metaRemembersFrom: s.Horizon(now).UTC().Format(time.RFC3339Nano),
	})
}

// CleaningPaused reports whether records must be left where they are.
func (s *Namespace) CleaningPaused(now time.Time) bool {
	return now.Before(s.policy.Load().pausedUntil) || s.pausedByBackup(now)
}

// PauseCleaning replaces any earlier pause.
func (s *Namespace) PauseCleaning(ctx context.Context, d time.Duration, now time.Time) error {
	if d < 0 || d > longestCleaningPause {
		return input.Refuse("for", "must be between 0 and 24 hours, not %s", d)
	}
	until := ""
	if d > 0 {
		until = now.Add(d).UTC().Format(time.RFC3339Nano)
	}
	return s.change(ctx, map[string]string{metaPausedUntil: until})
}

func (s *Namespace) change(ctx context.Context, metadata map[string]string) error {
	first, err := s.amendMetadata(ctx, s.handles.Logs[0], metadata)
	if err == nil {
		s.adopt(first.CachedInfo().Config, time.Now())
		s.Nudge(NudgeSettings, nil)
	}
	return err
}

// SyncDelay is how long after its acknowledgement a write is surely on disk.
// A client cannot ask a server for that setting, so the embedded broker says it in its name.
func (s *Namespace) SyncDelay() time.Duration {
	if s.onEmbeddedCluster() {
		return 0
	}
	switch s.handles.Conn.ConnectedServerName() {
	case "unless-embedded-sync-always":
		return 0
	case "unless-embedded-sync-interval":
		return IntervalSyncDelay
	}
	return unknownSyncDelay
}
