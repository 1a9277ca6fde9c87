package server

import (
	"context"
	_ "embed"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/internal/wire"
)

const (
	// readTimeout bounds a read that waits for a broker that is away. Commands have the scheduler's own.
	readTimeout = 10 * time.Second
)

//go:embed openapi.json
var openAPI []byte

// handler returns an error only if it has not begun to answer.
type handler func(http.ResponseWriter, *http.Request) error

type route struct {
	method string
	serve  handler
	// parameters has the names that the query may hold, unless anyQuery is set.
	parameters []string
	anyQuery   bool
	// repeatable is the parameter that may be given more than once, if any.
	repeatable string
}

func (s *Server) apiRoutes() map[string]route {
	post := func(serve handler) route { return route{method: http.MethodPost, serve: serve} }
	get := func(serve handler, parameters ...string) route {
		return route{method: http.MethodGet, serve: serve, parameters: parameters}
	}
	actions := get(reading(s, s.list),
		"kind", "state", "tag", "tenant", "key_prefix", "due_from", "due_to", "tz", "error", "limit", "cursor")
	errorGroups := get(reading(s, s.errorGroups), "kind", "state", "tag", "tenant", "key_prefix", "due_from", "due_to", "tz")
	actions.repeatable, errorGroups.repeatable = "state", "state"
	routes := map[string]route{
		"/v1/schedule":       post(posting(s.schedule)),
		"/v1/schedule/batch": post(s.serveBatch),
		"/v1/ingest":         post(s.serveIngest),
		"/v1/import":         post(s.serveImport),
		"/v1/export":         get(whileInForce(s.serveExport), "kind"),
		"/v1/cancel":         post(posting(s.cancel)),
		"/v1/cancel/all":     post(posting(s.cancelAll)),
		"/v1/bulk":           post(s.serveBulk),
		"/v1/bulk/stop":      post(posting(s.stopBulk)),
		"/v1/reschedule":     post(posting(s.reschedule)),
		"/v1/update":         post(postingUpTo(wire.MaxUpdateBytes, s.update)),
		"/v1/skip":           post(posting(s.skip)),
		"/v1/preview":        post(posting(s.preview)),
		"/v1/retry":          post(posting(s.retry)),
		"/v1/compensate":     post(posting(s.compensate)),
		"/v1/erase":          post(posting(s.erase)),
		"/v1/erase/all":      post(posting(s.eraseAll)),
		"/v1/pause":          post(posting(s.pause)),
		"/v1/resume":         post(posting(s.resume)),
		"/v1/cleaning/pause": post(posting(s.pauseCleaning)),
		"/v1/encryption":     post(posting(s.requireEncryption)),
		"/v1/repair":         post(posting(s.repair)),
		"/v1/outbox":         get(reading(s, s.listOutbox), "cursor"),
		"/v1/outbox/discard": post(posting(s.discardRow)),
		"/v1/backup":         post(whileInForce(s.serveBackup)),
		"/v1/claim":          post(whileInForce(s.serveClaim)),
		"/v1/heartbeat":      post(whileInForce(s.serveHeartbeat)),
		"/v1/finish":         post(posting(s.finish)),
		"/v1/time":           get(reading(s, s.now)),
		"/v1/timeline":       get(reading(s, s.timelineWithRecords), "kind", "key", "events", "raw"),
		"/v1/await":          get(whileInForce(s.serveAwait), "kind", "key", "id", "wait"),
		"/v1/lookup":         post(posting(s.lookup)),
		"/v1/actions":        actions,
		"/v1/errors":         errorGroups,
		"/v1/keys":           get(reading(s, s.findKeys), "kind", "key"),
		"/v1/series":         get(reading(s, s.listSeries), "kind", "state", "tag", "tenant", "key_prefix", "limit", "cursor"),
		"/v1/erase/preview":  get(reading(s, s.previewErase), "tag", "tenant", "kind", "issued_at", "limit", "cursor"),
		"/v1/operation":      get(reading(s, s.operation), "id"),
		"/v1/stats":          get(reading(s, s.stats)),
		"/v1/stats/history":  get(reading(s, s.history), "kind"),
		"/v1/events":         get(whileInForce(s.serveEvents), "kind", "key", "cursor"),
		healthPath:           page(s.serveHealth),
		livePath:             page(serveLive),
		readyPath:            page(s.serveReady),
		"/metrics":           page(s.serveMetrics),
		"/openapi.json":      page(file("application/json", openAPI)),
		"/":                  page(serveDashboard),
	}
	maps.Copy(routes, s.testRoutes())
	return routes
}

