//go:build browser

package server

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestDashboardSendsACommandOnceAndAnswersOnItsOwnPage(t *testing.T) {
	t.Parallel()
	var commands atomic.Int32
	proceed := make(chan bool, 1)
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.URL.Path == "/v1/pause" || request.URL.Path == "/v1/resume" {
				commands.Add(1)
				if !<-proceed {
					w.WriteHeader(http.StatusBadGateway)
					return
				}
			}
			s.ServeHTTP(w, request)
		})
	})
	t.Cleanup(func() { close(proceed) })
	r.schedule("mail", "a", time.Hour, "")
	b := newBrowser(t)
	b.visit(r.url + "/#/")
	b.tabTo("[data-command=pause]", kb.Enter+kb.Enter)
	b.see("[data-command=pause][aria-busy]", "Pause")
	proceed <- true
	b.see("#notice", "mail: Paused")
	b.see("[data-command=pause]:not([aria-busy])", "Resume")
	equal(t, "busy after the second click of a double click", evaluate[bool](b, `{
		const button = document.querySelector("[data-command=pause]");
		button.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 2}));
		button.hasAttribute("aria-busy");
	}`), false)
	equal(t, "commands sent", commands.Load(), 1)

	b.tabTo("[data-command=pause]", kb.Enter)
	evaluate[string](b, fmt.Sprintf("location.hash = %q", keyPage("mail", "a")[1:]))
	b.see(".timeline", "")
	proceed <- false
	b.see("#elsewhere", "See the answer for mail")
	equal(t, "the other page's notice", evaluate[string](b, `document.getElementById("notice").textContent`), "")
	b.tabTo("#elsewhere a", kb.Enter)
	b.see("#notice", "mail: The server cannot be reached: a proxy answered 502 in its place. The command may or may not have been carried out")
}

func TestDashboardMarksOldFiguresWhileTheServerHangs(t *testing.T) {
	t.Parallel()
	var hanging atomic.Bool
	release := make(chan struct{})
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if hanging.Load() {
				select {
				case <-release:
				case <-request.Context().Done():
				}
			}
			s.ServeHTTP(w, request)
		})
	})
	for i := range 30 {
		r.schedule(fmt.Sprint("kind-", i), "a", time.Hour, "")
	}
	b := newBrowser(t)
	b.visit(r.url)
	b.see("#pulse", "Live")
	// The page's long waits run ten times as fast, but not the time limit of a request, which would also mark the figures.
	evaluate[bool](b, `{ const real = setTimeout; setTimeout = (f, ms) => real(f, ms > 2000 ? ms / 10 : ms); true }`)
	b.tabTo("[data-command=pause]", kb.Enter)
	b.see("#notice", "Paused")
	hanging.Store(true)
	testkit.Eventually(t, "the notice goes", func() bool { return evaluate[bool](b, `!document.getElementById("notice").textContent`) })
	b.see("#trouble", "These figures are old, from 2030-01-01 12:00:00. The server is slow to answer.")
	equal(t, "the mark is in sight at the foot of the page", evaluate[bool](b,
		`scrollTo(0, 1e6); scrollY > 500 && document.getElementById("trouble").getBoundingClientRect().top >= 0`), true)
	equal(t, "the figures' colours", evaluate[string](b, `getComputedStyle(document.getElementById("view")).filter`), "grayscale(1)")
	b.look("old")
	hanging.Store(false)
	close(release)
	b.see("body:not(.old) #pulse", "Live")
}

func TestDashboardReadsEveryTimeThatItPrintsInEitherZone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.schedule("mail", "a", 26*time.Hour, "")
	b := newBrowser(t, inZone("Europe/Berlin"))
	b.visit(r.url + "/#/actions")
	b.see("td.due", "2030-01-02 14:00:00 in 1d 2h")
	b.tabTo("#zone", kb.ArrowDown)
	b.see("td.due", "2030-01-02 15:00:00 +01:00 in 1d 2h")
	b.open(r.url + keyPage("mail", "a"))
	b.see(".timeline", "2030-01-01 13:00:00 +01:00")

	evaluate[bool](b, `import("./assets/time.js").then(module => { window.times = module }); true`)
	testkit.Eventually(t, "the module loads", func() bool { return evaluate[bool](b, `"times" in window`) })
	for text, want := range map[string]string{
		"2030-01-02 15:00:00 +01:00 in 1d 2h": "2030-01-02T14:00:00Z",
		" 2030-01-02 15:00:00 ":               "2030-01-02T14:00:00Z",
		"2030-07-02T15:00":                    "2030-07-02T13:00:00Z",
		"2030-01-02 14:00:00 UTC":             "2030-01-02T14:00:00Z",
		"2030-01-02T14:00:00.123456789Z":      "2030-01-02T14:00:00.123456789Z",
		"in 1d 2h":                            "2030-01-02T14:00:00.000Z",
		"5m 3s ago":                           "2030-01-01T11:54:57.000Z",
		"1w":                                  "2030-01-08T12:00:00.000Z",
		"now":                                 "2030-01-01T12:00:00Z",
		"2030-02-30 10:00":                    "There is no such time",
		"2030-03-31 02:30":                    "The clocks of Europe/Berlin skip",
		"5":                                   `"5" is not a time`,
	} {
		got := evaluate[string](b, fmt.Sprintf(`try { times.parseTime(%q, "2030-01-01T12:00:00Z") } catch (error) { error.message }`, text))
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestDashboardExplainsABadLinkAndAFailedSignIn(t *testing.T) {
	t.Parallel()
	var revoked atomic.Bool
	r := newRig(t, Config{Token: "sesame"}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if !revoked.Load() {
				request.SetBasicAuth("", "sesame")
			}
			s.ServeHTTP(unchallenged{w}, request)
		})
	})
	b := newBrowser(t)
	b.visit(r.url + "/actions")
	b.see("h1", "There is no such page")
	b.visit(r.url + "/#/act")
	b.see("#view", "This link leads nowhere")
	evaluate[string](b, `location.hash = "/actions?state=wait"`)
	b.see("#trouble", "This link or search is not valid. State ")
	revoked.Store(true)
	b.tabTo("#trouble a", kb.Enter)
	b.see("#trouble", "You are not signed in")
	b.open(r.url)
	b.see("h1", "You are not signed in")
}

// unchallenged stands in for a person who closes the browser's prompt for a password.
type unchallenged struct{ http.ResponseWriter }

func (w unchallenged) WriteHeader(status int) {
	w.Header().Del("WWW-Authenticate")
	w.ResponseWriter.WriteHeader(status)
}

func TestDashboardSaysThatTheBrokerIsAway(t *testing.T) {
	t.Parallel()
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	conn := testkit.Must(nats.Connect(broker.URL()))(t)
	t.Cleanup(conn.Close)
	s := testkit.Scheduler(t, testkit.Must(jetstream.New(conn))(t), scheduler.Config{Shards: 2})
	r := serve(t, s, Config{}, func(s *Server) http.Handler {
		s.catchUpTimeout, s.readTimeout = time.Second, 2*time.Second
		return s
	})
	r.schedule("mail", "a", time.Hour, "")
	b := newBrowser(t)
	b.visit(r.url + keyPage("mail", "a"))
	b.see(".timeline", "")
	testkit.Check(t, broker.Close())
	b.see("#trouble", "The broker did not answer in time; check that NATS is running")
	b.see("#trouble", "These figures are old")
	b.tabTo(".brand", kb.Enter)
	b.see("h1", "Overview")
	b.see("#trouble", "broker")
}
