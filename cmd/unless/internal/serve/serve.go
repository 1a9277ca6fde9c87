// Package serve runs `unless serve`: a broker or a connection to one, the scheduler with its deliveries,
// and the HTTP API.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/telemetry"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server"
)

const flushTimeout = 5 * time.Second

// Run serves until the context ends, and then lets the running deliveries finish. The version goes into the telemetry.
func Run(ctx context.Context, con *console.Console, f Flags, version string) error {
	// SIGTERM often comes twice, from a wrapper and through the process group.
	// The second must not cut the stop short.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	limitGarbage()
	err := run(ctx, con, f, version)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return nil
	}
	return err
}

// run checks what it can before it touches the data folder. What it opens is closed in reverse order.
func run(ctx context.Context, con *console.Console, f Flags, version string) (err error) {
	logger := f.logger(con.Stderr)
	// Libraries that log by themselves then do so in the same format.
	slog.SetDefault(logger)
	settings, err := loadSettings(f, logger)
	if err != nil {
		return err
	}
	f.scheduler.Codec = settings.codec()
	listener, address, err := f.http.listen(settings)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	front := newStarting()
	var serving errgroup.Group
	serving.Go(func() error {
		defer stop()
		return serveHTTP(ctx, listener, front, logger)
	})

	signals, err := telemetry.Start(ctx, version, logger)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := signals.Shutdown(ctx); err != nil {
			logger.Warn("the last traces and metrics were not sent", "error", err)
		}
	}()

	broker, err := f.broker.open(ctx, f.data, settings, logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.close()) }()
	if err := f.restore(ctx, broker.js); err != nil {
		return err
	}
	s, err := f.openScheduler(ctx, broker, settings)
	if err != nil {
		return err
	}
	apiConfig := server.Config{
		IndexDir:     filepath.Join(f.data, "index", f.scheduler.Namespace),
		AllowedHosts: f.http.allowedHosts, Metrics: signals.Metrics,
	}
	kinds := settings.config.Get()
	api, err := server.New(s, settings.serverConfig(apiConfig, kinds))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, api.Close()) }()

	group, running := errgroup.WithContext(ctx)
	if relay := settings.openRelay(ctx, s); relay != nil {
		defer func() { err = errors.Join(err, relay.Close()) }()
		group.Go(func() error { return relay.Run(running) })
	}
	group.Go(func() error { return s.Run(running) })
	group.Go(func() error { return api.Run(running) })
	group.Go(func() error {
		settings.keepCurrent(running, reloadTarget{scheduler: s, shared: broker.shared, api: api, apiConfig: apiConfig})
		return nil
	})
	group.Go(serving.Wait)
	context.AfterFunc(running, stop)
	front.handOver(api)
	logger.Info("started", "namespace", f.scheduler.Namespace, "data", f.data, "kinds", kinds.Kinds(),
		"encryption", f.scheduler.Codec != nil, "outbox", settings.outbox.Get() != nil)
	if needsDemo(kinds, broker.shared) && f.logFormat == "text" {
		greet(con, address, settings.hasToken())
	}
	group.Go(func() error {
		return con.Answer(map[string]string{"url": address}, "", func() { con.Printf("listening on %s", address) })
	})
	<-running.Done()
	logger.Info("stopping once the running deliveries end; Ctrl-C now stops at once")
	return group.Wait()
}

func (f Flags) openScheduler(ctx context.Context, conn *connection, settings *settings) (*scheduler.Scheduler, error) {
	f.scheduler.Lease, f.scheduler.ShutdownTimeout = f.lease.OrZero(), f.shutdown.OrZero()
	// A new namespace is made with its retention. If that were raised afterwards, it would take no stamp from before
	// the default's end.
	f.scheduler.Retention = f.retention.OrZero()
	s, err := newScheduler(ctx, conn.js, f.scheduler)
	if errors.Is(err, broker.ErrSettingDiffers) {
		f.scheduler.Retention = 0
		s, err = newScheduler(ctx, conn.js, f.scheduler)
	}
	if err != nil {
		return nil, err
	}
	if err := settings.install(s, settings.config.Get(), conn.shared); err != nil {
		return nil, err
	}
	// This is before the scheduler runs, so that no overdue action starts ahead of the cancel in a source.
	if err := engine.Of(s).Sources.Add(ctx, settings.config.Get().Specs()...); err != nil {
		return nil, err
	}
	// This is before the first request is answered, so that a new subscription misses none of their events.
	adoptSubscriptions, err := prepareSubscriptions(ctx, s, settings.config.Get(), conn.shared)
	if err != nil {
		return nil, err
	}
	adoptSubscriptions()
	// The retention is the namespace's, so it changes only when the operator says so.
	if f.retention.Value != nil && f.retention.OrZero() != s.Store().Retention() {
		return s, s.SetRetention(ctx, f.retention.OrZero())
	}
	return s, nil
}
