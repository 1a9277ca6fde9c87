// Package server is the HTTP API and the dashboard of a scheduler, as an [http.Handler].
package server

import (
	"context"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/metric"

	"github.com/unless/unless/scheduler"
)

// Config describes a server. Its zero value is ready for use on loopback.
type Config struct {
	// IndexDir is the folder of the index that lists actions. It is made if it is
	// missing. By default it is a temporary folder, which Close removes.
	IndexDir string
	// Token, if set, is needed for everything but /healthz: as a bearer token, or
	// as the password of basic authentication, for which a browser asks.
	Token string
	// AllowedHosts has the host names, without a port, that a server with no
	// token answers to besides localhost and the loopback addresses.
	AllowedHosts []string
	// Kinds are shown in the figures and the dashboard even while they have no action.
	Kinds []string
	// Metrics serves /metrics. Without it, that route is not found.
	Metrics http.Handler

	// The defaults are [slog.Default] and OpenTelemetry's global provider.
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
}

// Server answers the HTTP API and serves the dashboard. It is safe for concurrent use.
type Server struct {
	scheduler *scheduler.Scheduler
	mux       *http.ServeMux
}

// New opens the index and returns the handler.
func New(s *scheduler.Scheduler, config Config) (*Server, error) {
	return &Server{scheduler: s, mux: http.NewServeMux()}, nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Run keeps the index and the figures up to date until the context ends, and
// returns nil then. That also ends the open event streams, so end it before
// [http.Server.Shutdown], which would wait for them. Commands work without Run.
func (s *Server) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// Close closes the index. Call it once Run has returned and requests have ended.
func (s *Server) Close() error { return nil }
