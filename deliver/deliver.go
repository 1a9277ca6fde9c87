// Package deliver has ready handlers that hand an action's payload to another
// service: [Webhook] over HTTP, and [Subject] over NATS.
//
// Both send the payload byte for byte, at least once, with these headers:
//
//	Idempotency-Key   the business key, the same on every attempt
//	Unless-Kind       the kind
//	Unless-Key        the key
//	Unless-Tenant     the tenant, if the action has one
//	Unless-Action-Id  the action's id
//	Unless-Due-At     the fire time in the business key, in RFC 3339
//	Unless-Attempt    1 on the first attempt
//
// In their values, '%' and the bytes outside visible ASCII are percent-encoded.
// [net/url.PathUnescape] gives the text back.
package deliver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/unless/unless/internal/send"
	"github.com/unless/unless/scheduler"
)

type job = scheduler.Job[json.RawMessage]

func message(ctx context.Context, job *job) send.Message {
	return send.Message{ID: messageID(job), Header: headers(ctx, job), Body: job.Payload}
}

// headers describes a job, and the trace and the baggage of its attempt if there are any.
func headers(ctx context.Context, job *job) map[string]string {
	// Receivers check the header against the signed business key, which a window or a pause does not change.
	dueAt := cmp.Or(job.AskedAt, job.DueAt)
	all := propagation.MapCarrier{
		"Idempotency-Key":  send.Escape(job.BusinessKey()),
		"Unless-Kind":      send.Escape(job.Kind),
		"Unless-Key":       send.Escape(job.Key),
		"Unless-Action-Id": send.Escape(job.ID),
		"Unless-Due-At":    dueAt.UTC().Format(time.RFC3339Nano),
		"Unless-Attempt":   strconv.Itoa(job.Attempt),
	}
	if job.Tenant != "" {
		all["Unless-Tenant"] = send.Escape(job.Tenant)
	}
	if job.Items != 0 {
		all["Unless-Items"] = strconv.Itoa(job.Items)
	}
	if job.Step != 0 {
		all["Unless-Step"], all["Unless-Steps"] = strconv.Itoa(job.Step), strconv.Itoa(job.Steps)
	}
	propagation.TraceContext{}.Inject(ctx, all)
	propagation.Baggage{}.Inject(ctx, all)
	return all
}

// messageID names the job's effect without any of the user's text.
func messageID(job *job) string {
	sum := sha256.Sum256([]byte(job.BusinessKey()))
	return hex.EncodeToString(sum[:])
}
