//go:build deploy && linux

package deploy_test

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testkit"
)

const (
	// webhook is on each machine's own loopback. Its certificate is trusted only through the image's authorities.
	webhook    = "https://127.0.0.1:8443/"
	kindConfig = "[kinds.expire]\nwebhook = \"" + webhook + "\"\n"
)

// machine stands for a container or a host: a network namespace, and a root with no more than is put there.
// Root owns the files, so the user can write only where a folder is made for that.
type machine struct {
	t             *testing.T
	root, network string
	user          int
	program       string
	env           []string
	// authority is the webhook's certificate.
	authority string

	server *exec.Cmd
	log    string
}

// tool runs a program of this machine, and returns what it has printed.
func tool(t *testing.T, env []string, name string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}, env...)
	printed, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %q: %w\n%s%s", name, args, err, printed, failed.Stderr)
	}
	return string(printed), err
}

func ip(t *testing.T, line string) {
	t.Helper()
	testkit.Must(tool(t, nil, "ip", strings.Fields(line)...))(t)
}

func newNetwork(t *testing.T) (name string) {
	name = "unless-deploy-" + rand.Text()[:8]
	ip(t, "netns add "+name)
	t.Cleanup(func() { ip(t, "netns delete "+name) })
	ip(t, "-n "+name+" link set lo up")
	return name
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, root: t.TempDir(), network: newNetwork(t), log: filepath.Join(t.TempDir(), "log")}
	testkit.Check(t, os.Chmod(m.root, 0o755))
	receiver := &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}}
	testkit.Check(t, m.inNetwork(func() (err error) {
		receiver.Listener, err = net.Listen("tcp", "127.0.0.1:8443")
		return err
	}))
	receiver.StartTLS()
	t.Cleanup(receiver.Close)
	m.authority = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw}))
	t.Cleanup(func() {
		if m.server != nil {
			_ = m.server.Process.Kill()
			_ = m.server.Wait()
		}
		if printed, _ := os.ReadFile(m.log); t.Failed() {
			t.Logf("the server printed:\n%s", printed)
		}
	})
	return m
}

// inNetwork calls do on a thread in the machine's network. The thread stays locked, so it ends with the call.
func (m *machine) inNetwork(do func() error) error {
	network, err := os.Open("/run/netns/" + m.network)
	if err != nil {
		return err
	}
	defer network.Close()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}

func (m *machine) write(path, content string) {
	m.t.Helper()
	testkit.Check(m.t, os.MkdirAll(filepath.Dir(m.root+path), 0o755))
	testkit.Check(m.t, os.WriteFile(m.root+path, []byte(content), 0o644))
}

func (m *machine) folder(path string, user, group int, mode fs.FileMode) {
	m.t.Helper()
	testkit.Check(m.t, os.MkdirAll(m.root+path, 0o755))
	testkit.Check(m.t, os.Chown(m.root+path, user, group))
	testkit.Check(m.t, os.Chmod(m.root+path, mode))
}

func (m *machine) install(path string) {
	m.t.Helper()
	testkit.Check(m.t, os.MkdirAll(filepath.Dir(m.root+path), 0o755))
	testkit.Check(m.t, os.Link(filepath.Join(out, "unless"), m.root+path))
}

func (m *machine) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, m.program, args...)
	cmd.Dir, cmd.Env = "/", append([]string{}, m.env...)
	user := &syscall.Credential{Uid: uint32(m.user), Gid: uint32(m.user)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: m.root, Credential: user}
	return cmd
}

// try runs the program to its end, as `docker exec` would.
func (m *machine) try(args ...string) (printed string, err error) {
	ctx, cancel := context.WithTimeout(m.t.Context(), testkit.Patience)
	defer cancel()
	err = m.inNetwork(func() error {
		output, err := m.command(ctx, args...).CombinedOutput()
		printed = string(output)
		return err
	})
	return printed, err
}

func (m *machine) run(args ...string) string {
	m.t.Helper()
	printed, err := m.try(args...)
	if err != nil {
		m.t.Fatalf("%q: %v\n%s", args, err, printed)
	}
	return printed
}

func (m *machine) refuses(message string, args ...string) {
	m.t.Helper()
	printed, err := m.try(args...)
	if err == nil || !strings.Contains(printed, message) {
		m.t.Fatalf("%q was not refused with %q: %v\n%s", args, message, err, printed)
	}
}

func (m *machine) start(args ...string) {
	m.t.Helper()
	log := testkit.Must(os.OpenFile(m.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))(m.t)
	defer log.Close()
	server := m.command(m.t.Context(), args...)
	server.Stdout, server.Stderr = log, log
	testkit.Check(m.t, m.inNetwork(server.Start))
	m.server = server
}

func (m *machine) stop() {
	m.t.Helper()
	testkit.Check(m.t, m.server.Process.Signal(syscall.SIGTERM))
	ended := make(chan error, 1)
	go func(server *exec.Cmd) { ended <- server.Wait() }(m.server)
	m.server = nil
	testkit.Check(m.t, testkit.Receive(m.t, ended))
}

// probe asks as a kubelet does, with no token. It returns 0 if there is no answer.
func (m *machine) probe(path string) (status int) {
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		err = m.inNetwork(func() (err error) {
			conn, err = net.Dial(network, address)
			return err
		})
		return conn, err
	}
	client := http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	response, err := client.Get("http://127.0.0.1:7420" + path)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (m *machine) awaitOK(path string) {
	m.t.Helper()
	testkit.Eventually(m.t, path+" answers 200", func() bool { return m.probe(path) == http.StatusOK })
}

func (m *machine) awaitOutput(text string, args ...string) {
	m.t.Helper()
	testkit.Eventually(m.t, fmt.Sprintf("%q prints %s", args, text), func() bool {
		printed, _ := m.try(args...)
		return strings.Contains(printed, text)
	})
}

// runsAnAction also shows that the server asks for its token, and has time zones and authorities.
func (m *machine) runsAnAction() {
	m.t.Helper()
	if status := m.probe("/v1/stats"); status != http.StatusUnauthorized {
		m.t.Fatalf("a request with no token got %d", status)
	}
	key := rand.Text()
	m.run("schedule", "expire", key+"-series", "--cron", "0 9 1 1 *", "--tz", "Europe/Berlin")
	m.run("schedule", "expire", key, "--after", "0s")
	m.awaitOutput(`"state":"completed"`, "show", "expire", key, "--json")
}
