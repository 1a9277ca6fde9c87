package deliver

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/send"
	"github.com/unless/unless/scheduler"
)

// SubjectConfig describes a NATS subject to publish to. Only Subject is needed.
type SubjectConfig struct {
	// Subject has no wildcards, and begins with neither "$" nor "unless.", which
	// belong to the broker and the scheduler.
	Subject string
	// RequireStream makes it an error that no stream stores the subject, even if there are subscribers.
	RequireStream bool
	// Timeout bounds one delivery. The default is 30 seconds.
	Timeout time.Duration
}

// Subject returns a handler that publishes each payload to a NATS subject.
//
// If a stream stores the subject, the action completes when the stream
// acknowledges the message. Nats-Msg-Id is a hash of the business key, so the
// stream keeps one copy within its duplicate window.
//
// If none does, the action completes when a subscriber answers the message, as with
// [nats.Msg.Respond]. No answer within the timeout is an error, and is retried. So is
// an answer with the header Nats-Service-Error, which NATS services set.
func Subject(js jetstream.JetStream, config SubjectConfig) (scheduler.Handler[json.RawMessage], error) {
	target, err := send.NewSubject(js, send.SubjectConfig(config))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, job *job) error { return target.Publish(ctx, message(ctx, job)) }, nil
}
