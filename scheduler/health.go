package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

// healthEvery is how often Run looks at the health by itself, for the log and the metrics.
const healthEvery = 10 * time.Second

// Health returns nil if actions can run as promised. Otherwise it names the causes: the broker
// is not reachable or does not store, storage is nearly full, a log has lost records, no process
// serves a shard, or a part of this process keeps failing. It does not wait for the broker.
func (s *Scheduler) Health(ctx context.Context) error {
	tracker := s.ns.Health
	brokerErr := s.checkBroker(ctx)
	if ctx.Err() == nil {
		var full, away error
		if errors.Is(brokerErr, ErrStorageFull) {
			full = brokerErr
		} else {
			away = brokerErr
		}
		tracker.Report(ctx, health.StorageFull, "storage", full)
		tracker.Report(ctx, health.Broker, "broker", away)
	}
	if err := cmp.Or(tracker.Err(), brokerErr); err != nil {
		return fmt.Errorf("unless: %w", err)
	}
	return nil
}

// checkBroker also brings up to date what the tracker has from the broker.
func (s *Scheduler) checkBroker(ctx context.Context) error {
	if status := s.ns.Conn.Status(); status != nats.CONNECTED {
		return fmt.Errorf("the broker is not reachable: the connection is %s", status)
	}
	err := s.monitor.check(ctx)
	if err != nil && !errors.Is(err, ErrStorageFull) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	readErr := cmp.Or(s.store.Losses().Reload(ctx), s.keeper.CheckServed(ctx))
	s.store.ProbeFailing(ctx)
	return cmp.Or(err, readErr)
}

// watchHealth keeps the log and the gauge of trouble up to date, whether or not anyone calls Health.
func (s *Scheduler) watchHealth(ctx context.Context) error {
	if gauge, err := s.telemetry.ObserveTrouble(s.ns.Health); err != nil {
		s.ns.Logger.WarnContext(ctx, "the metrics will lack the causes of trouble", "error", err)
	} else {
		defer func() { _ = gauge.Unregister() }()
	}
	for retry.Pause(ctx, healthEvery) == nil {
		_ = s.Health(ctx)
	}
	return nil
}
