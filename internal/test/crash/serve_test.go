//go:build release && unix

package crash

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

// server is a running `unless serve`.
type server struct {
	t              *testing.T
	url, brokerURL string
	end            func(syscall.Signal) error
}

var brokerAddress = regexp.MustCompile(`nats://127\.0\.0\.1:\d+`)

func serve(t *testing.T, program, data, webhook string) *server {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, "serve", "--data", data, "--shards", "1", "--retention", "1s",
		"--listen", "127.0.0.1:0", "--broker-listen", "127.0.0.1:0", "--webhook", kindName+"="+webhook)
	// No token or exporter of the developer's own is to be used.
	cmd.Env = []string{}
	log := testkit.Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	defer log.Close()
	logged := func() []byte { return testkit.Must(os.ReadFile(log.Name()))(t) }
	cmd.Stderr = log
	output := testkit.Must(cmd.StdoutPipe())(t)
	testkit.Check(t, cmd.Start())
	wait := sync.OnceValue(cmd.Wait)
	s := &server{t: t, end: func(signal syscall.Signal) error {
		_ = cmd.Process.Signal(signal) // It fails only if the process has ended.
		return wait()
	}}
	t.Cleanup(func() {
		if _ = s.end(syscall.SIGKILL); t.Failed() {
			t.Logf("the server's log:\n%s", logged())
		}
	})

	lines := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(output).ReadString('\n')
		lines <- strings.TrimSpace(line)
	}()
	var listening bool
	if s.url, listening = strings.CutPrefix(testkit.Receive(t, lines), "listening on "); !listening {
		t.Fatal("the server did not start")
	}
	if s.brokerURL = string(brokerAddress.Find(logged())); s.brokerURL == "" {
		t.Fatal("the server did not say where its broker listens")
	}
	return s
}

type answer struct {
	Outcome action.Outcome
	Actions []struct{ Key, State string }
}

func (s *server) read(response *http.Response, err error) (a answer) {
	s.t.Helper()
	testkit.Check(s.t, err)
	defer response.Body.Close()
	body := testkit.Must(io.ReadAll(response.Body))(s.t)
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s %s", response.Request.URL, response.Status, body)
	}
	testkit.Check(s.t, json.Unmarshal(body, &a))
	return a
}

func (s *server) get(path string) answer {
	s.t.Helper()
	return s.read(http.Get(s.url + path))
}

func (s *server) want(want action.Outcome, verb, key string, fields map[string]string) {
	s.t.Helper()
	fields["kind"], fields["key"] = kindName, key
	body := bytes.NewReader(testkit.Must(json.Marshal(fields))(s.t))
	if got := s.read(http.Post(s.url+"/v1/"+verb, "application/json", body)).Outcome; got != want {
		s.t.Fatalf("%s %s: got %s, want %s", verb, key, got, want)
	}
}

func (s *server) schedule(key, payload string, after time.Duration) {
	s.t.Helper()
	s.want(action.Scheduled, "schedule", key, map[string]string{"id": key, "payload": payload, "after": after.String()})
}

func (s *server) cancel(key string) {
	s.t.Helper()
	s.want(action.Cancelled, "cancel", key, map[string]string{})
}

func (s *server) remembers(key string) bool {
	s.t.Helper()
	return len(s.get("/v1/timeline?kind="+kindName+"&key="+key).Actions) > 0
}

func (s *server) awaitForgotten(keys []string) {
	s.t.Helper()
	for _, key := range keys {
		testkit.Eventually(s.t, key+" is gone from its timeline", func() bool { return !s.remembers(key) })
	}
}

func TestUpgradeOfServeKeepsItsDataFolder(t *testing.T) {
	t.Parallel()
	deliveries := make(chan string, 200)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		deliveries <- string(body)
	}))
	defer receiver.Close()
	oldProgram, program, data := build(t, oldSource(t, oldRelease), "./cmd/unless"), build(t, checkout, "./cmd/unless"), t.TempDir()

	s := serve(t, oldProgram, data, receiver.URL)
	s.schedule("patient", secretOf("patient"), year)
	cancelled := cancelInWaves(s)
	swept := endOfLog(t, s.brokerURL)
	testkit.Check(t, s.end(syscall.SIGTERM))

	s = serve(t, program, data, receiver.URL)
	connect(t, s.brokerURL).awaitCutPast(swept)
	_ = s.end(syscall.SIGKILL)

	s = serve(t, program, data, receiver.URL)
	for _, key := range cancelled {
		if s.remembers(key) {
			t.Errorf("%s is back", key)
		}
	}
	var listed []string
	for _, a := range s.get("/v1/actions").Actions {
		listed = append(listed, a.Key+" "+a.State)
	}
	if slices.Sort(listed); !slices.Equal(listed, []string{anchor + " waiting", "patient waiting"}) {
		t.Errorf("the list has %v, want the two waiting actions", listed)
	}

	s.want(action.Rescheduled, "reschedule", anchor, map[string]string{"after": "1ms"})
	if got := testkit.Receive(t, deliveries); !strings.Contains(got, fmt.Sprintf("%q", anchor)) {
		t.Errorf("the delivery is %.200q, want the payload of %s", got, anchor)
	}

	if secretsIn(t, data)["patient"] == 0 {
		t.Fatal("no file has the payload that is to be erased")
	}
	s.want(action.Erased, "erase", "patient", map[string]string{})
	testkit.Eventually(t, "no file has what was erased", func() bool { return secretsIn(t, data)["patient"] == 0 })
	testkit.Check(t, s.end(syscall.SIGTERM))
}
