//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// ask posts to a route, and checks the answer's status and that it has each text.
func (s *instance) ask(route, body string, status int, texts ...string) string {
	s.t.Helper()
	got, answer := s.request(http.MethodPost, "/v1/"+route, body)
	if got != status {
		s.t.Fatalf("%s %s answered %d, not %d: %s", route, body, got, status, answer)
	}
	contains(s.t, answer, texts...)
	return answer
}

func (s *instance) clock() (now wire.TimeResult) {
	s.t.Helper()
	_, answer := s.request(http.MethodGet, "/v1/time", "")
	testkit.Check(s.t, json.Unmarshal([]byte(answer), &now))
	return now
}

// completions lists when a key's actions completed.
func (s *instance) completions(kind, key string) string {
	s.t.Helper()
	var times []string
	for _, event := range s.timeline(kind, key).Events {
		if event.Type == action.TaskCompleted {
			times = append(times, event.At.Format("Jan 2 15:04"))
		}
	}
	return fmt.Sprint(times)
}

func TestAdvanceRunsWebhooksRetriesAndWhatASubscriberSchedules(t *testing.T) {
	t.Parallel()
	var tries atomic.Int64
	flaky := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	var server atomic.Pointer[instance]
	subscriber := handle(t, func(_ http.ResponseWriter, r *http.Request) {
		if event, _ := io.ReadAll(r.Body); strings.Contains(string(event), "unless.first.") {
			server.Load().request(http.MethodPost, "/v1/schedule", `{"kind":"second","key":"k","after":"2h"}`)
		}
	})
	config := fmt.Sprintf("[subscriptions.crm]\ntypes = ['TaskCompleted']\nwebhook = %q\n"+
		"[subscriptions.down]\nwebhook = %q\n", subscriber.URL, answering(t, http.StatusBadGateway))
	s := serve(t, nil, "--fake-time", "--config", writeFile(t, "unless.toml", config),
		"--webhook", "first="+flaky.URL, "--webhook", "second="+answering(t, http.StatusOK))
	server.Store(s)
	s.post("schedule", `{"kind":"first","key":"k","after":"1d"}`, action.Scheduled)
	s.ask("test/advance", `{"by":"3d"}`, http.StatusOK,
		`"now":"2030-01-04T12:00:00Z"`, `{"kind":"first","key":"k","attempt":1,"at":"2030-01-02T12:00:00Z"`)
	contains(t, s.completions("first", "k")+s.completions("second", "k"), "[Jan 2 12:00][Jan 2 14:00]")

	s.ask("test/advance", `{"to":"2030-02-01T00:00:00+01:00"}`, http.StatusOK, `"2030-01-31T23:00:00Z"`,
		`"failures":[],"unclaimed":[]`)
	for body, cause := range map[string]string{
		`{}`:           "by or to is needed",
		`{"by":"-1s"}`: "must not be negative",
		`{"by":60}`:    "by",
		`{"by":"1s","to":"2031-01-01T00:00:00Z"}`: "cannot go with",
		`{"to":"2030-01-01T00:00:00Z"}`:           "before the clock",
		`{"to":"2300-01-01T00:00:00Z"}`:           "out of range",
		`{"by":"1s","workers":["first"]}`:         "let workers pull",
	} {
		s.ask("test/advance", body, http.StatusBadRequest, cause)
	}
	if left := testkit.Must(os.ReadDir(s.cmd.Dir))(t); len(left) > 0 {
		t.Errorf("the working folder has %v", left)
	}
}

func TestAdvanceWaitsForAHeldJobButNotForAKindWithNoWorker(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--fake-time", "--pull", "job")
	s.post("schedule", `{"kind":"job","key":"k","after":"1h"}`, action.Scheduled)
	s.post("schedule", `{"kind":"jbo","key":"k","after":"1h"}`, action.Scheduled)
	s.ask("test/advance", `{"by":"2h"}`, http.StatusOK, `"unclaimed":["jbo","job"]`)
	s.ask("claim", `{"kind":"job","wait":"15s"}`, http.StatusOK, `"key":"k"`)
	s.ask("test/advance", `{"by":"1d","patience":"500ms"}`, http.StatusConflict,
		`has not finished its job of the kind job and the key \"k\"`)
	contains(t, s.clock().Now, "2030-01-01T14:00:00")

	s.ask("test/reset", `{"start":"2027-03-01T00:00:00Z"}`, http.StatusOK)
	s.ask("test/advance", `{"by":"1d"}`, http.StatusOK, `"now":"2027-03-02T00:00:00Z"`, `"unclaimed":[]`)
	lacks(t, s.do("list", 0).output(), "job")
}

