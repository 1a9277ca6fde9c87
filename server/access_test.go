package server

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// accessRig has a token for each role, named for it, and the admin "limited", which has as many kinds as it may. A token's name is its secret.
func accessRig(t *testing.T, mount mounting) *rig {
	kinds := []string{"mine", "ours"}
	for len(kinds) < access.MaxKinds {
		kinds = append(kinds, fmt.Sprint("unused", len(kinds)))
	}
	tokens := []Token{{Name: "limited", Secret: "limited", Roles: []Role{RoleAdmin}, Kinds: kinds}}
	for _, role := range []Role{RoleRead, RoleSchedule, RoleWork, RoleAdmin} {
		tokens = append(tokens, Token{Name: string(role), Secret: string(role), Roles: []Role{role}})
	}
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/plain") })
	config := Config{Tokens: tokens, Kinds: []string{"theirs"}, Metrics: metrics}
	r := newRig(t, config, mount)
	config.Rules = r.orderRules("mine")
	testkit.Check(t, r.server.Reload(config))
	return r
}

// as posts the body, or gets the path if there is none.
func (r *rig) as(token, path, body string) answer {
	r.t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	if strings.HasPrefix(path, "/v1/events") {
		response := r.open(http.MethodHead, path, nil, "Authorization", "Bearer "+token)
		defer response.Body.Close()
		return answer{status: response.StatusCode}
	}
	return r.do(method, path, body, "Authorization", "Bearer "+token)
}

func okAs[T any](r *rig, token, path, body string) T {
	r.t.Helper()
	return decoded[T](r, r.as(token, path, body), http.StatusOK)
}

