package schedulertest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/scheduler"
)

// running is a scheduler that is in Run.
type running struct {
	scheduler *scheduler.Scheduler
	// stop ends Run, and returns its error.
	stop func() error
}

// AddScheduler starts another scheduler on the same broker and clock, as another process of the service
// would. It uses the first scheduler's namespace unless the config names one. It inherits no other setting.
func (e *Env) AddScheduler(config scheduler.Config) *scheduler.Scheduler {
	e.t.Helper()
	config.Namespace = cmp.Or(config.Namespace, e.scheduler.Namespace())
	return e.start(config)
}

// Stop shuts a scheduler down, and returns once its Run has returned. The others take over its work. With
// none left, nothing runs until one is added, as in an outage. A stopped scheduler can still give commands.
func (e *Env) Stop(s *scheduler.Scheduler) {
	e.t.Helper()
	i := slices.IndexFunc(e.running, func(r running) bool { return r.scheduler == s })
	if i < 0 {
		e.t.Fatalf("schedulertest: the scheduler to stop is not running in this Env")
	}
	stop := e.running[i].stop
	e.running = slices.Delete(e.running, i, i+1)
	e.check("run the scheduler", stop())
}

func (e *Env) start(config scheduler.Config) *scheduler.Scheduler {
	e.t.Helper()
	config.Logger = e.loggerOr(config.Logger)
	config.ShutdownTimeout = cmp.Or(config.ShutdownTimeout, time.Millisecond)
	opened, err := e.time.Open(e.t.Context(), e.broker.JetStream(), engine.Config(config))
	e.check("open the scheduler", err)
	s := engine.Attach(new(scheduler.Scheduler), opened)

	ctx, cancel := context.WithCancel(e.t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- s.Run(ctx) }()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-stopped
	})
	e.t.Cleanup(func() { e.check("run the scheduler", stop()) })
	e.running = append(e.running, running{s, stop})
	if !slices.ContainsFunc(e.namespaces, func(other *scheduler.Scheduler) bool { return other.Namespace() == s.Namespace() }) {
		e.namespaces = append(e.namespaces, s)
	}
	return s
}

func (e *Env) loggerOr(logger *slog.Logger) *slog.Logger {
	return cmp.Or(logger, slog.New(slog.NewTextHandler(e.t.Output(), nil)))
}
