// Package serve runs `unless serve`: a broker or a connection to one, the scheduler with its deliveries,
// and the HTTP API.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/telemetry"
	"github.com/unless/unless/scheduler"
)

const flushTimeout = 5 * time.Second

// Run serves until the context ends, and then lets the running deliveries finish. The version goes into the telemetry.
func Run(ctx context.Context, con *console.Console, f Flags, version string) error {
	// SIGTERM often comes twice, from a wrapper and through the process group.
	// The second must not cut the stop short.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	limitGarbage()
	if f.fake.on {
		return runOnFakeTime(ctx, con, f, version)
	}
	if err := checkClock(f.data, false); err != nil {
		return err
	}
	return exceptStop(ctx, run(ctx, con, f, version))
}

// exceptStop drops the error of a start that was cut short on purpose.
func exceptStop(ctx context.Context, err error) error {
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
	at := site{flags: f, conn: broker, settings: settings, metrics: signals.Metrics}
	at.stopRequests = func() error {
		logger.Info("stopping once the running deliveries end; Ctrl-C now stops at once")
		stop()
		return serving.Wait()
	}
	started := func(api http.Handler) error {
		front.handOver(api)
		return at.announce(con, address)
	}
	if f.fake.on {
		return at.serveOnFakeTime(ctx, started)
	}
	return at.serve(ctx, func(running context.Context, _ *scheduler.Scheduler, api http.Handler) error {
		err := started(api)
		if err == nil {
			<-running.Done()
		}
		return errors.Join(err, at.stopRequests())
	})
}

func (at site) announce(con *console.Console, address string) error {
	f, settings := at.flags, at.settings
	logger, kinds := settings.logger, settings.config.Get()
	logger.Info("started", "namespace", f.scheduler.Namespace, "data", f.data, "kinds", kinds.Kinds(),
		"encryption", f.scheduler.Codec != nil, "outbox", settings.outbox.Get() != nil)
	if f.fake.on {
		logger.Info("the clock is fake, and moves only by POST /v1/test/advance")
	} else if needsDemo(kinds, at.conn.shared) && f.logFormat == "text" {
		greet(con, address, settings.hasToken())
	}
	return con.Answer(map[string]string{"url": address}, "", func() { con.Printf("listening on %s", address) })
}