func TestEveryRouteWithEveryRoleAndALimitedToken(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	jobs := map[string]string{}
	for _, kind := range []string{"mine", "theirs"} {
		testkit.Check(t, testkit.Must(r.server.kind(kind))(t).AllowPull())
		okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", fmt.Sprintf(`{"kind":%q,"key":"job","after":"0s","payload":1}`, kind))
		jobs[kind] = okAs[wire.ClaimResult](r, "work", "/v1/claim", fmt.Sprintf(`{"kind":%q,"wait":"20s"}`, kind)).Jobs[0].Token
	}
	operation := okAs[wire.Operation](r, "admin", "/v1/cancel/all", `{"kind":"mine","tag":"t"}`)

	const key, anyRole = `{"kind":"KIND","key":"k"`, "read schedule work"
	// An input is a query or a body. If it has KIND or JOB, a limited token may use the route for its own kinds only.
	type row struct {
		path, roles, input string
		allKinds           bool
	}
	rows := []row{
		{path: "/v1/schedule", roles: "schedule", input: key + `,"after":"1h"}`},
		{path: "/v1/schedule/batch", roles: "schedule", input: `{"items":[{"kind":"mine","key":"k","after":"1h"}]}`},
		{path: "/v1/reschedule", roles: "schedule", input: key + `,"after":"1h"}`},
		{path: "/v1/update", roles: "schedule", input: key + `,"payload":1}`},
		{path: "/v1/skip", roles: "schedule", input: key + `}`},
		{path: "/v1/retry", roles: "schedule", input: key + `}`},
		{path: "/v1/compensate", roles: "schedule", input: key + `}`},
		{path: "/v1/cancel", roles: "schedule", input: key + `,"force":true}`},
		{path: "/v1/cancel/all", roles: "schedule", input: `{"kind":"KIND","tag":"t"}`},
		{path: "/v1/cancel/all", roles: "schedule", input: `{"tag":"t"}`, allKinds: true},
		{path: "/v1/bulk", roles: "schedule", input: `{"command":"retry","actions":[` + key + `,"id":"a"}]}`},
		{path: "/v1/bulk", roles: "read", input: `{"command":"cancel","filter":{"kind":"KIND"},"dry_run":true}`},
		{path: "/v1/bulk", input: `{"command":"retry","filter":{"kind":"KIND"}}`},
		{path: "/v1/bulk/stop", roles: "schedule", input: `{"id":"none"}`},
		{path: "/v1/pause", roles: "schedule", input: key + `}`},
		{path: "/v1/resume", roles: "schedule", input: key + `}`},
		{path: "/v1/pause", input: `{"kind":"KIND"}`},
		{path: "/v1/resume", input: `{"kind":"KIND"}`},
		{path: "/v1/erase", input: key + `}`},
		{path: "/v1/erase/all", input: `{"kind":"KIND","tenant":"t"}`},
		{path: "/v1/erase/all", input: `{"tenant":"t"}`, allKinds: true},
		{path: "/v1/cleaning/pause", input: `{"for":"0s"}`, allKinds: true},
		{path: "/v1/encryption", input: `{"required":false}`, allKinds: true},
		{path: "/v1/claim", roles: "work", input: `{"kind":"KIND"}`},
		{path: "/v1/heartbeat", roles: "work", input: `{"tokens":["` + jobs["mine"] + `","JOB"]}`},
		{path: "/v1/finish", roles: "work", input: `{"token":"JOB","result":"success"}`},
		{path: "/v1/preview", roles: "read schedule", input: `{"every":"1h"}`},
		{path: "/v1/operation", roles: "read schedule", input: "?id=" + operation.ID},
		{path: "/v1/await", roles: "read schedule", input: "?kind=KIND&key=job&wait=0s"},
		{path: "/v1/timeline", roles: "read", input: "?kind=KIND&key=k"},
		{path: "/v1/lookup", roles: "read", input: `{"kind":"KIND","keys":["k"]}`},
		{path: "/v1/actions", roles: "read", input: "?kind=KIND"},
		{path: "/v1/erase/preview", roles: "read", input: "?kind=KIND&tag=t"},
		{path: "/v1/errors", roles: "read", input: "?kind=KIND"},
		{path: "/v1/keys", roles: "read", input: "?kind=KIND&key=k"},
		{path: "/v1/series", roles: "read", input: "?kind=KIND"},
		{path: "/v1/events", roles: "read", input: "?kind=KIND"},
		{path: "/v1/export", roles: "read", input: "?kind=KIND"},
		{path: "/v1/import", roles: "schedule", input: `{"exported_at":"2026-01-01T00:00:00Z","items":[]}`},
		{path: "/v1/ingest", roles: "schedule", input: `[]`},
		{path: "/v1/outbox", roles: "read"},
		{path: "/v1/outbox/discard", input: `{"row":1}`},
		{path: "/v1/stats", roles: "read"},
		{path: "/v1/stats/history", roles: "read"},
		{path: "/", roles: "read"},
		{path: "/metrics", roles: "read", allKinds: true},
		{path: "/v1/time", roles: anyRole},
		{path: "/openapi.json", roles: anyRole},
		{path: healthPath, roles: anyRole},
		{path: livePath, roles: anyRole},
		{path: readyPath, roles: anyRole},
		{path: "/v1/backup", input: `{}`, allKinds: true},
		{path: "/v1/repair", input: `{}`, allKinds: true},
	}
	for path := range r.server.routes {
		if strings.HasPrefix(path, "/assets/") {
			rows = append(rows, row{path: path, roles: "read"})
		} else if !slices.ContainsFunc(rows, func(c row) bool { return c.path == path }) {
			t.Errorf("%s has no row here; give it one, and a role in permissionOf", path)
		}
	}
	for _, c := range rows {
		try := func(token, kind string, allowed bool, refusal int) {
			path, body := c.path, strings.NewReplacer("KIND", kind, "JOB", jobs[kind]).Replace(c.input)
			if strings.HasPrefix(body, "?") {
				path, body = path+body, ""
			}
			want := refusal
			if allowed {
				want = http.StatusOK
			}
			if allowed && strings.HasPrefix(path, "/v1/outbox") {
				want = http.StatusNotFound // This server relays none.
			}
			if allowed && path == "/v1/bulk/stop" {
				want = http.StatusNotFound
			}
			if got := r.as(token, path, body); got.status != want {
				t.Errorf("%s %s as %q: got %d, want %d: %.200s", path, body, token, got.status, want, got.body)
			}
		}
		try("", "mine", isProbe(c.path), http.StatusUnauthorized)
		for _, role := range []string{"read", "schedule", "work", "admin"} {
			try(role, "mine", role == "admin" || strings.Contains(c.roles, role), http.StatusForbidden)
		}
		try("limited", "mine", !c.allKinds, http.StatusForbidden)
		if strings.Contains(c.input, "KIND") || strings.Contains(c.input, "JOB") {
			try("limited", "theirs", false, http.StatusForbidden)
		}
	}
	equal(t, "a timeline with no kind", r.as("limited", "/v1/timeline?key=job", "").status, http.StatusBadRequest)
}

func TestUndeclaredRoutesAndBodiesAreRefused(t *testing.T) {
	t.Parallel()
	r := accessRig(t, func(s *Server) http.Handler {
		s.routes["/v1/new"] = page(file("text/plain", nil))
		return s
	})
	r.refused(r.as("admin", "/v1/new", ""), http.StatusForbidden, "", "declares no role")
	if checkBody(access.Grant{Kinds: []string{"mine"}}, &struct{ Kind string }{"mine"}) == nil {
		t.Error("a limited token may send a body of an unknown type")
	}
}

