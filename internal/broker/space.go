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

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/rules"
)

// Namespace is an open namespace. Its handles go by name, so they outlast a stream that is made anew.
type Namespace struct {
	JS       jetstream.JetStream
	Conn     *nats.Conn
	Logger   *slog.Logger
	Health   *health.Tracker
	Name     string
	Replicas int

	Logs        []jetstream.Stream
	Timers      jetstream.Stream
	Ready       jetstream.Stream
	Checkpoints jetstream.KeyValue
	// Control has the leases, pauses and rate limits.
	Control jetstream.KeyValue

	policy atomic.Pointer[policy]
	// cannotRun says that a permission which only Run needs was missing at start-up.
	cannotRun bool
}

// Open finds the namespace on the broker, or makes it. Many processes may do so at once.
func Open(ctx context.Context, js jetstream.JetStream, name string, asked Settings, logger *slog.Logger) (*Namespace, error) {
	if err := cmp.Or(rules.ValidateName("namespace", name), asked.validate()); err != nil {
		return nil, err
	}
	s := &Namespace{JS: js, Conn: js.Conn(), Logger: logger, Health: health.New(logger), Name: name}
	if err := s.open(ctx, asked); err != nil {
		// A wrong password or a missing permission shows only here.
		if last := s.Conn.LastError(); last != nil && !errors.Is(err, last) {
			err = fmt.Errorf("%w (the connection's last error: %w)", err, last)
		}
		return nil, fmt.Errorf("unless: open namespace %q: %w", name, err)
	}
	return s, nil
}

func (s *Namespace) open(ctx context.Context, asked Settings) error {
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	if err := s.checkPermissions(ctx); err != nil {
		return err
	}
	if err := s.openLogs(ctx, asked); err != nil {
		return err
	}
	derived, err := s.Provide(ctx)
	s.Timers, s.Ready, s.Checkpoints, s.Control = derived.Timers, derived.Ready, derived.checkpoints, derived.control
	return err
}