func TestAdvanceReadsASourceAndAResetEmptiesIt(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf(`
[sources.orders]
stream = "ORDERS"
[kinds.close]
webhook = %q
[[kinds.close.on]]
event = "order.placed"
do = "schedule"
key = "{subject}"
after = "1h"
`, answering(t, http.StatusOK))
	s := serve(t, nil, "--fake-time", "--broker-listen", "127.0.0.1:0", "--config", writeFile(t, "unless.toml", config))
	_, address, _ := strings.Cut(s.output(), "url=nats://")
	conn := testkit.Must(nats.Connect(strings.Fields(address)[0]))(t)
	defer conn.Close()
	js := testkit.Must(jetstream.New(conn))(t)
	testkit.Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}}))(t)
	for _, key := range []string{"a", "b"} {
		s.ask("test/reset", `{}`, http.StatusOK)
		const event = `{"specversion":"1.0","id":%q,"source":"shop","type":"order.placed","subject":%[1]q%s}`
		stamp := map[string]string{"a": `,"time":"2030-01-01T12:00:00Z"`}[key]
		testkit.Must(js.Publish(t.Context(), "orders", fmt.Appendf(nil, event, key, stamp)))(t)
		s.ask("test/advance", `{"by":"1d"}`, http.StatusOK)
		contains(t, s.completions("close", key), "[Jan 1 13:00]")
	}
	contains(t, s.completions("close", "a"), "[]")
}

func TestAFolderKeepsItsClock(t *testing.T) {
	t.Parallel()
	fake, ordinary := filepath.Join(t.TempDir(), "fake"), filepath.Join(t.TempDir(), "real")
	s := serve(t, nil, "--fake-time", "--fake-time-start", "2027-01-01T00:00:00Z", "--data", fake)
	s.ask("test/advance", `{"by":"30d"}`, http.StatusOK)
	s.clock()
	before := s.clock()
	s.signal(syscall.SIGKILL).expect(-1)
	after := serve(t, nil, "--fake-time", "--fake-time-start", "2027-01-01T00:00:00Z", "--data", fake).clock()
	if after.Now != before.Now || after.Stamp <= before.Stamp {
		t.Errorf("the clock went from %+v to %+v", before, after)
	}
	launchServer(t, nil, "--data", fake).expect(1, "was used with --fake-time")

	s = serve(t, nil, "--data", ordinary)
	s.ask("test/advance", `{"by":"1s"}`, http.StatusNotFound)
	s.ask("test/reset", `{}`, http.StatusNotFound)
	if now := s.clock(); now.Fake || now.Stamp != "" {
		t.Errorf("a real clock says %+v", now)
	}
	launchServer(t, nil, "--fake-time", "--data", ordinary).expect(1, "was used on real time")
}

func TestFakeTimeRefusesWhatWouldReachBeyondATest(t *testing.T) {
	t.Parallel()
	nowhere := refusingAddress(t)
	for flags, cause := range map[string]string{
		"--fake-time --listen 0.0.0.0:0":                               "must be on loopback",
		"--fake-time --broker-listen 0.0.0.0:0":                        "must be on loopback",
		"--fake-time --nats " + nowhere:                                "cannot go with --nats",
		"--fake-time --peers " + nowhere + " --peer-listen " + nowhere: "cannot go with --peers",
		"--fake-time --restore backup":                                 "cannot go with --restore",
		"--fake-time --fake-time-start tomorrow":                       "RFC 3339",
		"--fake-time-start 2030-01-01T00:00:00Z":                       "needs --fake-time",
	} {
		env := []string{"UNLESS_TOKEN=" + strings.Repeat("t", 32)}
		launchServer(t, env, strings.Fields(flags)...).expect(2, cause)
	}
}

func TestAFakeServerEndsWithItsInputAndLeavesNothing(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	launchServer(t, []string{"TMPDIR=" + temporary}, "--fake-time", "--stop-with-stdin").expect(0)
	if left := testkit.Must(os.ReadDir(temporary))(t); len(left) > 0 {
		t.Errorf("it has left %v", left)
	}
}
