//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	tracepb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/test/testkit"
)

func TestScheduleCancelAndReceiveTheWebhook(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	s := serve(t, nil, "--webhook", "expire="+hook)

	s.post("schedule", `{"kind":"expire","key":"paid","after":"1h"}`, action.Scheduled)
	s.post("cancel", `{"kind":"expire","key":"paid"}`, action.Cancelled)
	s.post("schedule", `{"kind":"elsewhere","key":"no target","after":"0s"}`, action.Scheduled)
	s.post("schedule", `{"kind":"expire","key":"res 42","at":"2020-01-02T03:04:05Z","payload":{"seats": 2.0}}`, action.Scheduled)

	first := testkit.Receive(t, deliveries)
	const businessKey = "expire:res%2042:2020-01-02T03:04:05Z"
	if first.body != `{"seats": 2.0}` || first.header.Get("Idempotency-Key") != businessKey {
		t.Fatalf("got %+v", first)
	}
	refusedAt := time.Now()
	first.answer <- func(w http.ResponseWriter) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	second := testkit.Receive(t, deliveries)
	if waited := time.Since(refusedAt); waited < time.Second || second.header.Get("Idempotency-Key") != businessKey {
		t.Fatalf("after %s, got %+v", waited, second)
	}
	second.reply(http.StatusNoContent)
	s.awaitState("expire", "res 42", action.StateCompleted)
	s.run("show", "expire", "res 42").expect(0, "TaskDeferred", "reason: snooze", "TaskCompleted")
	s.post("cancel", `{"kind":"expire","key":"res 42"}`, action.TooLate)

	_, metrics := s.request(http.MethodGet, "/metrics", "")
	contains(t, metrics, "unless_commands_total{", `unless_outcome="too_late"`, "unless_lateness_seconds_bucket", "go_goroutines",
		"unless_storage_used_bytes{", "unless_storage_oldest_record_age_seconds{")
	s.signal(syscall.SIGTERM).expect(0)
	lacks(t, s.output(), "level=ERROR")
	if len(deliveries) > 0 {
		t.Errorf("another delivery came: %+v", <-deliveries)
	}
}

func TestAKilledServerLosesNothing(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	data := t.TempDir()
	s := serve(t, nil, "--data", data, "--webhook", "expire="+hook, "--lease", "2s")
	launchServer(t, nil, "--data", data).expect(1, "in use", "--data")

	s.post("schedule", `{"kind":"expire","key":"running","after":"0s"}`, action.Scheduled)
	cutOff := testkit.Receive(t, deliveries)
	// This kind has no target until the restart.
	s.post("schedule", `{"kind":"remind","key":"cancelled","after":"0s"}`, action.Scheduled)
	s.post("cancel", `{"kind":"remind","key":"cancelled","force":true}`, action.Cancelled)
	s.post("schedule", `{"kind":"remind","key":"waiting","after":"1s"}`, action.Scheduled)
	s.signal(syscall.SIGKILL).expect(-1)

	hook, deliveries = receiver(t)
	s = serve(t, nil, "--data", data, "--webhook", "expire="+hook, "--webhook", "remind="+hook)
	delivered := map[string]string{}
	for len(delivered) < 2 {
		d := testkit.Receive(t, deliveries)
		delivered[d.header.Get("Unless-Key")] = d.header.Get("Idempotency-Key")
		d.reply(http.StatusOK)
	}
	if delivered["running"] != cutOff.header.Get("Idempotency-Key") || delivered["waiting"] == "" {
		t.Fatalf("got %v", delivered)
	}
	s.awaitState("expire", "running", action.StateCompleted)
	s.awaitIndex()
	s.run("list", "--state", "cancelled").expect(0, "remind  cancelled  cancelled")
}

