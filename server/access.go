package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/wire"
)

// permission says who may use a route.
type permission struct {
	// roles has those of which a token needs one.
	roles []access.Role
	// allKinds refuses a limited token, as the route is about the whole namespace.
	allKinds bool
}

// permissionOf reports false for a route that declares no role, which nobody may then use.
func permissionOf(path string) (_ permission, declared bool) {
	anyOf := func(roles ...access.Role) (permission, bool) { return permission{roles: roles}, true }
	switch path {
	case "/", "/v1/timeline", "/v1/lookup", "/v1/actions", "/v1/errors", "/v1/keys", "/v1/series",
		"/v1/stats", "/v1/stats/history", "/v1/events", "/v1/erase/preview", "/v1/export", "/v1/outbox":
		return anyOf(access.Read)
	case "/v1/schedule", "/v1/schedule/batch", "/v1/cancel", "/v1/cancel/all", "/v1/reschedule", "/v1/update", "/v1/skip",
		"/v1/retry", "/v1/compensate", "/v1/pause", "/v1/resume", "/v1/import", "/v1/ingest", "/v1/bulk/stop":
		return anyOf(access.Schedule)
	case "/v1/bulk", "/v1/preview", "/v1/operation", "/v1/await":
		return anyOf(access.Read, access.Schedule)
	case "/v1/claim", "/v1/heartbeat", "/v1/finish":
		return anyOf(access.Work)
	case "/v1/erase", "/v1/erase/all", "/v1/outbox/discard":
		return anyOf(access.Admin)
	case "/v1/time", "/openapi.json":
		return anyOf(access.Read, access.Schedule, access.Work)
	case "/metrics":
		return permission{roles: []access.Role{access.Read}, allKinds: true}, true
	case "/v1/test/advance", "/v1/test/reset",
		"/v1/repair", "/v1/backup", "/v1/cleaning/pause", "/v1/encryption":
		return permission{roles: []access.Role{access.Admin}, allKinds: true}, true
	}
	if strings.HasPrefix(path, "/assets/") {
		return anyOf(access.Read)
	}
	return permission{}, false
}

type credentialKey struct{}

func withCredential(r *http.Request, c credential) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), credentialKey{}, c))
}

// grantOf returns what the caller may do.
func grantOf(ctx context.Context) access.Grant {
	if c, ok := ctx.Value(credentialKey{}).(credential); ok {
		return c.grant
	}
	return noAccess()
}

func denied(g access.Grant, format string, args ...any) error {
	return newProblem(http.StatusForbidden, wire.CodeForbidden, "%s%q %s", wire.DeniedPrefix, g.Name, fmt.Sprintf(format, args...))
}

func deniedKind(g access.Grant, consequence string) error {
	return denied(g, "is limited to the kinds [%s], so %s", strings.Join(g.Kinds, ", "), consequence)
}

func checkRoute(g access.Grant, path string) error {
	switch needed, declared := permissionOf(path); {
	case isProbe(path):
	case !declared:
		return newProblem(http.StatusForbidden, wire.CodeForbidden, "the route %s declares no role, so nobody may use it", path)
	case !g.HasAny(needed.roles...) && (path == "/v1/pause" || path == "/v1/resume"):
		return denied(g, "may not use %s, which needs the role schedule for a key, or admin for a whole kind", path)
	case !g.HasAny(needed.roles...):
		return denied(g, "may not use %s, which needs the role %s", path,
			strings.Join(showAll(needed.roles, func(r access.Role) string { return string(r) }), " or "))
	case needed.allKinds && g.Limited():
		return deniedKind(g, "it may not use "+path+", which is about every kind")
	}
	return nil
}

func checkKind(g access.Grant, kind string) error {
	switch {
	case g.Reaches(kind):
		return nil
	case kind == "":
		return deniedKind(g, "the request must name one of them as its kind")
	}
	return deniedKind(g, fmt.Sprintf("it may not use the kind %.64q", kind))
}

func checkJobs(g access.Grant, field string, tokens ...string) error {
	if !g.Limited() {
		return nil
	}
	for _, text := range tokens {
		token, err := attempt.ParseRemoteToken(field, text)
		if err := cmp.Or(err, checkKind(g, token.Kind)); err != nil {
			return err
		}
	}
	return nil
}

// checkBody is given every body once it is decoded. A limited token is refused one of a type that is not listed here.
func checkBody(g access.Grant, body any) error {
	switch r := body.(type) {
	case *wire.ScheduleRequest:
		return checkKind(g, r.Kind)
	case *wire.CancelRequest:
		return checkKind(g, r.Kind)
	case *wire.CancelAllRequest:
		return checkKind(g, r.Kind)
	case *wire.BulkRequest:
		return checkBulk(g, r)
	case *wire.BulkStopRequest:
		// Only the caller of a run knows its id.
		return nil
	case *wire.EraseAllRequest:
		return checkKind(g, r.Kind)
	case *wire.RescheduleRequest:
		return checkKind(g, r.Kind)
	case *wire.UpdateRequest:
		return checkKind(g, r.Kind)
	case *wire.SkipRequest:
		return checkKind(g, r.Kind)
	case *wire.RetryRequest:
		return checkKind(g, r.Kind)
	case *wire.ActionRequest:
		return checkKind(g, r.Kind)
	case *wire.EraseRequest:
		return checkKind(g, r.Kind)
	case *wire.LookupRequest:
		return checkKind(g, r.Kind)
	case *wire.KindRequest:
		if r.Key == nil && !g.HasAny(access.Admin) {
			return denied(g, "may not pause or resume a whole kind, which needs the role admin")
		}
		return checkKind(g, r.Kind)
	case *wire.ClaimRequest:
		return checkKind(g, r.Kind)
	case *wire.HeartbeatRequest:
		return checkJobs(g, "tokens", r.Tokens...)
	case *wire.FinishRequest:
		return checkJobs(g, "token", r.Token)
	case *wire.DiscardRequest:
		// Its kind is that of the row, which the route checks.
		return nil
	case *wire.PreviewRequest, *batchRequest, *wire.ImportRequest:
		// A preview has no kind, and the items of a batch are checked one by one.
		return nil
	}
	if g.Limited() {
		return deniedKind(g, "it may not send a request whose kind is not known")
	}
	return nil
}
