package scheduler

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
)

// Health returns nil if the broker is reachable, every stream has a leader, there
// is room for new actions, and Run, if it is running, is not stuck. Otherwise
// it says what is wrong. It does not wait for the broker.
func (s *Scheduler) Health(ctx context.Context) error {
	if status := s.space.Conn.Status(); status != nats.CONNECTED {
		return fmt.Errorf("unless: the broker is not reachable: the connection is %s", status)
	}
	if err := s.monitor.check(ctx); err != nil {
		return err
	}
	if err := cmp.Or(s.space.Health.Err(), s.keeper.Trouble(), s.cleaner.Trouble()); err != nil {
		return fmt.Errorf("unless: %w", err)
	}
	return nil
}

// reportTrouble keeps the gauge of trouble on until stop is called.
func (s *Scheduler) reportTrouble(ctx context.Context) (stop func()) {
	gauge, err := s.telemetry.ObserveTrouble(s.space.Health)
	if err != nil {
		s.space.Logger.WarnContext(ctx, "the metrics will lack the causes of trouble", "error", err)
		return func() {}
	}
	return func() { _ = gauge.Unregister() }
}
