package serve

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server"
)

// site is what a service, which is a scheduler with its API, runs on. A server on fake time has one after another.
type site struct {
	flags    Flags
	conn     *connection
	settings *settings
	metrics  http.Handler
	// stopRequests closes the listener, and returns once the requests have ended.
	stopRequests func() error
	// fakeTime is nil on real time.
	fakeTime *engine.FakeTime
}

// takeRequests lets requests reach an API, and returns once running has ended and they have too.
type takeRequests func(running context.Context, s *scheduler.Scheduler, api http.Handler) error

// serve opens a service, and runs it until the context ends.
func (at site) serve(ctx context.Context, take takeRequests) (err error) {
	f, settings := at.flags, at.settings
	s, err := at.openScheduler(ctx)
	if err != nil {
		return err
	}
	apiConfig := server.Config{
		IndexDir:     filepath.Join(f.data, "index", f.scheduler.Namespace),
		AllowedHosts: f.http.allowedHosts, Metrics: at.metrics,
	}
	api, err := server.New(s, settings.serverConfig(apiConfig, settings.config.Get()))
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
		settings.keepCurrent(running, reloadTarget{scheduler: s, shared: at.conn.shared, api: api, apiConfig: apiConfig})
		return nil
	})
	group.Go(func() error { return take(running, s, api) })
	return group.Wait()
}

func (at site) openScheduler(ctx context.Context) (*scheduler.Scheduler, error) {
	f, conn, settings := at.flags, at.conn, at.settings
	f.scheduler.Lease, f.scheduler.ShutdownTimeout = f.lease.OrZero(), f.shutdown.OrZero()
	// A new namespace is made with its retention. If that were raised afterwards, it would take no stamp from before
	// the default's end.
	f.scheduler.Retention = f.retention.OrZero()
	s, err := at.newScheduler(ctx, f.scheduler)
	if errors.Is(err, broker.ErrSettingDiffers) {
		f.scheduler.Retention = 0
		s, err = at.newScheduler(ctx, f.scheduler)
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

// newScheduler waits for another process's restore however long that takes, since this one's broker may be a node
// that it needs.
func (at site) newScheduler(ctx context.Context, config scheduler.Config) (*scheduler.Scheduler, error) {
	if at.fakeTime != nil {
		opened, err := at.fakeTime.Open(ctx, at.conn.js, engine.Config(config))
		if err != nil {
			return nil, err
		}
		return engine.Attach(new(scheduler.Scheduler), opened), nil
	}
	for {
		s, err := scheduler.New(ctx, at.conn.js, config)
		if !errors.Is(err, broker.ErrRestoring) || ctx.Err() != nil {
			return s, err
		}
	}
}