func TestSIGTERMLetsADeliveryFinishAndTheRetentionIsStored(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	data := t.TempDir()
	s := serve(t, nil, "--data", data, "--webhook", "expire="+hook, "--retention", "30d", "--shutdown-timeout", "1m")
	s.post("schedule", `{"kind":"expire","key":"k","after":"0s"}`, action.Scheduled)
	running := testkit.Receive(t, deliveries)
	s.run("watch").await("Watching")
	s.signal(syscall.SIGTERM).await("stopping")
	// As timeout(1) does, and any wrapper that passes on a signal sent to its whole group.
	s.signal(syscall.SIGTERM)
	running.reply(http.StatusOK)
	s.expect(0)
	lacks(t, s.output(), "cut off")

	// The retention shows in how old a stamp may be.
	old := func(key string) string {
		return fmt.Sprintf(`{"kind":"other","key":%q,"after":"90d","issued_at":%q}`, key, phrase.Instant(time.Now().AddDate(0, 0, -20)))
	}
	s = serve(t, nil, "--data", data)
	if got := s.timeline("expire", "k").Actions[0]; got.State != action.StateCompleted || got.Attempt != 1 {
		t.Errorf("got %+v", got)
	}
	s.post("schedule", old("a"), action.Scheduled)
	s.signal(syscall.SIGINT).expect(0)
	serve(t, nil, "--data", data, "--retention", "1w").post("schedule", old("b"), action.Stale)
}

func TestTheConfigurationFileSignsLimitsAndRetries(t *testing.T) {
	t.Parallel()
	const secret = "whsec_aHVudGVyMmh1bnRlcjJodW50ZXIy"
	hook, deliveries := receiver(t)
	file := writeFile(t, "unless.toml", fmt.Sprintf(`[kinds.expire]
webhook = "%s/hunter2?token=hunter2"
secret_env = "SECRET"
rate = "100/s"
concurrency = 1
max_attempts = 2
max_backoff = "10ms"
`, hook))
	s := serve(t, []string{"SECRET=" + secret}, "--config", file, "--log-level", "debug", "--log-format", "json")
	s.post("schedule", `{"kind":"expire","key":"k","after":"0s","payload":1}`, action.Scheduled)
	for range 2 {
		d := testkit.Receive(t, deliveries)
		testkit.Check(t, testkit.Must(standardwebhooks.NewWebhook(secret))(t).Verify([]byte(d.body), d.header))
		d.reply(http.StatusBadGateway)
	}
	s.awaitState("expire", "k", action.StateFailed)
	shown := s.run("show", "expire", "k").expect(0, "answered 502")
	lacks(t, shown.output()+s.signal(syscall.SIGTERM).expect(0, `"msg":"started"`).output(), "hunter2", secret[6:])
}

func TestServeRefusesToStart(t *testing.T) {
	t.Parallel()
	taken := strings.TrimPrefix(answering(t, http.StatusOK), "http://")
	away := refusingAddress(t)
	mistaken := writeFile(t, "unless.toml", "[kinds.a]\nwebhook = 'hunter2'\nrate = 5\n")
	for _, c := range []struct {
		args, env []string
		code      int
		want      string
	}{
		{[]string{"--listen", "0.0.0.0:0"}, nil, 1, "UNLESS_TOKEN"},
		{[]string{"--listen", ":0"}, []string{"UNLESS_TOKEN= "}, 1, "UNLESS_TOKEN"},
		{[]string{"--listen", taken}, nil, 1, "Choose another port"},
		{[]string{"--listen", "7420"}, nil, 2, "host:port"},
		{[]string{"--broker-listen", "0.0.0.0:0"}, nil, 2, "must be on loopback"},
		{[]string{"--config", mistaken}, nil, 1, "unless.toml: line 3: kinds.a: rate must be"},
		{[]string{"--config", "missing.toml"}, nil, 1, "no such file"},
		{[]string{"--webhook", "http://127.0.0.1/?token=hunter2"}, nil, 2, "KIND=URL"},
		{[]string{"--webhook", "a=http://hunter2:hunter2/"}, nil, 2, "--webhook a: the webhook's url"},
		{[]string{"--sync", "never"}, nil, 2, "always, interval"},
		{[]string{"--retention", "0s"}, nil, 1, "retention must be between"},
		{[]string{"--shutdown-timeout", "0s"}, nil, 2, "--shutdown-timeout must be above zero"},
		{[]string{"--lease", "0s"}, nil, 2, "--lease must be above zero"},
		{[]string{"--nats-ca", "ca.pem"}, nil, 2, "needs --nats"},
		{[]string{"--nats", away, "--sync", "always"}, nil, 2, "cannot go with --nats"},
		{[]string{"--nats", "nats://user:hunter2@" + away}, nil, 1, "connect to NATS at " + away},
		{[]string{"--nats", "nats://user:hunter2%@" + away}, nil, 2, "percent-encode"},
	} {
		lacks(t, launchServer(t, c.env, c.args...).expect(c.code, c.want).output(), "hunter2", "listening")
	}
}

