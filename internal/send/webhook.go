package send

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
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
)

const (
	// shortestWait keeps "Retry-After: 0" from becoming a busy loop.
	shortestWait = time.Second
	longestWait  = 6 * time.Hour

	maxAnswerBytes = 64 << 10
	maxDrainTime   = time.Second
	maxIdleConns   = 128
	idleConnTime   = 30 * time.Second
)

// WebhookConfig has fields of deliver.WebhookConfig, which explains them.
type WebhookConfig struct {
	URL, Secret string
	Timeout     time.Duration
	Transport   http.RoundTripper
}

// Webhook posts to one URL. It is safe for concurrent use.
type Webhook struct {
	target    *url.URL
	timeout   time.Duration
	signers   signers
	transport http.RoundTripper
}

// Refusal is an answer that is not 2xx.
type Refusal struct {
	Status int
	// RetryAfter is the wait that a 429 or 503 asks for, between 1 second and 6 hours. It is 0 if none is asked for.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("answered %d %s", r.Status, http.StatusText(r.Status)))
	if r.Status/100 == 3 {
		return text + "; redirects are not followed"
	}
	return text
}

// NewWebhook checks the settings, and sends nothing.
func NewWebhook(config WebhookConfig) (*Webhook, error) {
	target, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	if config.Timeout < 0 {
		return nil, input.Refuse("timeout", "must not be negative")
	}
	w := &Webhook{target: target, timeout: cmp.Or(config.Timeout, defaultTimeout), transport: config.Transport}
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
	return w, nil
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

// Post returns nil if the receiver answers with 2xx. For any other answer its error wraps a [Refusal].
// It names only the URL's scheme and host, and never quotes the answer, which may repeat the request's secrets.
func (w *Webhook) Post(ctx context.Context, msg Message) error {
	return w.named(w.post(ctx, msg, nil))
}

// Reply is the body of a 2xx answer, or else why that could not be read.
type Reply struct {
	Body []byte
	Err  error
}

// ErrLongReply is the error of a [Reply] that was not read to its end.
var ErrLongReply = fmt.Errorf("the answer is over %d KiB", maxAnswerBytes>>10)

// Ask is [Webhook.Post] that also reads a 2xx answer, within the same timeout.
// The message was delivered even if the reply has an error.
func (w *Webhook) Ask(ctx context.Context, msg Message) (Reply, error) {
	var reply Reply
	err := w.post(ctx, msg, &reply)
	return reply, w.named(err)
}

func (w *Webhook) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("webhook %s://%s: %w", w.target.Scheme, w.target.Host, err)
}

func readReply(ctx context.Context, body io.Reader) Reply {
	data, err := io.ReadAll(io.LimitReader(body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return Reply{Err: cmp.Or(context.Cause(ctx), discreet(err))}
	case len(data) > maxAnswerBytes:
		return Reply{Err: ErrLongReply}
	}
	return Reply{Body: data}
}

// post fills in the reply, unless that is nil.
func (w *Webhook) post(ctx context.Context, msg Message, reply *Reply) error {
	ctx, cancel := withTimeout(ctx, w.timeout)
	defer cancel()
	request, err := w.request(ctx, msg)
	if err != nil {
		return discreet(err)
	}
	// A transport, unlike a client, follows no redirect and puts no URL in its errors.
	answer, err := w.transport.RoundTrip(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), discreet(err))
	}
	if answer.Body == nil {
		return verdict(answer)
	}
	defer answer.Body.Close()
	if reply != nil && verdict(answer) == nil {
		*reply = readReply(ctx, answer.Body)
		return nil
	}
	// The body is read only so that the connection can be used again.
	defer time.AfterFunc(maxDrainTime, cancel).Stop()
	_, _ = io.CopyN(io.Discard, answer.Body, maxAnswerBytes)
	return verdict(answer)
}

func (w *Webhook) request(ctx context.Context, msg Message) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.target.String(), bytes.NewReader(msg.Body))
	if err != nil {
		return nil, err
	}
	for name, value := range msg.Header {
		request.Header.Set(name, value)
	}
	request.Header.Set("User-Agent", "unless")
	if user := w.target.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	if len(w.signers) == 0 {
		return request, nil
	}
	// The receiver holds the timestamp against its own clock, so this is never fake time.
	now := time.Now()
	signature, err := w.signers.sign(msg.ID, now, msg.Body)
	request.Header.Set(standardwebhooks.HeaderWebhookID, msg.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, err
}

func verdict(answer *http.Response) error {
	status := answer.StatusCode
	if status/100 == 2 {
		return nil
	}
	refusal := &Refusal{Status: status}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		if wait, ok := retryAfter(answer.Header); ok {
			refusal.RetryAfter = min(max(wait, shortestWait), longestWait)
		}
	}
	return refusal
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
