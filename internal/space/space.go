// Package space is a namespace as it lies on the broker: its names, its
// settings, its streams and buckets, and the checks that they are safe to use.
package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/rules"
)

const (
	defaultShards    = 4
	maxShards        = 64
	maxReplicas      = 5
	defaultRetention = 7 * 24 * time.Hour
	minRetention     = time.Second
	maxRetention     = 100 * 365 * 24 * time.Hour
	// neededPayload is the broker's default, and holds the fullest timeline with a payload.
	neededPayload = 1 << 20
	oldestServer  = "2.15.0"
)

// Settings belong to the namespace. A zero field takes the stored value, or else the default.
type Settings struct {
	Shards    int
	Replicas  int
	Retention time.Duration
}

// Space is an open namespace. Its handles go by name, so they outlast a stream that is made anew.
type Space struct {
	JS       jetstream.JetStream
	Conn     *nats.Conn
	Logger   *slog.Logger
	Name     string
	Replicas int

	Logs        []jetstream.Stream
	Timers      jetstream.Stream
	Ready       jetstream.Stream
	Checkpoints jetstream.KeyValue
	// Control has the leases, pauses and rate limits.
	Control jetstream.KeyValue

	retention atomic.Int64
}

// Open finds the namespace on the broker, or makes it. Many processes may do so at once.
func Open(ctx context.Context, js jetstream.JetStream, name string, asked Settings, logger *slog.Logger) (*Space, error) {
	if err := cmp.Or(rules.ValidateName("namespace", name), asked.validate()); err != nil {
		return nil, err
	}
	s := &Space{JS: js, Conn: js.Conn(), Logger: logger, Name: name}
	if err := s.open(ctx, asked); err != nil {
		// A wrong password or a missing permission shows only here.
		if last := s.Conn.LastError(); last != nil && !errors.Is(err, last) {
			err = fmt.Errorf("%w (the connection's last error: %w)", err, last)
		}
		return nil, fmt.Errorf("unless: open namespace %q: %w", name, err)
	}
	return s, nil
}

func (s *Space) open(ctx context.Context, asked Settings) error {
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	if err := s.openLogs(ctx, asked); err != nil {
		return err
	}
	derived, err := s.Provide(ctx)
	s.Timers, s.Ready, s.Checkpoints, s.Control = derived.Timers, derived.Ready, derived.checkpoints, derived.control
	return err
}

// Retention is how long a settled action is remembered.
func (s *Space) Retention() time.Duration { return time.Duration(s.retention.Load()) }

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

func (s *Space) checkServer(ctx context.Context) error {
	var version string
	err := retry.Do(ctx, func(ctx context.Context) error {
		_, err := s.JS.AccountInfo(ctx)
		if version = s.Conn.ConnectedServerVersion(); version == "" && !s.Conn.IsClosed() {
			return nats.ErrDisconnected
		}
		if last := s.Conn.LastError(); err != nil && errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), "$JS.API") {
			return last
		}
		// A cluster that is still starting looks like one without JetStream.
		if enabled, _ := s.Conn.ConnectedServerJetStream(); enabled && errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
			return nats.ErrNoResponders
		}
		return err
	})
	switch {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fmt.Errorf("JetStream is not enabled on the server, or for this account; start nats-server with -js: %w", err)
	case err != nil:
		return err
	case slices.Compare(versionNumbers(version), versionNumbers(oldestServer)) < 0:
		return fmt.Errorf("nats-server %s is too old: %s or later is needed", version, oldestServer)
	case s.Conn.MaxPayload() < neededPayload:
		return fmt.Errorf("the server's max_payload is %d bytes: at least 1 MiB is needed", s.Conn.MaxPayload())
	}
	return nil
}

func versionNumbers(version string) (numbers []int) {
	release, _, _ := strings.Cut(version, "-")
	for part := range strings.SplitSeq(release, ".") {
		n, _ := strconv.Atoi(part)
		numbers = append(numbers, n)
	}
	return numbers
}

// Nudge tells the running processes to look at something now. It may be lost,
// so whoever listens also looks by itself from time to time.
func (s *Space) Nudge(topic string, data []byte) {
	_ = s.Conn.Publish(s.Subject("nudge", topic), data)
}

// OnNudge calls heard, which must not block, for each nudge until stop is called.
func (s *Space) OnNudge(topic string, heard func(data []byte)) (stop func(), err error) {
	sub, err := s.Conn.Subscribe(s.Subject("nudge", topic), func(msg *nats.Msg) { heard(msg.Data) })
	if err != nil {
		return nil, err
	}
	return func() { _ = sub.Unsubscribe() }, nil
}