func TestTheTokenGuardsAllButHealth(t *testing.T) {
	t.Parallel()
	s := serve(t, []string{"UNLESS_TOKEN=hunter2\n"}, "--sync", "interval", "--log-level", "debug")
	for path, want := range map[string]int{"/healthz": 200, "/": 401, "/metrics": 401, "/v1/stats": 401} {
		if status, _ := s.request(http.MethodGet, path, ""); status != want {
			t.Errorf("%s answered %d", path, status)
		}
	}
	s.run("schedule", "a", "k", "--after", "1h").expect(0, "scheduled")
	wrong := launch(t, []string{"UNLESS_TOKEN=hunter3"}, "", "stats", "--server", s.url).expect(1, "Set UNLESS_TOKEN")
	lacks(t, wrong.output()+s.signal(syscall.SIGTERM).expect(0).output(), "hunter")
}

func TestASlowClientIsDroppedWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	slow := testkit.Must(net.Dial("tcp", strings.TrimPrefix(s.url, "http://")))(t)
	defer slow.Close()
	testkit.Must(io.WriteString(slow, "GET /healthz HTTP/1.1\r\nHost: 127."))(t)
	watching := s.run("watch", "--limit", "1")
	watching.await("Watching")
	testkit.Check(t, slow.SetReadDeadline(time.Now().Add(testkit.Patience)))
	lacks(t, string(testkit.Must(io.ReadAll(slow))(t)), "200 OK")
	s.post("schedule", `{"kind":"a","key":"k","after":"1h"}`, action.Scheduled)
	lacks(t, watching.expect(0, "TaskScheduled").output(), "Reconnecting")
}

type traceCollector struct {
	tracepb.UnimplementedTraceServiceServer
	received lockedBuffer
}

func (c *traceCollector) Export(_ context.Context, request *tracepb.ExportTraceServiceRequest) (*tracepb.ExportTraceServiceResponse, error) {
	fmt.Fprintln(&c.received, request)
	return &tracepb.ExportTraceServiceResponse{}, nil
}

func TestOTLPOverGRPC(t *testing.T) {
	t.Parallel()
	var collector traceCollector
	listener, server := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t), grpc.NewServer()
	tracepb.RegisterTraceServiceServer(server, &collector)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	s := serve(t, []string{
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_BSP_SCHEDULE_DELAY=10",
	}, "--sync", "interval")
	s.post("schedule", `{"kind":"a","key":"traced-key","after":"1h"}`, action.Scheduled)
	testkit.Eventually(t, "the span has come", func() bool { return strings.Contains(collector.received.String(), "traced-key") })
}

func TestOTLPFollowsTheStandardVariables(t *testing.T) {
	t.Parallel()
	var received lockedBuffer
	collector := handle(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(&received, "%s %s %s\n", r.URL.Path, r.Header.Get("Api-Key"), body)
	})
	s := serve(t, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_SERVICE_NAME=clinic",
		"OTEL_EXPORTER_OTLP_HEADERS=api-key=good,malformed hunter2,bad=hunter2%zz",
	}, "--sync", "interval")
	s.post("schedule", `{"kind":"a","key":"traced-key","after":"1h"}`, action.Scheduled)
	lacks(t, s.signal(syscall.SIGTERM).expect(0).output(), "hunter2")
	contains(t, received.String(), "/v1/traces good", "/v1/metrics", "clinic", "traced-key", "unless.commands")
}
