package serve

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/unless/unless/internal/wire"
)

// startPatience is how long a request waits for a server that is starting, before it is told to try again.
const startPatience = 5 * time.Second

// starting answers until the API can. A node may wait long for its peers or for a restore, and a
// supervisor that got no answer from /livez meanwhile would kill it.
type starting struct {
	started chan struct{}
	api     http.Handler
}

func newStarting() *starting { return &starting{started: make(chan struct{})} }

func (s *starting) handOver(api http.Handler) {
	s.api = api
	close(s.started)
}

func (s *starting) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isProbe := r.URL.Path == "/livez" || r.URL.Path == "/readyz" || r.URL.Path == "/healthz"
	if !isProbe {
		select {
		case <-s.started:
		case <-time.After(startPatience):
		case <-r.Context().Done():
		}
	}
	select {
	case <-s.started:
		s.api.ServeHTTP(w, r)
	default:
		answerWhileStarting(w, r)
	}
}

func answerWhileStarting(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Path == "/livez" {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(wire.Status{Status: "ok"})
		return
	}
	const status = http.StatusServiceUnavailable
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(wire.Problem{
		Type: "about:blank", Title: http.StatusText(status), Status: status, Code: wire.CodeUnavailable,
		Detail: "the server is starting, and its log says what it waits for, such as its peers; try again in a moment",
	})
}
