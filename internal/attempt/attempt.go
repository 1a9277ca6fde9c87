// Package attempt claims an action that is due, renews the lease on it, and records how the attempt ended.
// [Claims] does each of those from a [Token] alone. [Runner] builds on it to run a Go handler.
package attempt

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/rules"
)

// Token names one attempt. Its claim must be unique, and is stored in the log with the lease.
type Token struct {
	Kind  string `json:"kind"`
	Key   string `json:"key"`
	Claim string `json:"claim"`
}

// Claims writes the steps of attempts to the log. It remembers nothing, so each step may be taken in
// a different process. The log alone says whether a token still holds its action: once the action has
// been taken back, every step fails with [rules.ErrLeaseLost], and cannot disturb the next attempt.
//
// Each method returns the timeline's last record. Passing that as known to the next saves a read.
// A zero or outdated record gives the same result, because every write is a compare-and-set.
type Claims struct {
	Store *eventlog.Store
	Guard *guard.Guard
	Conn  *nats.Conn
	Lease time.Duration
}

// Claim starts the action that is due, or fails with [rules.ErrNothingDue]. It may instead
// record that an action was missed, so ask the record's timeline whether the claim is in it.
//
// The terms are stored with the claim, so that any process can record a failure, even one that does not handle the kind.
func (c Claims) Claim(ctx context.Context, t Token, known eventlog.Record, terms rules.Start) (eventlog.Record, error) {
	terms.Claim, terms.Lease, terms.Jitter = t.Claim, c.Lease, rand.Float64()
	return c.Guard.Start(ctx, t.own(known), terms)
}

// Renew extends the lease, and saves the progress's Data and EndUndo. It tries until it is refused or the context ends.
func (c Claims) Renew(ctx context.Context, t Token, known eventlog.Record, progress rules.Progress) (eventlog.Record, error) {
	progress.Claim, progress.Lease = t.Claim, c.Lease
	for backoff := (retry.Backoff{}); ; {
		record, err := c.execute(ctx, t, known, progress)
		if err == nil || refused(err) || backoff.Wait(ctx) != nil {
			return record, err
		}
	}
}

// Finish records the result. It tries for as long as that could succeed, since a result that is not recorded means another run.
func (c Claims) Finish(ctx context.Context, t Token, known eventlog.Record, result rules.Finish) (eventlog.Record, error) {
	result.Claim = t.Claim
	for backoff := (retry.Backoff{}); ; {
		record, err := c.execute(ctx, t, known, result)
		if errors.Is(err, eventlog.ErrStorageFull) && len(result.Output.Data) > 0 {
			// To wait for room would let the lease run out, and the handler run again.
			result.Output = c.loseOutput(ctx, t, rules.OutputNoRoom, err)
			continue
		}
		if err == nil || refused(err) || errors.Is(err, eventlog.ErrDamaged) || c.Conn.IsClosed() || backoff.Wait(ctx) != nil {
			return record, err
		}
	}
}

// encoded returns the result with its output, its error or the cause of its snooze as that is to be stored.
func (c Claims) encoded(ctx context.Context, t Token, result rules.Finish) rules.Finish {
	limit := input.MaxTextBytes
	if result.Ending == rules.EndSnooze {
		limit = input.MaxSnoozeCauseBytes
	}
	result.Error = c.Store.Coder.EncodeText(ctx, t.Kind, t.Key, result.Error, limit)
	result.Output = c.encodedOutput(ctx, t, result.Output)
	return result
}

func (c Claims) execute(ctx context.Context, t Token, known eventlog.Record, command rules.Command) (eventlog.Record, error) {
	record, _, err := c.Store.ExecuteAfter(ctx, t.own(known), command)
	return record, err
}

// own returns the record if it is of the token's timeline, and otherwise one that only names that.
func (t Token) own(known eventlog.Record) eventlog.Record {
	if known.Timeline.Kind != t.Kind || known.Timeline.Key != t.Key {
		return eventlog.Record{Timeline: rules.Timeline{Kind: t.Kind, Key: t.Key}}
	}
	return known
}

func refused(err error) bool { return invalid(err) || errors.Is(err, rules.ErrLeaseLost) }

func invalid(err error) bool {
	_, ok := errors.AsType[*action.InputError](err)
	return ok
}
