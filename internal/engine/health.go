package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
)

// healthEvery is how often Run looks at the health by itself, for the log and the metrics.
const healthEvery = 10 * time.Second

// Health looks at the broker, and returns all that is wrong.
func (e *Engine) Health(ctx context.Context) error {
	tracker := e.Namespace.Health
	brokerErr := e.checkBroker(ctx)
	if ctx.Err() == nil {
		var full, away error
		if errors.Is(brokerErr, eventlog.ErrStorageFull) {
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
func (e *Engine) checkBroker(ctx context.Context) error {
	if status := e.Handles.Conn.Status(); status != nats.CONNECTED {
		return fmt.Errorf("the broker is not reachable: the connection is %s", status)
	}
	asking, stop := context.WithTimeout(ctx, retry.Patience)
	defer stop()
	if err := e.Namespace.CheckQuorum(asking); err != nil {
		return err
	}
	err := e.monitor.check(ctx)
	if err != nil && !errors.Is(err, eventlog.ErrStorageFull) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	readErr := cmp.Or(e.Log.Losses().Reload(ctx), e.Timers.CheckServed(ctx))
	e.Log.ProbeFailing(ctx)
	_ = e.keys.check(ctx, searchForHealth) // A search that is cut short goes on in the next check.
	return cmp.Or(err, readErr)
}

// watchHealth keeps the log and the gauge of trouble up to date, whether or not anyone calls Health.
func (e *Engine) watchHealth(ctx context.Context) error {
	if gauge, err := e.telemetry.ObserveTrouble(e.Namespace.Health); err != nil {
		e.Namespace.Logger.WarnContext(ctx, "the metrics will lack the causes of trouble", "error", err)
	} else {
		defer func() { _ = gauge.Unregister() }()
	}
	for retry.Pause(ctx, healthEvery) == nil {
		_ = e.Health(ctx)
	}
	return nil
}
