package server

import (
	"net/http"
	"strings"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/wire"
)

// The probes need no token.
const (
	healthPath = "/healthz"
	livePath   = "/livez"
	readyPath  = "/readyz"
)

func isProbe(path string) bool { return path == healthPath || path == livePath || path == readyPath }

func serveLive(w http.ResponseWriter, _ *http.Request) error {
	return sendJSON(w, wire.Status{Status: "ok"})
}

func (s *Server) serveReady(w http.ResponseWriter, r *http.Request) error {
	return answerProbe(w, r, "the server is not ready", engine.Of(s.scheduler).Ready(r.Context()))
}

func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) error {
	return answerProbe(w, r, "the scheduler is not healthy", s.scheduler.Health(r.Context()))
}

// answerProbe gives the cause only to a caller that may read everything, since it can name any kind or key.
func answerProbe(w http.ResponseWriter, r *http.Request, summary string, cause error) error {
	switch grant := grantOf(r.Context()); {
	case cause == nil:
		return sendJSON(w, wire.Status{Status: "ok"})
	case grant.HasAny(access.Read) && !grant.Limited():
		return unavailable("%s", strings.TrimPrefix(cause.Error(), "unless: "))
	}
	return unavailable("%s; to learn why, send the token, or one that may read every kind", summary)
}
