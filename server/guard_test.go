package server

import (
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

const token = "open: sesame"

func TestOtherHostsAndOriginsCanNeitherActNorRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{AllowedHosts: []string{"Jobs.test"}}, atRoot)
	for cause, headerSets := range map[string][][]string{
		"Host": {
			{"Host", "other.test"}, {"Host", "localhost.other.test"}, {"Host", "127.0.0.1.other.test:80"},
			{"Host", "other.test", "Origin", "http://other.test", "Sec-Fetch-Site", "same-origin"},
		},
		"Origin":         {{"Origin", "http://other.test"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "%"}},
		"Sec-Fetch-Site": {{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "iframe"}},
	} {
		for _, headers := range headerSets {
			for path, route := range r.server.routes {
				if cause == "Origin" && strings.HasPrefix(path, "/assets/") {
					continue // They hold no data, and behind a proxy their own page looks like another.
				}
				got := r.do(route.method, path, `{"kind":"k","key":"a"}`, headers...)
				r.refused(got, http.StatusForbidden, "", cause)
				equal(t, "Access-Control-Allow-Origin", got.header.Get("Access-Control-Allow-Origin"), "")
			}
		}
	}
	for _, headers := range [][]string{
		{"Origin", "http://jobs.test:81"}, {"Origin", "http://jobs.test:81", "Content-Type", "text/plain; application/json"},
		{"Origin", "http://jobs.test:81", "Content-Type", "application/json", "Sec-Fetch-Site", "same-site"},
		{"Origin", "http://other.test", "Content-Type", "application/json"}, {"Origin", "http://localhost:1", "Content-Type", "application/json"},
	} {
		for _, method := range []string{http.MethodPost, http.MethodOptions} {
			r.refused(r.do(method, "/v1/cancel", `{"kind":"k","key":"a"}`, headers...), http.StatusForbidden, "", "Origin")
		}
	}
	equal(t, "events on the key", len(r.timeline("k", "a").Events), 0)

	for _, headers := range [][]string{
		{"Host", "LOCALHOST:7420"}, {"Host", "[::1]:7420"}, {"Host", "[::1]"}, {"Host", "jobs.test:8080"}, {"Origin", r.url}, {"Sec-Fetch-Site", "none"},
		// A proxy in front may have replaced the Host.
		{"Origin", "https://front.test", "Sec-Fetch-Site", "same-origin"}, {"Origin", "http://jobs.test", "Content-Type", "application/json"},
	} {
		equal(t, strings.Join(headers, " "), r.do(http.MethodPost, "/v1/cancel", `{"kind":"k","key":"a"}`, headers...).status, http.StatusOK)
	}
	link := []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "document"}
	page := r.do(http.MethodGet, "/", "", link...)
	equal(t, "a link to the dashboard", page.status, http.StatusOK)
	equal(t, "it may not be framed", strings.Contains(page.header.Get("Content-Security-Policy"), "frame-ancestors 'none'"), true)
	equal(t, "a link to the API", r.do(http.MethodGet, "/v1/stats", "", link...).status, http.StatusForbidden)
}

func TestTokenGuardsAllButHealth(t *testing.T) {
	t.Parallel()
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1\n") })
	r := newRig(t, Config{Token: token, Metrics: metrics}, atRoot)
	basic := func(credentials string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
	}
	for path, route := range r.server.routes {
		for _, wrong := range []string{"", "Bearer", "Bearer open", "Bearer " + token + "x", token, basic("me:"), basic(token)} {
			got := r.do(route.method, path, "", "Authorization", wrong)
			if isProbe(path) {
				equal(t, "health", got.status, http.StatusOK)
				continue
			}
			r.refused(got, http.StatusUnauthorized, "", "token")
			equal(t, "challenges", len(got.header.Values("WWW-Authenticate")), 2)
		}
	}
	r.refused(r.do(http.MethodGet, "/healthz/../v1/stats", ""), http.StatusUnauthorized, "", "token")
	for _, right := range []string{"Bearer " + token, "bearer " + token, basic("anyone:" + token)} {
		equal(t, "metrics", string(r.do(http.MethodGet, "/metrics", "", "Authorization", right, "Host", "any.test").body), "up 1\n")
	}
	r.refused(r.do(http.MethodPost, "/v1/repair", "", "Authorization", basic(":"+token), "Origin", "http://other.test"), http.StatusForbidden, "", "Origin")
}

