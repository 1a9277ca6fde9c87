package deliver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/scheduler"
)

// maxSubjectBytes stays well within the broker's control line; a longer line closes the connection for good.
const maxSubjectBytes = 1024

var errNoStream = errors.New("no stream stores this subject")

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
	switch {
	case js == nil:
		return nil, input.Refuse("JetStream", "is nil")
	case config.Timeout < 0:
		return nil, input.Refuse("timeout", "must not be negative")
	}
	if err := validateSubject(config.Subject); err != nil {
		return nil, err
	}
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	return (&publisher{js, config}).handle, nil
}

func validateSubject(subject string) error {
	tokens := strings.Split(subject, ".")
	switch {
	case subject == "" || len(subject) > maxSubjectBytes:
		return input.Refuse("subject", "must be 1 to %d bytes long, not %d", maxSubjectBytes, len(subject))
	case !utf8.ValidString(subject) || strings.ContainsFunc(subject, func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) }):
		return input.Refuse("subject", "must be UTF-8 with no space or control character")
	case slices.Contains(tokens, ""):
		return input.Refuse("subject", "must not begin or end with a dot, or have two in a row")
	case slices.Contains(tokens, "*") || slices.Contains(tokens, ">"):
		return input.Refuse("subject", "must not have a wildcard")
	case strings.HasPrefix(subject, "$") || strings.HasPrefix(subject, "unless."):
		return input.Refuse("subject", `must not begin with "$" or "unless.", which belong to the broker and the scheduler`)
	}
	return nil
}

type publisher struct {
	js jetstream.JetStream
	SubjectConfig
}

func (p *publisher) handle(ctx context.Context, job *job) error {
	ctx, cancel := withTimeout(ctx, p.Timeout)
	defer cancel()
	msg := &nats.Msg{Subject: p.Subject, Data: job.Payload, Header: nats.Header{jetstream.MsgIDHeader: {messageID(job)}}}
	for name, value := range headers(ctx, job) {
		// The broker can miss one of its own headers if another's value holds that header's name.
		msg.Header.Set(name, strings.ReplaceAll(value, "Nats-", "Nats%2D"))
	}
	if err := p.publish(ctx, msg); err != nil {
		return fmt.Errorf("subject %s: %w", p.Subject, err)
	}
	return nil
}

func (p *publisher) publish(ctx context.Context, msg *nats.Msg) error {
	// Asked each time: a stream may be made later, and one that is without a leader still counts.
	stream, err := p.js.StreamNameBySubject(ctx, p.Subject)
	switch {
	case err != nil && !errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("look for its stream: %w", cmp.Or(context.Cause(ctx), err))
	case stream == "" && p.RequireStream:
		return errNoStream
	}
	return request(ctx, p.js.Conn(), msg, stream)
}
