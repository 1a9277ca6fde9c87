package deliver_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/action"
	"github.com/unless/unless/deliver"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

const secret = "whsec_YSBzZWNyZXQgb25seSBmb3IgdGVzdHM="

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

type received struct {
	*http.Request
	body string
}

func receiver(t *testing.T) (address string, requests chan received) {
	requests = make(chan received, 8)
	return serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- received{r, string(body)}
	}).URL, requests
}

func post(t *testing.T, config deliver.WebhookConfig) error {
	t.Helper()
	return testkit.Must(deliver.Webhook(config))(t)(t.Context(), newJob("res-42"))
}

func TestWebhookSendsThePayloadAndDescribesTheAction(t *testing.T) {
	address, requests := receiver(t)
	const key = "a b+100%\r\nX-Extra: é\x00\x7f"
	const escaped = "a%20b+100%25%0D%0AX-Extra:%20%C3%A9%00%7F"
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))
	handler := testkit.Must(deliver.Webhook(deliver.WebhookConfig{URL: strings.Replace(address, "//", "//me:p%40ss@", 1) + "/hook?a=1"}))(t)
	testkit.Check(t, handler(ctx, newJob(key)))

	got := testkit.Receive(t, requests)
	if user, password, _ := got.BasicAuth(); got.Method != http.MethodPost || got.RequestURI != "/hook?a=1" || got.body != payload || user != "me" || password != "p@ss" {
		t.Errorf("got %s %s as %s:%s with %q", got.Method, got.RequestURI, user, password, got.body)
	}
	for name, want := range map[string]string{
		"Idempotency-Key": "expire:" + escaped + ":2026-12-25T10:15:00Z", "Unless-Kind": "expire", "Unless-Key": escaped,
		"Unless-Action-Id": "id%201", "Unless-Due-At": "2026-12-25T10:15:00Z", "Unless-Attempt": "3",
		"Content-Type": "application/json", "X-Extra": "", "Webhook-Signature": "",
		"Traceparent": "00-01000000000000000000000000000000-0200000000000000-00",
	} {
		if value := got.Header.Get(name); value != want {
			t.Errorf("%s is %q, want %q", name, value, want)
		}
	}
	if back := testkit.Must(url.PathUnescape(got.Header.Get("Unless-Key")))(t); back != key {
		t.Errorf("the key decodes to %q", back)
	}
}

func TestWebhookIsSignedAsInStandardWebhooks(t *testing.T) {
	address, requests := receiver(t)
	testkit.Check(t, post(t, deliver.WebhookConfig{URL: address, Secret: secret}))
	got := testkit.Receive(t, requests)
	verifier := testkit.Must(standardwebhooks.NewWebhook(secret))(t)
	testkit.Check(t, verifier.Verify([]byte(got.body), got.Header))
	if verifier.Verify([]byte(got.body+" "), got.Header) == nil {
		t.Error("the signature fits another body")
	}
	if id, want := got.Header.Get("Webhook-Id"), fmt.Sprintf("%x", sha256.Sum256([]byte("expire:res-42:2026-12-25T10:15:00Z"))); id != want {
		t.Errorf("the id is %q, want %q", id, want)
	}
}

func TestTheAnswerDecidesWhatBecomesOfTheAction(t *testing.T) {
	t.Parallel()
	const backoff = 24 * time.Hour
	sent := time.Date(2001, time.March, 4, 5, 6, 7, 0, time.UTC)
	cases := []struct {
		status     int
		retryAfter string
		state      action.State
		snooze     time.Duration
	}{
		{status: 200, state: action.StateCompleted},
		{status: 204, state: action.StateCompleted},
		{status: 299, retryAfter: "5", state: action.StateCompleted},
		{status: 410, state: action.StateFailed},
		{status: 429, retryAfter: "120", snooze: 2 * time.Minute},
		{status: 503, retryAfter: sent.Add(time.Hour).Format(http.TimeFormat), snooze: time.Hour},
		{status: 503, retryAfter: sent.Add(-time.Hour).Format(http.TimeFormat), snooze: time.Second},
		{status: 429, retryAfter: "0", snooze: time.Second},
		{status: 429, retryAfter: "21601", snooze: 6 * time.Hour},
		{status: 429, retryAfter: strings.Repeat("9", 30), snooze: 6 * time.Hour},
		{status: 429},
		{status: 429, retryAfter: "-1"},
		{status: 503, retryAfter: "soon"},
		{status: 500, retryAfter: "5"},
		{status: 404},
		{status: 302},
		{status: 307},
	}
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var i int
		if err := json.NewDecoder(r.Body).Decode(&i); err != nil || r.URL.Path != "/" {
			t.Errorf("a redirect was followed: %s %s", r.Method, r.URL)
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.Header().Set("Date", sent.Format(http.TimeFormat))
		w.Header().Set("Retry-After", cases[i].retryAfter)
		w.WriteHeader(cases[i].status)
	})
	env := schedulertest.New(t, schedulertest.Config{})
	kind := testkit.Must(scheduler.Define[json.RawMessage](env.Scheduler(), "hook"))(t)
	testkit.Check(t, kind.Handle(testkit.Must(deliver.Webhook(deliver.WebhookConfig{URL: server.URL}))(t), scheduler.Backoff(backoff, backoff)))
	for i := range cases {
		testkit.Must(kind.Schedule(t.Context(), fmt.Sprint(i), json.RawMessage(fmt.Sprint(i)), scheduler.After(0)))(t)
	}
	env.Advance(0)
	for i, c := range cases {
		got := testkit.Must(kind.Timeline(t.Context(), fmt.Sprint(i)))(t).Actions[0]
		wait := got.NextAt.Sub(env.Now())
		right := got.State == c.state
		if c.snooze > 0 {
			right = got.State == action.StateRetrying && wait == c.snooze && got.LastError == "" &&
				strings.HasSuffix(got.SnoozeCause, fmt.Sprint("answered ", c.status, " ", http.StatusText(c.status)))
		} else if c.state == "" {
			right = got.State == action.StateRetrying && wait > backoff/2 && strings.Contains(got.LastError, fmt.Sprint("answered ", c.status))
		}
		if !right {
			t.Errorf("%+v: %s, next in %s, with error %q", c, got.State, wait, got.LastError)
		}
	}
}

