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
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

const (
	taken   = "msg=reloaded"
	refused = `msg="the reload is refused, and the old settings stay"`
)

// configured is a server whose configuration file is rewritten.
type configured struct {
	*instance
	path string
}

func serveConfigured(t *testing.T, text string, args ...string) configured {
	t.Helper()
	path := writeFile(t, "unless.toml", text)
	return configured{serve(t, nil, append([]string{"--config", path}, args...)...), path}
}

func rewrite(t *testing.T, path, content string) {
	t.Helper()
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
}

// after makes a change, and waits until the log has a text once more.
func (p *process) after(text string, change func()) {
	p.t.Helper()
	before := strings.Count(p.output(), text)
	change()
	testkit.Eventually(p.t, "the log has "+text+" again", func() bool { return strings.Count(p.output(), text) > before })
}

// hangUp sends SIGHUP, and waits for the verdict, which is taken or refused.
func (p *process) hangUp(verdict string) {
	p.t.Helper()
	p.after(verdict+" on=SIGHUP", func() { p.signal(syscall.SIGHUP) })
}

func (s configured) reload(text, verdict string) {
	s.t.Helper()
	rewrite(s.t, s.path, text)
	s.hangUp(verdict)
}

func (s *instance) due(kind, key string) {
	s.t.Helper()
	s.post("schedule", fmt.Sprintf(`{"kind":%q,"key":%q,"after":"0s","payload":"private"}`, kind, key), action.Scheduled)
}

func (s *instance) stats() (stats wire.Stats) {
	s.t.Helper()
	_, answer := s.request(http.MethodGet, "/v1/stats", "")
	testkit.Check(s.t, json.Unmarshal([]byte(answer), &stats))
	return stats
}

func (s *instance) as(token string) *instance {
	other := *s
	other.token = token
	return &other
}

func (s *instance) wantStatus(path string, want int) {
	s.t.Helper()
	if status, answer := s.request(http.MethodGet, path, ""); status != want {
		s.t.Fatalf("%s with the token %q: got %d, want %d: %s", path, s.token, status, want, answer)
	}
}

// inBackground sends a request. Once it has ended, the channel gets its status and body, or its error.
func (s *instance) inBackground(method, path, body string) <-chan string {
	request := testkit.Must(http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body)))(s.t)
	request.Header.Set("Authorization", "Bearer "+s.token)
	ended := make(chan string, 1)
	go func() {
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			ended <- err.Error()
			return
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		ended <- fmt.Sprintf("%d %s", response.StatusCode, answer)
	}()
	return ended
}

// waitingClaim returns once the kind's first claim is waiting.
func (s *instance) waitingClaim(kind string) <-chan string {
	s.t.Helper()
	claim := s.inBackground(http.MethodPost, "/v1/claim", fmt.Sprintf(`{"kind":%q,"wait":"60s"}`, kind))
	testkit.Eventually(s.t, "the claim waits", func() bool {
		handled := s.timeline(kind, "any").Handled
		return handled != nil && *handled
	})
	return claim
}

func (s *instance) wantCompletedAtFirstAttempt(kind, key string) {
	s.t.Helper()
	s.awaitState(kind, key, action.StateCompleted)
	var events []string
	for _, e := range s.timeline(kind, key).Events {
		if e.Type == action.TaskStarted || e.Type == action.TaskDeferred {
			events = append(events, string(e.Type))
		}
	}
	if len(events) != 1 {
		s.t.Fatalf("%s has %v", key, events)
	}
}

func webhookKind(name, url string, settings ...string) string {
	return fmt.Sprintf("[kinds.%s]\nwebhook = %q\n%s\n", name, url, strings.Join(settings, "\n"))
}