// page takes any query, as probes, scrapers and links add their own.
func page(serve handler) route { return route{method: http.MethodGet, serve: serve, anyQuery: true} }

func file(contentType string, content []byte) handler {
	return func(w http.ResponseWriter, _ *http.Request) error {
		_ = send(w, http.StatusOK, contentType, content)
		return nil
	}
}

func posting[Request, Answer any](do func(context.Context, Request) (Answer, error)) handler {
	return postingUpTo(wire.MaxBodyBytes, do)
}

func postingUpTo[Request, Answer any](limit int64, do func(context.Context, Request) (Answer, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var request Request
		if err := readBody(w, r, limit, &request); err != nil {
			return err
		}
		answer, err := do(traced(r), request)
		bodyShareOf(r).release()
		if err != nil {
			return err
		}
		return sendJSON(w, answer)
	}
}

func reading[Answer any](s *Server, read func(context.Context, url.Values) (Answer, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), s.readTimeout)
		defer cancel()
		answer, err := read(ctx, r.URL.Query())
		if err != nil {
			return err
		}
		return sendJSON(w, answer)
	}
}

// traced puts the caller's trace and baggage in the command's context, each unless a middleware has put its own there.
func traced(r *http.Request) context.Context {
	ctx, header := r.Context(), propagation.HeaderCarrier(r.Header)
	if !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, header)
	}
	if baggage.FromContext(ctx).Len() == 0 {
		ctx = propagation.Baggage{}.Extract(ctx, header)
	}
	return ctx
}

// ServeHTTP implements [http.Handler]. To mount it under a prefix, use [http.StripPrefix].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafetyHeaders(w.Header())
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.bodyTimeout))
	}
	guard := s.settings.Load().guard
	caller, validToken := guard.credentials.identify(r)
	share := &bodyShare{room: s.bodies, patience: s.bodyTimeout / 2}
	defer share.release()
	r = withBodyShare(withCredential(r, caller), share)
	serve, err := s.find(w, r, guard, validToken)
	if err != nil {
		closeAfterAnswer(w, r)
	} else {
		err = serve(w, r)
	}
	if errors.Is(err, errWithdrawn) {
		err = s.refuseWithdrawn(w, r)
	}
	if err != nil {
		s.fail(w, r, err)
	}
}

func (s *Server) find(w http.ResponseWriter, r *http.Request, guard guard, validToken bool) (handler, error) {
	// A prefix may have been stripped with its slash or without.
	path := "/" + strings.TrimPrefix(r.URL.Path, "/")
	if err := guard.admit(w, r, path, validToken); err != nil {
		return nil, err
	}
	found, ok := s.routes[path]
	switch {
	case !ok:
		return nil, newProblem(http.StatusNotFound, wire.CodeNoRoute, "there is no route %.100q; /openapi.json lists them", path)
	case r.Method != found.method && (r.Method != http.MethodHead || found.method != http.MethodGet):
		w.Header().Set("Allow", strings.Replace(found.method, http.MethodGet, "GET, HEAD", 1))
		return nil, newProblem(http.StatusMethodNotAllowed, wire.CodeMethodNotAllowed, "%s takes the method %s, not %.20s", path, found.method, r.Method)
	}
	grant := grantOf(r.Context())
	if err := checkRoute(grant, path); err != nil || found.anyQuery {
		return found.serve, err
	}
	if err := checkQuery(r.URL.RawQuery, found.parameters, found.repeatable); err != nil {
		return nil, err
	}
	// A read that names no kind is narrowed to the token's kinds by its handler.
	if kind := r.URL.Query().Get("kind"); kind != "" {
		return found.serve, checkKind(grant, kind)
	}
	return found.serve, nil
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	if s.metrics == nil {
		return newProblem(http.StatusNotFound, wire.CodeNoRoute, "this server was given no handler for /metrics")
	}
	s.metrics.ServeHTTP(w, r)
	return nil
}