func TestHealthTellsItsCauseOnlyToThoseWithTheToken(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	conn := testkit.Must(nats.Connect(broker.URL()))(t)
	s := testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{Shards: 1})
	r := serve(t, s, Config{Token: token, Tokens: []Token{
		{Name: "worker", Secret: "worker", Roles: []Role{RoleWork}},
		{Name: "limited", Secret: "limited", Roles: []Role{RoleAdmin}, Kinds: []string{"k"}},
	}}, atRoot)
	equal(t, "health", get[wire.Status](r, "/healthz?probe=1").Status, "ok")
	equal(t, "readiness", get[wire.Status](r, readyPath).Status, "ok")
	equal(t, "HEAD", r.do(http.MethodHead, "/healthz", "").status, http.StatusOK)
	r.stop()
	conn.Close()
	for _, name := range []string{"", "worker", "limited"} {
		r.refused(r.as(name, "/healthz", ""), http.StatusServiceUnavailable, "", "send the token")
	}
	equal(t, "liveness with no broker", get[wire.Status](r, livePath).Status, "ok")
	r.refused(r.do(http.MethodGet, readyPath, ""), http.StatusServiceUnavailable, "", "not ready")
	r.refused(r.do(http.MethodGet, "/healthz", "", "Authorization", "Bearer "+token), http.StatusServiceUnavailable, "", "not reachable")
	r.refused(r.do(http.MethodGet, "/v1/timeline?kind=k&key=a", "", "Authorization", "Bearer "+token), http.StatusServiceUnavailable, "", "closed")
}

func TestAnyPrefixServesTheAPIAndTheDashboard(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/ops/jobs/", http.StripPrefix("/ops/jobs/", s))
		mux.Handle("/", http.StripPrefix("/bare", s))
		return mux
	})
	root := r.url
	for _, prefix := range []string{"/ops/jobs", "/bare"} {
		r.url = root + prefix
		r.schedule("k", prefix, time.Hour, "")
		response := r.open(http.MethodGet, "", nil)
		page := testkit.Must(io.ReadAll(response.Body))(t)
		testkit.Check(t, response.Body.Close())
		equal(t, "the page's address", response.Request.URL.Path, prefix+"/")
		references := regexp.MustCompile(`(?:src|href)="([^#"]+)"`).FindAllSubmatch(page, -1)
		equal(t, "references", len(references), 7)
		for _, reference := range references {
			equal(t, string(reference[1]), r.do(http.MethodGet, "/"+string(reference[1]), "").status, http.StatusOK)
		}
		r.refused(r.do(http.MethodGet, "/metrics", ""), http.StatusNotFound, "", "no handler")
	}
}

func TestBadConfigIsRefusedWithoutItsSecret(t *testing.T) {
	t.Parallel()
	s := schedulertest.New(t, schedulertest.Config{}).Scheduler()
	file := t.TempDir() + "/file"
	testkit.Check(t, os.WriteFile(file, nil, 0o600))
	for cause, config := range map[string]Config{
		"token": {Token: token + "\n"}, "allowed host": {AllowedHosts: []string{"jobs.test:80"}}, "kind": {Kinds: []string{"a b"}}, "index": {IndexDir: file},
	} {
		if _, err := New(s, config); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), token) {
			t.Errorf("a bad %s got %v", cause, err)
		}
	}
	if _, err := New(nil, Config{}); err == nil {
		t.Error("no scheduler got no error")
	}
	server := testkit.Must(New(s, Config{}))(t)
	testkit.Must(os.Stat(server.tempDir))(t)
	testkit.Check(t, server.Close())
	if _, err := os.Stat(server.tempDir); !os.IsNotExist(err) {
		t.Errorf("the temporary index is left: %v", err)
	}
}
