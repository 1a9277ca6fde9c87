//go:build browser

package server

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// proxyHost is the name in the documented example. Unlike localhost it is not trustworthy, so a browser sends it no Sec-Fetch headers.
const proxyHost = "jobs.example"

func documentedProxy(t *testing.T) string {
	_, rest, _ := strings.Cut(string(testkit.Must(os.ReadFile("../docs/http-api.md"))(t)), "```nginx\n")
	example, _, _ := strings.Cut(rest, "```")
	return example
}

// bareProxy has nothing but proxy_pass, so nginx replaces the Host.
func bareProxy(t *testing.T) string {
	return regexp.MustCompile(`proxy_(set_header|http_version|read_timeout) .*`).ReplaceAllString(documentedProxy(t), "")
}

// startNginx changes only the example's two addresses, and returns the one that it listens on.
func startNginx(t *testing.T, example, upstream string) string {
	free := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	address, dir := free.Addr().String(), t.TempDir()
	if !strings.Contains(example, "listen 80;") || !strings.Contains(example, "http://127.0.0.1:7420") {
		t.Fatalf("the example's addresses have changed:\n%s", example)
	}
	config := "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;"
	for _, name := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += fmt.Sprintf("%s_temp_path %[1]s;", name)
	}
	config += strings.NewReplacer("listen 80;", "listen "+address+";", "http://127.0.0.1:7420", upstream).Replace(example) + "}"
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	nginx := exec.Command("nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = t.Output()
	testkit.Check(t, free.Close())
	if err := nginx.Start(); err != nil {
		t.Fatalf("this test needs nginx on the PATH: %v", err)
	}
	t.Cleanup(func() {
		testkit.Check(t, nginx.Process.Signal(syscall.SIGTERM))
		testkit.Check(t, nginx.Wait())
	})
	testkit.Eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

func named(address string) string {
	return "http://" + strings.Replace(address, "127.0.0.1", proxyHost, 1)
}

// await runs the body of an async function in the page, and waits until its result or error holds the text.
func (b *browser) await(body, text string) {
	b.t.Helper()
	evaluate[bool](b, `window.result = null; (async () => {`+body+`})().catch(String).then(r => window.result = String(r)); true`)
	testkit.Eventually(b.t, "the script ends", func() bool { return evaluate[bool](b, `window.result !== null`) })
	if got := evaluate[string](b, `window.result`); !strings.Contains(got, text) {
		b.t.Errorf("%s\ngave %q, want %q", body, got, text)
	}
}

func TestDashboardBehindNginx(t *testing.T) {
	t.Parallel()
	const cancel = `return (await (await import('./assets/api.js')).post('v1/cancel', {kind: 'k', key: 'a'})).outcome`
	b := newBrowser(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html><p>other") }))
	defer other.Close()
	allowed := Config{AllowedHosts: []string{proxyHost}}
	for _, c := range []struct {
		example string
		config  Config
		outcome string
	}{
		{documentedProxy(t), allowed, "cancelled"},
		{bareProxy(t), allowed, "cancelled"},
		{bareProxy(t), Config{}, "--allow-host " + proxyHost},
	} {
		r := newRig(t, c.config, atRoot)
		front := named(startNginx(t, c.example, r.url))
		r.schedule("k", "a", time.Hour, `"the payload"`)

		// This page has the allowed name too, and differs only in its port.
		b.visit(named(other.Listener.Addr().String()))
		post := `await fetch('` + front + `/v1/cancel', {method: 'POST', body: '{"kind":"k","key":"a"}', headers: {'Content-Type': 'application/json'}, mode: `
		b.await(post+`'cors'})`, "Failed to fetch")
		b.await(post+`'no-cors'})`, "Failed to fetch")
		b.await(`await fetch('`+front+`/v1/timeline?kind=k&key=a')`, "Failed to fetch")
		equal(t, "events after another origin's requests", len(r.timeline("k", "a").Events), 1)

		b.visit(front + keyPage("k", "a"))
		equal(t, "the origin is trustworthy", evaluate[bool](b, `isSecureContext`), false)
		b.see("main", "the payload")
		b.await(cancel, c.outcome)
	}
}

func TestStreamsAndLongPollsPassTheDocumentedProxy(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{})
	r := newRig(t, Config{AllowedHosts: []string{proxyHost}}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/claim" {
				close(arrived)
			}
			s.ServeHTTP(w, r)
		})
	})
	example := documentedProxy(t)
	timeout := regexp.MustCompile(`proxy_read_timeout (\w+);`).FindStringSubmatch(example)
	if timeout == nil || testkit.Must(time.ParseDuration(timeout[1]))(t) <= time.Minute {
		t.Errorf("the example's read timeout %q does not outlast the longest poll", timeout)
	}
	r.url = "http://" + startNginx(t, example, r.url)
	testkit.Check(t, testkit.Must(r.server.kind("k"))(t).AllowPull())

	stream := r.open(http.MethodGet, "/v1/events?cursor=start", nil, "Host", proxyHost)
	defer stream.Body.Close()
	r.schedule("k", "a", time.Minute, "1")
	claimed := make(chan answer, 1)
	go func() {
		defer close(claimed)
		claimed <- r.do(http.MethodPost, "/v1/claim", `{"kind":"k","wait":"60s"}`, "Host", proxyHost)
	}()
	for seen, chunk := "", make([]byte, 1024); !strings.Contains(seen, `"key":"a"`); {
		seen += string(chunk[:testkit.Must(stream.Body.Read(chunk))(t)])
	}
	select {
	case <-arrived:
	case got := <-claimed:
		t.Fatalf("the claim did not wait: %s", got.body)
	}
	r.Jump(time.Minute)
	equal(t, "jobs", len(decoded[wire.ClaimResult](r, <-claimed, http.StatusOK).Jobs), 1)
}
