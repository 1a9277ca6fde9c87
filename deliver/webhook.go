package deliver

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/scheduler"
)

const (
	// shortestSnooze keeps "Retry-After: 0" from becoming a busy loop that uses up no attempt.
	shortestSnooze = time.Second
	longestSnooze  = 6 * time.Hour

	maxAnswerBytes = 64 << 10
	maxDrainTime   = time.Second
	maxIdleConns   = 128
	idleConnTime   = 30 * time.Second
)

// RetryScope says which actions wait when a receiver answers with Retry-After.
type RetryScope string

const (
	// RetryScopeAction snoozes only the action that got the answer.
	RetryScopeAction RetryScope = "action"
	// RetryScopeTenant also holds back the kind's actions that have the same tenant. See [scheduler.TenantBusy].
	RetryScopeTenant RetryScope = "tenant"
	// RetryScopeKind also holds back all of the kind's actions. See [scheduler.KindBusy].
	RetryScopeKind RetryScope = "kind"
)

// WebhookConfig describes a webhook. Only URL is needed.
type WebhookConfig struct {
	// URL is an http or https address. A user and password in it are sent as basic authentication.
	URL string
	// Secret signs each request as in Standard Webhooks. It is base64, with or without
	// the prefix "whsec_". If it is empty, requests are not signed. To rotate it, give
	// up to 8 secrets with spaces or commas between them. Each adds a signature.
	Secret string
	// Timeout bounds one request. The default is 30 seconds.
	Timeout time.Duration
	// Transport is for private certificates and the like. The default trusts the
	// system's certificates and takes its proxy from the environment.
	Transport http.RoundTripper
	// RetryAfter says which actions wait after a 429 or 503 with Retry-After. The default is [RetryScopeAction].
	RetryAfter RetryScope
}

// Webhook returns a handler that POSTs each payload to a URL.
//
//	2xx                          completes the action
//	429 or 503 with Retry-After  snoozes it, for 1 second to 6 hours
//	410                          fails it for good
//	all else, redirects too      is an error, and is retried
//
// Its errors name only the URL's scheme and host. They never quote the answer,
// which may repeat the secret parts of the request.
func Webhook(config WebhookConfig) (scheduler.Handler[json.RawMessage], error) {
	target, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	if config.Timeout < 0 {
		return nil, input.Refuse("timeout", "must not be negative")
	}
	w := &webhook{target: target, timeout: cmp.Or(config.Timeout, defaultTimeout), transport: config.Transport}
	switch config.RetryAfter {
	case "", RetryScopeAction:
		w.snooze = scheduler.Snooze
	case RetryScopeTenant:
		w.snooze = scheduler.TenantBusy
	case RetryScopeKind:
		w.snooze = scheduler.KindBusy
	default:
		return nil, input.Refuse("retry_after", `must be "action", "tenant" or "kind"`)
	}
	if w.signers, err = newSigners(config.Secret); err != nil {
		return nil, err
	}
	if w.transport == nil {
		w.transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
			// A dial outlives the request that began it, so it needs bounds of its own.
			DialContext: (&net.Dialer{Timeout: w.timeout}).DialContext, TLSHandshakeTimeout: w.timeout,
			MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleConnTime, MaxResponseHeaderBytes: maxAnswerBytes,
		}
	}
	return w.handle, nil
}

func parseURL(address string) (*url.URL, error) {
	target, err := url.Parse(address)
	switch {
	case err != nil:
		// The parser's error quotes the address.
		return nil, input.Refuse("url", "cannot be parsed: check its port, and percent-encode special characters")
	case target.Scheme != "http" && target.Scheme != "https":
		return nil, input.Refuse("url", "must begin with http:// or https://")
	case target.Hostname() == "":
		return nil, input.Refuse("url", "has no host")
	case strings.Contains(target.RawQuery, " "):
		return nil, input.Refuse("url", "has a space in its query: write it as %%20")
	}
	return target, nil
}

type webhook struct {
	target    *url.URL
	timeout   time.Duration
	signers   signers
	transport http.RoundTripper
	snooze    func(time.Duration) error
}

func (w *webhook) handle(ctx context.Context, job *job) error {
	if err := w.post(ctx, job); err != nil {
		return fmt.Errorf("webhook %s://%s: %w", w.target.Scheme, w.target.Host, err)
	}
	return nil
}

func (w *webhook) post(ctx context.Context, job *job) error {
	ctx, cancel := withTimeout(ctx, w.timeout)
	defer cancel()
	request, err := w.request(ctx, job)
	if err != nil {
		return discreet(err)
	}
	// A transport, unlike a client, follows no redirect and puts no URL in its errors.
	answer, err := w.transport.RoundTrip(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), discreet(err))
	}
	if answer.Body == nil {
		return w.verdict(answer)
	}
	defer answer.Body.Close()
	// The body is read only so that the connection can be used again.
	defer time.AfterFunc(maxDrainTime, cancel).Stop()
	_, _ = io.CopyN(io.Discard, answer.Body, maxAnswerBytes)
	return w.verdict(answer)
}

func (w *webhook) request(ctx context.Context, job *job) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.target.String(), bytes.NewReader(job.Payload))
	if err != nil {
		return nil, err
	}
	for name, value := range headers(ctx, job) {
		request.Header.Set(name, value)
	}
	request.Header.Set("User-Agent", "unless")
	if len(job.Payload) > 0 {
		request.Header.Set("Content-Type", "application/json")
	}
	if user := w.target.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	if len(w.signers) == 0 {
		return request, nil
	}
	// The receiver holds the timestamp against its own clock, so this is never fake time.
	id, now := messageID(job), time.Now()
	signature, err := w.signers.sign(id, now, job.Payload)
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, err
}

func (w *webhook) verdict(answer *http.Response) error {
	status := answer.StatusCode
	if status/100 == 2 {
		return nil
	}
	err := errors.New(strings.TrimSpace(fmt.Sprintf("answered %d %s", status, http.StatusText(status))))
	switch {
	case status == http.StatusGone:
		return scheduler.Permanent(err)
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		if wait, ok := retryAfter(answer.Header); ok {
			return fmt.Errorf("%w: %w", err, w.snooze(min(max(wait, shortestSnooze), longestSnooze)))
		}
	case status/100 == 3:
		return fmt.Errorf("%w; redirects are not followed", err)
	}
	return err
}

func retryAfter(header http.Header) (time.Duration, bool) {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	// The date is by the receiver's clock, which need not agree with ours.
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		return until.Sub(sent), true
	}
	return time.Until(until), true
}

// discreet drops what an error quotes: a URL, or a malformed answer that may echo the request.
func discreet(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure
	}
	if failure, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure
	}
	text, _, _ := strings.Cut(err.Error(), `"`)
	return errors.New("the request failed: " + strings.TrimRight(text, ": "))
}
