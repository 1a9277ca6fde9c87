// Package server is the HTTP API and the dashboard of a scheduler, as an [http.Handler].
//
// Any path prefix will do, with [http.StripPrefix]. The caller owns the listener, TLS
// and the time allowed for a request's header. A server that can be reached from
// another machine needs a [Config.Token] or [Config.Tokens], or authentication in front of it.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/ingest"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server/internal/index"
)

const (
	// bodyTimeout is how long a request's body may take to arrive.
	bodyTimeout = 10 * time.Second
	// catchUpTimeout is how long a list or the stats wait for the commands before them.
	catchUpTimeout = 3 * time.Second
)

// Config describes a server. Its zero value is ready for use on loopback.
type Config struct {
	// IndexDir is the folder of the index that lists actions. It is made if it is
	// missing. By default it is a temporary folder, which Close removes.
	IndexDir string
	// Token, if set, is needed for everything but /healthz, /livez and /readyz: as a bearer token, or
	// as the password of basic authentication, for which a browser asks.
	Token string
	// Tokens are further tokens, each limited to its own roles and kinds, whereas Token
	// may do everything. If there are any, requests need a token even if Token is empty.
	Tokens []Token
	// AllowedHosts has the host names, without a port, that a server with no
	// token answers to besides localhost and the loopback addresses. With or without
	// a token, the dashboard also works at these names behind a proxy that replaces the Host.
	AllowedHosts []string
	// Kinds are shown in the stats and the dashboard even while they have no action.
	Kinds []string
	// Defaults has, by kind, the options of a schedule whose request leaves them out. They mean what they do in [scheduler.Define].
	Defaults map[string][]scheduler.KindOption
	// Rules turn the CloudEvents that are posted to /v1/ingest into commands. Without any, that route is not found.
	Rules []ingest.Rule
	// Metrics serves /metrics. Without it, that route is not found.
	Metrics http.Handler

	// Logger and MeterProvider default to [slog.Default] and OpenTelemetry's global provider.
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
}

// Server answers the HTTP API and serves the dashboard. It is safe for concurrent use.
type Server struct {
	scheduler   *scheduler.Scheduler
	logger      *slog.Logger
	routes      map[string]route
	metrics     http.Handler
	statsReader *statsReader
	index       *index.Index
	// tempDir is empty if the caller chose the index's folder.
	tempDir string

	bodyTimeout, catchUpTimeout, readTimeout time.Duration
	batches, streams, claims, heartbeats     *semaphore.Weighted
	backups, batchItems, exports             *semaphore.Weighted
	bodies                                   *bodyRoom
	obstacleCache                            obstacleCache
	bulkRuns                                 bulkRuns
	// waiters counts the calls of /v1/await that wait.
	waiters atomic.Int64

	settings atomic.Pointer[settings]
	// reloading is held while the settings are replaced.
	reloading sync.Mutex

	ran atomic.Bool
	// streaming ends the event streams, the long polls and the waits for operations, which would hold up a shutdown.
	streaming  context.Context
	endStreams context.CancelFunc
}

// New opens the index and returns the handler. It does not run the scheduler.
func New(s *scheduler.Scheduler, config Config) (*Server, error) {
	if s == nil {
		return nil, input.Refuse("scheduler", "is nil")
	}
	settings, err := newSettings(config, s)
	if err != nil {
		return nil, err
	}
	server := &Server{
		scheduler: s, logger: cmp.Or(config.Logger, slog.Default()), metrics: config.Metrics,
		bodyTimeout: bodyTimeout, catchUpTimeout: catchUpTimeout, readTimeout: readTimeout,
		batches: semaphore.NewWeighted(maxBatches), streams: semaphore.NewWeighted(maxStreams),
		backups:    semaphore.NewWeighted(maxBackups),
		exports:    semaphore.NewWeighted(maxExports),
		batchItems: semaphore.NewWeighted(itemsAtOnce),
		claims:     semaphore.NewWeighted(maxLongPolls), heartbeats: semaphore.NewWeighted(maxLongPolls),
		bodies: newBodyRoom(),
	}
	server.settings.Store(settings)
	if server.routes, err = assetRoutes(); err != nil {
		return nil, fmt.Errorf("unless: load the dashboard: %w", err)
	}
	maps.Copy(server.routes, server.apiRoutes())
	if server.statsReader, err = newStatsReader(s.Store(), config.MeterProvider); err != nil {
		return nil, err
	}
	if err := server.openIndex(config.IndexDir); err != nil {
		return nil, fmt.Errorf("unless: open the index: %w", err)
	}
	engine.Of(s).ServeDefaults(settings.defaults)
	server.streaming, server.endStreams = context.WithCancel(context.Background())
	return server, nil
}

func (s *Server) openIndex(dir string) (err error) {
	if dir == "" {
		if s.tempDir, err = os.MkdirTemp("", "unless-index-"); err != nil {
			return err
		}
	}
	if s.index, err = index.Open(cmp.Or(dir, s.tempDir), s.scheduler, s.logger); err != nil {
		return errors.Join(err, os.RemoveAll(s.tempDir))
	}
	return nil
}

// Run keeps the index and the stats up to date until the context ends, and
// returns nil then. That also ends the open event streams and long polls, so end it before
// [http.Server.Shutdown], which would wait for them. Commands work without Run.
// It may be called once.
func (s *Server) Run(ctx context.Context) error {
	if s.ran.Swap(true) {
		return errors.New("unless: Run was already called on this server")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.index.Run(ctx) })
	group.Go(func() error { return s.statsReader.source.Run(ctx) })
	group.Go(func() error { return s.statsReader.keepReading(ctx) })
	<-ctx.Done()
	s.endStreams()
	return group.Wait()
}

// Close closes the index. Call it once Run has returned and requests have ended.
func (s *Server) Close() error {
	s.endStreams()
	if err := errors.Join(s.index.Close(), os.RemoveAll(s.tempDir)); err != nil {
		return fmt.Errorf("unless: close the index: %w", err)
	}
	return nil
}