func TestLimitedTokenSeesNoOtherKind(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	var want []string
	for i := range 9 {
		kind := []string{"theirs", "mine", "theirs", "ours"}[i%4]
		key := fmt.Sprintf("k%d-%s", i, kind)
		okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", fmt.Sprintf(`{"kind":%q,"key":%q,"every":"%dh","tags":["t"],"tenant":"n"}`, kind, key, i+1))
		if kind != "theirs" {
			want = append(want, key)
		}
	}
	for _, list := range []string{"/v1/actions?limit=1", "/v1/series?limit=1"} {
		for _, filter := range []string{"", "&key_prefix=k", "&tag=t", "&tenant=n&key_prefix=k", "&tag=t&key_prefix=k&kind=mine", "&key_prefix=k&due_from=2000-01-01T00:00:00Z"} {
			if strings.Contains(filter, "due_from") && strings.Contains(list, "series") {
				continue
			}
			var got []string
			for cursor, pages := "", 0; pages == 0 || cursor != "" && pages < 10; pages++ {
				page := okAs[struct {
					Actions, Series []struct{ Key string }
					Cursor          string `json:"next_cursor"`
				}](r, "limited", list+filter+"&cursor="+cursor, "")
				listed := page.Series
				if strings.Contains(list, "actions") {
					listed = page.Actions
				}
				for _, item := range listed {
					got = append(got, item.Key)
				}
				// A range of fire times also names the series that are due in it.
				if strings.Contains(fmt.Sprint(page.Series), "theirs") {
					t.Errorf("%s%s names the series %v", list, filter, page.Series)
				}
				cursor = page.Cursor
				if raw, _ := base64.RawURLEncoding.DecodeString(cursor[min(len(cursor), strings.Count(list, "series")):]); strings.Contains(string(raw), "theirs") {
					t.Errorf("%s%s: the cursor holds %q", list, filter, raw)
				}
			}
			wanted := slices.DeleteFunc(slices.Clone(want), func(key string) bool { return strings.Contains(filter, "mine") && !strings.Contains(key, "mine") })
			equal(t, list+filter, fmt.Sprint(got), fmt.Sprint(wanted))
		}
	}

	stats := okAs[wire.Stats](r, "limited", "/v1/stats", "")
	equal(t, "kinds", fmt.Sprint(showAll(stats.Kinds, func(k wire.KindStats) string { return k.Kind })), "[mine ours]")
	equal(t, "storage", stats.Storage, nil)

	for body, statuses := range map[string][2]int{
		`cancel {"tag":"x"}`: {404, 200}, `cancel {"tag":"x","kind":"theirs"}`: {404, 200}, `erase {"tag":"x","kind":"mine"}`: {200, 404},
	} {
		route, body, _ := strings.Cut(body, " ")
		path := "/v1/operation?id=" + okAs[wire.Operation](r, "admin", "/v1/"+route+"/all", body).ID
		equal(t, route+body, [2]int{r.as("limited", path, "").status, r.as("schedule", path, "").status}, statuses)
	}

	events := r.listen("", "Authorization", "Bearer limited")
	const batch = `{"items":[{"kind":"theirs","key":"b","after":"1h"},{"kind":"mine","key":"b","after":"1h"}]}`
	results := okAs[wire.BatchResult](r, "limited", "/v1/schedule/batch", batch).Results
	if results[0].Error == nil || results[0].Error.Code != wire.CodeForbidden || results[1].Error != nil {
		t.Errorf("got the results %+v", results)
	}
	equal(t, "actions of the other kind", len(okAs[wire.Timeline](r, "read", "/v1/timeline?kind=theirs&key=b", "").Actions), 0)
	events.next()
	for i := range 8 {
		okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", fmt.Sprintf(`{"kind":"theirs","key":"theirs%d","after":"1h"}`, i))
	}
	okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", `{"kind":"ours","key":"last","after":"1h"}`)
	if event := events.next(); !strings.Contains(event, "last") {
		t.Errorf("got the event %s", event)
	}
}

func TestMistakenTokensAreRefused(t *testing.T) {
	t.Parallel()
	s, read := newRig(t, Config{}, atRoot).Scheduler(), []Role{RoleRead}
	for cause, token := range map[string]Token{
		"name must":       {Secret: "s", Roles: read},
		"secret is":       {Name: "a", Roles: read},
		"no client":       {Name: "a", Secret: "s\n", Roles: read},
		"roles must":      {Name: "a", Secret: "s", Roles: []Role{"write"}},
		"kinds must list": {Name: "a", Secret: "s", Roles: read, Kinds: []string{}},
		"kinds must each": {Name: "a", Secret: "s", Roles: read, Kinds: []string{""}},
		"another token":   {Name: "a", Secret: "main", Roles: read},
	} {
		if _, err := New(s, Config{Token: "main", Tokens: []Token{token}}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}