func TestSIGHUPAddsChangesAndRemovesKinds(t *testing.T) {
	t.Parallel()
	firstURL, first := receiver(t)
	secondURL, second := receiver(t)
	s := serveConfigured(t, "")
	s.due("job", "1")

	s.reload(webhookKind("job", firstURL), taken)
	running := testkit.Receive(t, first)
	s.reload(webhookKind("job", secondURL), taken)
	s.due("job", "2")
	testkit.Receive(t, second).reply(http.StatusOK)

	s.reload("[kinds.job]\npull = true", taken)
	claim := s.waitingClaim("job")
	s.reload("[kinds.job]\npull = true\nfleet_concurrency = 5", taken)
	s.due("job", "3")
	var claimed wire.ClaimResult
	testkit.Check(t, json.Unmarshal([]byte(strings.TrimPrefix(testkit.Receive(t, claim), "200 ")), &claimed))

	s.reload(webhookKind("job", secondURL), taken)
	s.due("job", "4")
	testkit.Receive(t, second).reply(http.StatusOK)

	s.reload("[kinds.other]\npull = true", taken)
	claim = s.waitingClaim("other")
	s.due("job", "5")
	running.reply(http.StatusOK)
	s.post("finish", fmt.Sprintf(`{"token":%q,"result":"success"}`, claimed.Jobs[0].Token), wire.FinishRecorded)

	s.reload(webhookKind("job", firstURL), taken)
	contains(t, testkit.Receive(t, claim), `200 {"jobs":[]}`)
	testkit.Receive(t, first).reply(http.StatusOK)
	for _, key := range []string{"1", "2", "3", "4", "5"} {
		s.wantCompletedAtFirstAttempt("job", key)
	}
	contains(t, s.output(), "added=[other] changed=[] removed=[job]", "added=[] changed=[job] removed=[]")
	lacks(t, s.signal(syscall.SIGTERM).expect(0).output(), "level=ERROR")
}

func TestEachActionIsDeliveredOnceThroughReloads(t *testing.T) {
	t.Parallel()
	const rounds, perRound, mostAtOnce = 20, 25, 6
	var mu sync.Mutex
	delivered, running, peak := map[string]int{}, 0, 0
	count := func(key string, step int) {
		mu.Lock()
		defer mu.Unlock()
		running += step
		peak = max(peak, running)
		delivered[key] += max(step, 0)
	}
	hook := handle(t, func(_ http.ResponseWriter, r *http.Request) {
		count(r.Header.Get("Unless-Key"), 1)
		// A receiver that takes a moment has deliveries running at each reload.
		time.Sleep(10 * time.Millisecond)
		count(r.Header.Get("Unless-Key"), -1)
	}).URL
	limit := fmt.Sprint("concurrency = ", mostAtOnce)
	versions := []string{
		webhookKind("job", hook+"/a", limit),
		webhookKind("job", hook+"/b", "concurrency = 2", `rate = "500/s"`),
		webhookKind("job", hook+"/c", "fleet_"+limit),
		"",
		webhookKind("job", hook+"/d", limit, "tenant_concurrency = 3"),
		"[kinds.job]\npull = true",
		webhookKind("job", hook+"/e", limit, `rate = "1000/s"`, `rate_name = "api"`),
	}
	s := serveConfigured(t, versions[0])
	for round := range rounds {
		items := make([]string, perRound)
		for i := range items {
			items[i] = fmt.Sprintf(`{"kind":"job","key":"%d","after":"0s"}`, round*perRound+i)
		}
		s.request(http.MethodPost, "/v1/schedule/batch", `{"items":[`+strings.Join(items, ",")+`]}`)
		s.reload(versions[round%len(versions)], taken)
	}
	s.reload(versions[0], taken)
	for key := range rounds * perRound {
		s.wantCompletedAtFirstAttempt("job", fmt.Sprint(key))
	}
	lacks(t, s.signal(syscall.SIGTERM).expect(0).output(), "level=ERROR", "an attempt failed")
	mu.Lock()
	defer mu.Unlock()
	for key, times := range delivered {
		if times != 1 {
			t.Errorf("%s was delivered %d times", key, times)
		}
	}
	if len(delivered) != rounds*perRound || peak > mostAtOnce {
		t.Errorf("%d actions were delivered, and up to %d at once", len(delivered), peak)
	}
}

