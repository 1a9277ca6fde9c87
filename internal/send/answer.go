package send

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var errNoListener = errors.New("no stream or subscriber listens")

// request publishes a message, and waits for the answer of the named stream, or of anyone if the name is empty.
// The client's own requests take the first answer, which may be that of a subscriber beside the stream.
func request(ctx context.Context, conn *nats.Conn, msg *nats.Msg, stream string) error {
	earlier := conn.LastError()
	verdicts := make(chan error, 1)
	msg.Reply = conn.NewInbox()
	answers, err := conn.Subscribe(msg.Reply, func(answer *nats.Msg) {
		counts, verdict := judge(answer, stream)
		if !counts {
			return
		}
		select {
		case verdicts <- verdict:
		default:
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := conn.PublishMsg(msg); err != nil {
		return err
	}
	// The broker refuses a message that is not permitted before it answers a flush, and sends no answer to it.
	if err := conn.FlushWithContext(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if err := conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, earlier) {
		return err
	}
	select {
	case verdict := <-verdicts:
		return verdict
	case <-ctx.Done():
	}
	if stream == "" {
		return fmt.Errorf("no stream stores it, so a subscriber must answer: %w", context.Cause(ctx))
	}
	return fmt.Errorf("stream %s: %w", stream, context.Cause(ctx))
}

// judge reports whether an answer decides the delivery, and the error if it is a refusal.
func judge(answer *nats.Msg, stream string) (counts bool, verdict error) {
	if len(answer.Data) == 0 && answer.Header.Get("Status") == "503" {
		if stream != "" {
			return true, fmt.Errorf("stream %s: %w", stream, jetstream.ErrNoStreamResponse)
		}
		return true, errNoListener
	}
	var ack struct {
		Stream string              `json:"stream"`
		Error  *jetstream.APIError `json:"error"`
	}
	isAck := json.Unmarshal(answer.Data, &ack) == nil
	switch {
	case isAck && ack.Error != nil && ack.Error.ErrorCode != 0:
		return true, ack.Error
	case stream != "":
		return isAck && ack.Stream == stream, nil
	case answer.Header.Values("Nats-Service-Error") != nil:
		// Its text is left out, as a webhook's is, since it could repeat the payload.
		return true, fmt.Errorf("the subscriber answered with the error code %.20q", answer.Header.Get("Nats-Service-Error-Code"))
	}
	return true, nil
}
