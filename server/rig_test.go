package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const day = 24 * time.Hour

// rig is a running server. Each answer that it gets is held against the OpenAPI document.
type rig struct {
	// Env is nil if the test brought its own scheduler.
	*schedulertest.Env
	t      *testing.T
	server *Server
	url    string
	client *http.Client
	stop   func()
}

// mounting may adjust the server before it runs, and returns the handler to listen with.
type mounting func(*Server) http.Handler

func atRoot(s *Server) http.Handler { return s }

func newRig(t *testing.T, config Config, mount mounting) *rig {
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 2}})
	r := serve(t, env.Scheduler(), config, mount)
	r.Env = env
	return r
}

func serve(t *testing.T, s *scheduler.Scheduler, config Config, mount mounting) *rig {
	config.Logger = testkit.Logger(t)
	server := testkit.Must(New(s, config))(t)
	// The wait for the index is part of a read, so it must stay the shorter.
	server.catchUpTimeout, server.readTimeout = testkit.Patience, 2*testkit.Patience
	t.Cleanup(func() { testkit.Check(t, server.Close()) })
	listener := httptest.NewServer(mount(server))
	t.Cleanup(listener.Close)
	listener.Client().Timeout = testkit.Patience
	return &rig{t: t, server: server, url: listener.URL, client: listener.Client(), stop: testkit.Run(t, server.Run)}
}

type job = scheduler.Job[json.RawMessage]

// handle gives a kind a handler with an undo.
func (r *rig) handle(name string) {
	kind := testkit.Must(r.server.kind(name))(r.t)
	testkit.Check(r.t, kind.HandleWithUndo(func(context.Context, *job) error { return nil }, func(context.Context, *job) error { return nil }))
}

// handleFailing gives a kind a handler that fails for good, with the payload as its error.
func (r *rig) handleFailing(name string) {
	testkit.Check(r.t, testkit.Must(r.server.kind(name))(r.t).Handle(func(_ context.Context, j *job) error {
		return scheduler.Permanent(errors.New(string(j.Payload)))
	}))
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

// open sends a request. Headers come as names and values in turn.
func (r *rig) open(method, path string, body io.Reader, headers ...string) *http.Response {
	r.t.Helper()
	request := testkit.Must(http.NewRequestWithContext(r.t.Context(), method, r.url+path, body))(r.t)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := r.client.Do(request)
	testkit.Check(r.t, err)
	return response
}

func (r *rig) do(method, path, body string, headers ...string) answer {
	r.t.Helper()
	response := r.open(method, path, strings.NewReader(body), headers...)
	defer response.Body.Close()
	got := answer{status: response.StatusCode, header: response.Header, body: testkit.Must(io.ReadAll(response.Body))(r.t)}
	checkAgainstDocument(r.t, method, path, got)
	return got
}

func decoded[T any](r *rig, got answer, status int) (value T) {
	r.t.Helper()
	if got.status != status {
		r.t.Fatalf("got status %d, want %d: %.300s", got.status, status, got.body)
	}
	testkit.Check(r.t, json.Unmarshal(got.body, &value))
	return value
}

func post[T any](r *rig, path, body string) T {
	r.t.Helper()
	return decoded[T](r, r.do(http.MethodPost, path, body), http.StatusOK)
}

func get[T any](r *rig, path string) T {
	r.t.Helper()
	return decoded[T](r, r.do(http.MethodGet, path, ""), http.StatusOK)
}

func (r *rig) schedule(kind, key string, after time.Duration, payload string) wire.Action {
	r.t.Helper()
	request := wire.ScheduleRequest{Kind: kind, Key: key, After: new(wire.Duration(after)), Payload: json.RawMessage(payload)}
	return *post[wire.ScheduleResult](r, "/v1/schedule", string(testkit.Must(wire.Marshal(request))(r.t))).Action
}

func (r *rig) timeline(kind, key string) wire.Timeline {
	r.t.Helper()
	return get[wire.Timeline](r, "/v1/timeline?"+url.Values{"kind": {kind}, "key": {key}}.Encode())
}

func (r *rig) refused(got answer, status int, field, cause string) wire.Problem {
	r.t.Helper()
	problem := decoded[wire.Problem](r, got, status)
	if problem.Status != status || problem.Field != field || !strings.Contains(problem.Detail, field) || !strings.Contains(problem.Detail, cause) {
		r.t.Errorf("got %.300s, want the field %q and the cause %q", got.body, field, cause)
	}
	return problem
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