func TestABadFileIsReportedAndEveryOldSettingStays(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	const oldToken = "[tokens.old]\nsecret = 'old'\nroles = ['admin']\n"
	const newToken = "[tokens.new]\nsecret = 'hunter2'\nroles = ['admin']\n"
	good, elsewhere := webhookKind("job", hook), webhookKind("job", answering(t, http.StatusOK))
	s := serveConfigured(t, good+oldToken)
	s.token = "old"
	for i, bad := range []struct{ text, cause string }{
		{elsewhere + newToken + "secret = hunter2", "line 7: is not valid TOML"},
		{elsewhere + newToken + webhookKind("later", hook, "concurrency = 0"), "kinds.later: concurrency must be"},
		{elsewhere + newToken + webhookKind("later", hook, "secret_file = 'missing'"), "secret_file cannot be read"},
		{elsewhere + newToken + "[kinds.later]\nsubject = 'a'", "subject can have no listener"},
		{elsewhere, "would let everyone in"},
	} {
		s.reload(bad.text, refused)
		contains(t, s.output(), bad.cause)
		contains(t, fmt.Sprint(s.stats().Troubles), "configuration", bad.cause)
		s.as("hunter2").wantStatus("/v1/time", http.StatusUnauthorized)
		s.due("job", fmt.Sprint(i))
		testkit.Receive(t, deliveries).reply(http.StatusOK)
	}
	s.wantStatus("/healthz", http.StatusOK)
	gauge := func() string {
		_, metrics := s.request(http.MethodGet, "/metrics", "")
		_, rest, _ := strings.Cut(metrics, `unless_cause="configuration"`)
		line, _, _ := strings.Cut(rest, "\n")
		return line
	}
	contains(t, gauge(), "} 1")

	s.reload(good+oldToken, taken)
	contains(t, gauge(), "} 0")
	lacks(t, s.output()+fmt.Sprint(s.stats().Troubles), "hunter2", "This server has refused")
}

func TestARevokedTokenStopsAtOnce(t *testing.T) {
	t.Parallel()
	const kept = "[kinds.job]\npull = true\n[tokens.kept]\nsecret = 'kept'\nroles = ['admin']\n"
	s := serveConfigured(t, kept+"[tokens.gone]\nsecret = 'gone'\nroles = ['read', 'work']\n")
	s.token = "kept"
	watch := launch(t, append(s.env, "UNLESS_TOKEN=gone"), "", "watch")
	watch.await("Watching")
	claim := s.as("gone").waitingClaim("job")
	s.reload(kept, taken)
	contains(t, testkit.Receive(t, claim), "401 ")
	s.as("gone").wantStatus("/v1/time", http.StatusUnauthorized)
	s.due("job", "unseen")
	lacks(t, watch.expect(1, "token").output(), "unseen")
}

func TestSIGHUPDuringTheStartAndTheStop(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	// The server waits in its start until the pipe has been written.
	pipe := filepath.Join(t.TempDir(), "unless.toml")
	testkit.Check(t, syscall.Mkfifo(pipe, 0o600))
	p := launchServer(t, nil, "--config", pipe, "--shards", "1", "--shutdown-timeout", "1m")
	writer := testkit.Must(os.OpenFile(pipe, os.O_WRONLY, 0))(t)
	p.signal(syscall.SIGHUP)
	testkit.Must(writer.WriteString(webhookKind("job", hook)))(t)
	testkit.Check(t, writer.Close())
	p.await("listening on ")
	p.await(taken)

	s := &instance{process: p, url: strings.TrimSpace(strings.TrimPrefix(p.stdout.String(), "listening on "))}
	s.due("job", "k")
	running := testkit.Receive(t, deliveries)
	s.signal(syscall.SIGTERM).await("stopping")
	s.signal(syscall.SIGHUP)
	running.reply(http.StatusOK)
	s.expect(0)
}

func TestAKindsDefaultsReachEveryWayOfScheduling(t *testing.T) {
	t.Parallel()
	s := serveConfigured(t, "[kinds.job]\nmode = 'keep'\ngrace = '7s'\nstart_within = '8m'\ngive_up_after = '9h'")
	s.do("schedule job single --after 1h", 0)
	s.post("schedule", `{"kind":"job","key":"single","after":"2h"}`, action.Duplicate)
	s.request(http.MethodPost, "/v1/schedule/batch", `{"items":[{"kind":"job","key":"batch","after":"1h"}]}`)
	s.do("schedule job series --every 1h", 0)
	s.run("import", writeFile(t, "rows.csv", "kind,key,after\njob,imported,1h\n")).expect(0)
	timeline := func(key string) string {
		_, answer := s.request(http.MethodGet, "/v1/timeline?kind=job&key="+key, "")
		return answer
	}
	for _, key := range []string{"single", "batch", "series", "imported"} {
		contains(t, timeline(key), `"grace":"7s"`, `"start_within":"8m`, `"give_up_after":"9h`)
	}
	s.do("schedule job own --after 1h --grace 0s", 0)
	lacks(t, timeline("own"), `"grace"`)

	s.reload("[kinds.job]\ngrace = '3s'", taken)
	s.post("schedule", `{"kind":"job","key":"single","after":"2h"}`, action.Scheduled)
	contains(t, timeline("single"), `"grace":"3s"`)
}
