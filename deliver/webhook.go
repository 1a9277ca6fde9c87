package deliver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/send"
	"github.com/unless/unless/scheduler"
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
	// Output keeps the body of a 2xx answer as the action's output. Text that is not JSON becomes a JSON string.
	// A body that is over 16 KiB or cannot be read still completes the action. The log and the event's reason say so.
	Output bool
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
	target, err := send.NewWebhook(send.WebhookConfig{
		URL: config.URL, Secret: config.Secret, Timeout: config.Timeout, Transport: config.Transport,
	})
	if err != nil {
		return nil, err
	}
	w := &webhook{target: target, keepsOutput: config.Output}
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
	return w.handle, nil
}

type webhook struct {
	target      *send.Webhook
	snooze      func(time.Duration) error
	keepsOutput bool
}

func (w *webhook) handle(ctx context.Context, job *job) error {
	msg := message(ctx, job)
	if len(msg.Body) > 0 {
		msg.Header["Content-Type"] = "application/json"
	}
	err := w.post(ctx, job, msg)
	refusal, refused := errors.AsType[*send.Refusal](err)
	switch {
	case refused && refusal.Status == http.StatusGone:
		return scheduler.Permanent(err)
	case refused && refusal.RetryAfter > 0:
		return fmt.Errorf("%w: %w", err, w.snooze(refusal.RetryAfter))
	}
	return err
}

func (w *webhook) post(ctx context.Context, job *job, msg send.Message) error {
	if !w.keepsOutput {
		return w.target.Post(ctx, msg)
	}
	reply, err := w.target.Ask(ctx, msg)
	if err == nil {
		keepOutput(ctx, job, reply)
	}
	return err
}
