package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// EncodePayload returns what to store for a payload. One that is empty or already encoded stays as it is.
func (e *Engine) EncodePayload(ctx context.Context, kind, key string, plain []byte) ([]byte, error) {
	if !coding.IsEncoded(plain) && e.Log.Coder.Forbids(plain) {
		// An operator may just have allowed it.
		asking, cancel := context.WithTimeout(ctx, retry.Patience)
		defer cancel()
		_ = e.monitor.refresh(asking, 0)
	}
	return e.Log.Coder.EncodePayload(ctx, kind, key, plain)
}

// payloadForLog is [Engine.EncodePayload] for a payload that goes to the log. The namespace is told before it gets an encrypted one.
func (e *Engine) payloadForLog(ctx context.Context, c *command.Command) ([]byte, error) {
	e.awaitSettings(ctx)
	stored, err := e.EncodePayload(ctx, c.Kind, c.Key, c.Payload)
	if err == nil && coding.IsEncoded(stored) {
		err = e.rememberEncryption(ctx, true)
	}
	return stored, err
}

// EncodeReason gives a command, which has been checked, the reason that is to be stored.
func (e *Engine) EncodeReason(ctx context.Context, c *command.Command) {
	if c.Reason != "" && !c.ReasonEncoded {
		c.Reason = e.Log.Coder.EncodeText(ctx, c.Kind, c.Key, c.Reason, input.MaxTextBytes)
		c.ReasonEncoded = coding.IsEncodedText(c.Reason)
	}
}

// decodeAnswers returns a decision whose actions have their texts as they were given.
func (e *Engine) decodeAnswers(ctx context.Context, kind, key string, d rules.Decision) rules.Decision {
	texts := e.Log.Coder.Texts(kind, key)
	for i := range d.Answers {
		d.Answers[i].Action = texts.Action(ctx, d.Answers[i].Action)
	}
	d.Replaced = texts.Actions(ctx, d.Replaced)
	d.Spared = texts.Actions(ctx, d.Spared)
	return d
}

// DecodePayload returns the JSON of a stored payload, or an error that wraps [coding.ErrEncrypted].
func (e *Engine) DecodePayload(ctx context.Context, kind, key string, stored []byte) ([]byte, error) {
	return e.Log.Coder.DecodePayload(ctx, kind, key, stored)
}

// compareAndDeclare gives a declaration again, if the rules could not tell whether its payload is that of the
// key's series. The log has no hash of an encoded payload's JSON, as anyone could test guesses against that.
func (e *Engine) compareAndDeclare(ctx context.Context, c *call) {
	for backoff := (retry.Backoff{}); errors.Is(c.Err, rules.ErrComparePayloads); {
		declaration, _ := c.Command.(rules.Schedule)
		if declaration.Compared, c.Err = e.comparePayloads(ctx, c.kind, c.Key, declaration.Payload); c.Err != nil {
			return
		}
		c.Decision, c.Err = e.write(ctx, c.kind, c.Key, declaration)
		if errors.Is(c.Err, rules.ErrComparePayloads) && backoff.Wait(ctx) != nil {
			c.Err = retry.GaveUp(ctx, errors.New("other declarations kept replacing the series"))
		}
	}
}

func (e *Engine) comparePayloads(ctx context.Context, kind, key string, declared []byte) (rules.Comparison, error) {
	last, err := e.Log.Last(ctx, kind, key)
	if err != nil {
		return rules.Comparison{}, err
	}
	series := last.Timeline.SeriesView()
	present, err := history.PlainPayload(ctx, e.Log, last, series.ID)
	if err == nil {
		declared, err = e.DecodePayload(ctx, kind, key, declared)
	}
	switch unreadable := errors.Is(err, coding.ErrEncrypted); {
	case errors.Is(err, eventlog.ErrNotFound), unreadable && series.State == action.SeriesStateEnded:
		return rules.Comparison{SeriesID: series.ID}, nil
	case unreadable:
		// A guess that it differs would let a process with too few keys restart the series whenever it starts.
		return rules.Comparison{}, fmt.Errorf("%w; so it cannot tell whether the series has changed: give it the key, or cancel the series first", err)
	}
	return rules.Comparison{SeriesID: series.ID, Same: command.SamePayload(present, declared)}, err
}
