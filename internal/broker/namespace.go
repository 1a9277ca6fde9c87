// Package broker is a namespace as it lies on the broker: its names, its
// settings, its streams and buckets, and the checks that they are safe to use.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/input"
)

// Handles lead to what a namespace has on the broker. The engine gives each part only those that
// it uses. They go by name, so they outlast a stream that is made anew.
type Handles struct {
	JS          jetstream.JetStream
	Conn        *nats.Conn
	Logs        []jetstream.Stream
	Timers, Due jetstream.Stream
	// Labels is the index of tags, tenants and series.
	Labels jetstream.Stream
	// Control has the shards' owners and holds, the pauses and the rate limits.
	Checkpoints, Control jetstream.KeyValue
}

// Namespace is an open namespace: its names and settings, and what several parts ask of the broker.
type Namespace struct {
	Logger *slog.Logger
	Health *health.Tracker
	Roster *Roster
	Name   string

	handles Handles
	// control is the stream of that bucket, by which a key can be read from the leader.
	control jetstream.Stream
	policy  atomic.Pointer[policy]
	// askedReplicas is 0 unless this process was told how many copies to keep.
	askedReplicas int
	// backupsUntil is when the pauses of cleaning lapse that backups had set at the last refresh.
	backupsUntil atomic.Pointer[time.Time]
	// cannotRun says that a permission which only Run needs was missing at start-up.
	cannotRun bool
}

// Open finds the namespace on the broker, or makes it. Many processes may do so at once.
func Open(ctx context.Context, js jetstream.JetStream, name string, asked Settings, logger *slog.Logger) (*Namespace, Handles, error) {
	if err := cmp.Or(input.ValidateName("namespace", name), asked.validate()); err != nil {
		return nil, Handles{}, err
	}
	s := &Namespace{handles: Handles{JS: js, Conn: js.Conn()}, Logger: logger, Health: health.New(logger), Name: name}
	s.askedReplicas = asked.Replicas
	s.Roster = newRoster(s)
	if err := s.open(ctx, asked); err != nil {
		// A wrong password or a missing permission shows only here.
		if last := s.handles.Conn.LastError(); last != nil && !errors.Is(err, last) {
			err = fmt.Errorf("%w (the connection's last error: %w)", err, last)
		}
		return nil, Handles{}, fmt.Errorf("unless: open namespace %q: %w", name, err)
	}
	return s, s.handles, nil
}

func (s *Namespace) open(ctx context.Context, asked Settings) error {
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	if err := s.checkPermissions(ctx); err != nil {
		return err
	}
	return s.openUnlessRestoring(ctx, func() error { return s.openStreams(ctx, asked) })
}

func (s *Namespace) openStreams(ctx context.Context, asked Settings) error {
	if err := s.openLogs(ctx, asked); err != nil {
		return err
	}
	stopReplacing := s.whileReplacingLeaderless(ctx)
	derived, err := s.Provide(ctx)
	stopReplacing()
	s.handles.Timers, s.handles.Due, s.handles.Labels = derived.Timers, derived.Due, derived.Labels
	s.handles.Checkpoints, s.handles.Control = derived.checkpoints, derived.control
	if err != nil {
		return err
	}
	if err := s.raiseFormat(ctx); err != nil {
		return err
	}
	return s.makeReadsCurrent(ctx)
}
