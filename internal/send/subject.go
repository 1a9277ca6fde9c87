package send

import (
	"cmp"
	"context"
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
)

// maxSubjectBytes stays well within the broker's control line; a longer line closes the connection for good.
const maxSubjectBytes = 1024

var errNoStream = errors.New("no stream stores this subject")

// SubjectConfig has the fields of deliver.SubjectConfig, which explains them.
type SubjectConfig struct {
	Subject       string
	RequireStream bool
	Timeout       time.Duration
}

// Subject publishes to one NATS subject. It is safe for concurrent use.
type Subject struct {
	js     jetstream.JetStream
	config SubjectConfig
}

// NewSubject checks the settings, and sends nothing.
func NewSubject(js jetstream.JetStream, config SubjectConfig) (*Subject, error) {
	switch {
	case js == nil:
		return nil, input.Refuse("JetStream", "is nil")
	case config.Timeout < 0:
		return nil, input.Refuse("timeout", "must not be negative")
	}
	if err := CheckSubject(config.Subject); err != nil {
		return nil, err
	}
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	return &Subject{js, config}, nil
}

// CheckSubject refuses a subject that a user may not publish to.
func CheckSubject(subject string) error {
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

// Publish returns nil once the subject's stream has stored the message, or, if it has none, a subscriber has answered.
func (s *Subject) Publish(ctx context.Context, message Message) error {
	ctx, cancel := withTimeout(ctx, s.config.Timeout)
	defer cancel()
	msg := &nats.Msg{Subject: s.config.Subject, Data: message.Body, Header: nats.Header{jetstream.MsgIDHeader: {message.ID}}}
	for name, value := range message.Header {
		// The broker can miss one of its own headers if another's value holds that header's name.
		msg.Header.Set(name, strings.ReplaceAll(value, "Nats-", "Nats%2D"))
	}
	if err := s.publish(ctx, msg); err != nil {
		return fmt.Errorf("subject %s: %w", s.config.Subject, err)
	}
	return nil
}

func (s *Subject) publish(ctx context.Context, msg *nats.Msg) error {
	// Asked each time: a stream may be made later, and one that is without a leader still counts.
	stream, err := s.js.StreamNameBySubject(ctx, s.config.Subject)
	switch {
	case err != nil && !errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("look for its stream: %w", cmp.Or(context.Cause(ctx), err))
	case stream == "" && s.config.RequireStream:
		return errNoStream
	}
	return request(ctx, s.js.Conn(), msg, stream)
}
