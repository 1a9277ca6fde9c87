//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// binary is the program under test, built once.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "unless-test-")
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	binary = filepath.Join(dir, "unless")
	exit := func(code int) {
		os.RemoveAll(dir)
		os.Exit(code)
	}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		fmt.Printf("%v\n%s", err, out)
		exit(1)
	}
	testkit.Main(m, goleak.Cleanup(exit))
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// process is a run of the binary. It sees only the environment that it is given.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	ended          chan struct{}
}

func launch(t *testing.T, env []string, stdin string, args ...string) *process {
	t.Helper()
	return launchProgram(t, binary, env, stdin, args...)
}

func launchProgram(t *testing.T, program string, env []string, stdin string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), program, args...), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Dir = append([]string{}, env...), t.TempDir()
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(stdin), &p.stdout, &p.stderr
	testkit.Check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() { <-p.ended })
	return p
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

// expect waits for the end, and checks the exit code and that the output has each text.
func (p *process) expect(code int, texts ...string) *process {
	p.t.Helper()
	testkit.Receive(p.t, p.ended)
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%.200q ended with %d, not %d:\n%s", p.cmd.Args[1:], got, code, p.output())
	}
	contains(p.t, p.output(), texts...)
	return p
}

// await waits until the running process has printed a text.
func (p *process) await(text string) {
	p.t.Helper()
	testkit.Eventually(p.t, "the output has "+text, func() bool {
		select {
		case <-p.ended:
			return true
		default:
			return strings.Contains(p.output(), text)
		}
	})
	contains(p.t, p.output(), text)
}

func (p *process) signal(signal syscall.Signal) *process {
	p.t.Helper()
	testkit.Check(p.t, p.cmd.Process.Signal(signal))
	return p
}

func decoded[T any](p *process) (value T) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.stdout.String()), &value); err != nil {
		p.t.Fatalf("%v:\n%s", err, p.output())
	}
	return value
}

func contains(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Fatalf("%q is missing from:\n%s", text, output)
		}
	}
}

func lacks(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(output, text) {
			t.Fatalf("%q is in:\n%q", text, output)
		}
	}
}

// instance is a running `unless serve`.
type instance struct {
	*process
	url, token string
	env        []string
}

func launchServer(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return launch(t, env, "", append([]string{"serve"}, withDefault(args, "--listen", "127.0.0.1:0")...)...)
}

// withDefault puts a flag before the arguments, unless they have it.
func withDefault(args []string, flag, value string) []string {
	if slices.Contains(args, flag) {
		return args
	}
	return append([]string{flag, value}, args...)
}

func serve(t *testing.T, env []string, args ...string) *instance {
	t.Helper()
	p := launchServer(t, env, withDefault(args, "--shards", "1")...)
	p.await("listening on ")
	url := strings.TrimSpace(strings.TrimPrefix(p.stdout.String(), "listening on "))
	return &instance{process: p, url: url, env: append([]string{"UNLESS_SERVER=" + url}, env...)}
}

// run starts a command that talks to this server.
func (s *instance) run(args ...string) *process {
	s.t.Helper()
	return launch(s.t, s.env, "", args...)
}

// do runs a line of words once the index has caught up, and checks it as expect does.
func (s *instance) do(line string, code int, texts ...string) *process {
	s.t.Helper()
	s.awaitIndex()
	return s.run(strings.Fields(line)...).expect(code, texts...)
}

func (s *instance) pipe(stdin string, args ...string) *process {
	s.t.Helper()
	return launch(s.t, s.env, stdin, args...)
}

func (s *instance) request(method, path, body string) (status int, answer string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.Patience)
	defer cancel()
	request := testkit.Must(http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body)))(s.t)
	request.Header.Set("Content-Type", "application/json")
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	testkit.Check(s.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(testkit.Must(io.ReadAll(response.Body))(s.t))
}

// post gives a command over HTTP, and checks its outcome.
func (s *instance) post(route, body string, outcome action.Outcome) {
	s.t.Helper()
	_, answer := s.request(http.MethodPost, "/v1/"+route, body)
	contains(s.t, answer, fmt.Sprintf(`{"outcome":%q`, outcome))
}

func (s *instance) timeline(kind, key string) (timeline wire.Timeline) {
	s.t.Helper()
	_, answer := s.request(http.MethodGet, "/v1/timeline?"+client.Query("kind", kind, "key", key).Encode(), "")
	testkit.Check(s.t, json.Unmarshal([]byte(answer), &timeline))
	return timeline
}

// awaitState waits until a key's last action is in a state.
func (s *instance) awaitState(kind, key string, state action.State) {
	s.t.Helper()
	testkit.Eventually(s.t, key+" is "+string(state), func() bool {
		actions := s.timeline(kind, key).Actions
		return len(actions) > 0 && actions[len(actions)-1].State == state
	})
}

// awaitIndex waits until lists and stats show all earlier commands.
func (s *instance) awaitIndex() {
	s.t.Helper()
	testkit.Eventually(s.t, "the index has caught up", func() bool {
		_, stats := s.request(http.MethodGet, "/v1/stats", "")
		return strings.Contains(stats, `"catching_up":false`)
	})
}

// delivery is a request that waits for the test's answer.
type delivery struct {
	header http.Header
	body   string
	answer chan<- func(http.ResponseWriter)
}

func (d delivery) reply(status int) {
	d.answer <- func(w http.ResponseWriter) { w.WriteHeader(status) }
}

func receiver(t *testing.T) (url string, deliveries <-chan delivery) {
	received := make(chan delivery, 16)
	return handle(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer := make(chan func(http.ResponseWriter), 1)
		received <- delivery{r.Header, string(body), answer}
		select {
		case write := <-answer:
			write(w)
		case <-r.Context().Done():
		}
	}).URL, received
}

func handle(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func answering(t *testing.T, status int) (url string) {
	return handle(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }).URL
}

// refusingAddress holds a loopback port without listening on it, so that no one else can.
func refusingAddress(t *testing.T) string {
	socket := testkit.Must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0))(t)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	testkit.Check(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	return fmt.Sprint("127.0.0.1:", testkit.Must(syscall.Getsockname(socket))(t).(*syscall.SockaddrInet4).Port)
}

func writeFile(t *testing.T, name, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