func TestWebhookGivesUpOnASilentReceiver(t *testing.T) {
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	err := post(t, deliver.WebhookConfig{URL: server.URL, Timeout: 50 * time.Millisecond})
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "no answer within 50ms") {
		t.Fatalf("got %v", err)
	}
}

func TestWebhookReadsLittleOfAHugeAnswer(t *testing.T) {
	const chunks = 1024
	var written atomic.Int64
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<20); written.Load() < chunks; written.Add(1) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	testkit.Check(t, post(t, deliver.WebhookConfig{URL: server.URL}))
	if server.Close(); written.Load() > 64 {
		t.Fatalf("%d MiB of the answer were taken", written.Load())
	}
}

func TestWebhookDoesNotWaitForTheBodyOfASuccess(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(testkit.Patience):
			t.Error("the handler still waits")
		}
	})
	testkit.Check(t, post(t, deliver.WebhookConfig{URL: server.URL, Timeout: time.Hour}))
}

func TestWebhookTrustsOnlyTheCertificatesOfItsTransport(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	if err := post(t, deliver.WebhookConfig{URL: server.URL}); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with the default transport: %v", err)
	}
	testkit.Check(t, post(t, deliver.WebhookConfig{URL: server.URL, Transport: server.Client().Transport}))
}

// bodiless is a stub such as users write for their tests, and [http.Client] accepts.
type bodiless struct{}

func (bodiless) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusNoContent}, nil
}

func TestWebhookTakesAnAnswerWithNoBodyFromItsTransport(t *testing.T) {
	testkit.Check(t, post(t, deliver.WebhookConfig{URL: "http://127.0.0.1", Transport: bodiless{}}))
}

func TestWebhookErrorsHoldNoSecret(t *testing.T) {
	raw := func(format string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, strings.ReplaceAll(format, "URI", r.RequestURI))
				_ = conn.Close()
			}
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"an echo in the body":     func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.RequestURI, http.StatusBadRequest) },
		"an echo in the status":   raw("HTTP/1.1 500 URI\r\n\r\n"),
		"an echo that is no HTTP": raw("POST URI HTTP/1.1\r\n\r\n"),
		"a broken header":         raw("HTTP/1.1 200 OK\r\nURI\r\n\r\n"),
		"a broken redirect":       raw("HTTP/1.1 302 Found\r\nLocation: :URI\r\n\r\n"),
		"a closed connection":     raw(""),
	} {
		server := serve(t, handler)
		err := post(t, deliver.WebhookConfig{URL: strings.Replace(server.URL, "//", "//hush:hush@", 1) + "/hush?token=hush", Secret: secret})
		if text := fmt.Sprint(err); !strings.Contains(text, server.URL) || strings.Contains(text, "hush") || strings.Contains(text, secret[6:]) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWebhookRefusesABadConfigWithoutQuotingIt(t *testing.T) {
	for _, c := range []struct {
		field  string
		config deliver.WebhookConfig
	}{
		{"url", deliver.WebhookConfig{}},
		{"url", deliver.WebhookConfig{URL: "hush:hush@localhost/"}},
		{"url", deliver.WebhookConfig{URL: "ftp://localhost/?hush"}},
		{"url", deliver.WebhookConfig{URL: "http://me:hush/x@localhost/"}},
		{"url", deliver.WebhookConfig{URL: "http:///?hush"}},
		{"url", deliver.WebhookConfig{URL: "http://localhost/?hush hush"}},
		{"secret", deliver.WebhookConfig{URL: "http://localhost/", Secret: "hush!"}},
		{"secret", deliver.WebhookConfig{URL: "http://localhost/", Secret: "whsec_"}},
		{"retry_after", deliver.WebhookConfig{URL: "http://localhost/", RetryAfter: "hush"}},
		{"timeout", deliver.WebhookConfig{URL: "http://localhost/", Timeout: -1}},
	} {
		_, err := deliver.Webhook(c.config)
		if checkRefused(t, err, c.field); strings.Contains(fmt.Sprint(err), "hush") {
			t.Errorf("the error quotes the config: %v", err)
		}
	}
}
