package deliver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/send"
)

const byteOrderMark = "\uFEFF"

// keepOutput makes a receiver's reply the job's output. It cannot fail, since the receiver has done its work.
func keepOutput(ctx context.Context, job *job, reply send.Reply) {
	err := reply.Err
	if err == nil {
		err = job.SetOutput(outputOf(reply.Body))
	}
	switch {
	case err == nil:
	case errors.Is(err, send.ErrLongReply), errors.Is(err, input.ErrOutputSize):
		attempt.LoseOutput(ctx, rules.OutputTooLarge, err)
	default:
		attempt.LoseOutput(ctx, rules.OutputUnreadable, err)
	}
}

func outputOf(body []byte) any {
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	switch {
	case len(bytes.TrimSpace(body)) == 0:
		return nil
	case json.Valid(body):
		return json.RawMessage(body)
	default:
		return string(body)
	}
}
