// Package retry waits out a broker that is away, busy or electing a leader.
// Its waits are in real time, as they concern the network and not the actions.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/backoff"
)

// Patience is how long one request to the broker may take before it is made again.
const Patience = 3 * time.Second

const (
	shortestWait = time.Millisecond
	longestWait  = 500 * time.Millisecond
)

// Error codes of the broker that nats.go does not name.
const (
	codeAccountLimit  jetstream.ErrorCode = 10002
	codeNoPeers       jetstream.ErrorCode = 10005
	codeServerLimit   jetstream.ErrorCode = 10023
	codeStorageLimit  jetstream.ErrorCode = 10047
	codeStoreFailed   jetstream.ErrorCode = 10077
	codeStreamOffline jetstream.ErrorCode = 10118
)

// ErrNoLeader says that a stream is between leaders. It is transient.
var ErrNoLeader = errors.New("has no leader")

// Backoff is a wait that doubles, with jitter. Its zero value is ready for use.
type Backoff struct{ waits int }

// Wait sleeps for the next interval, or returns the context's error.
func (b *Backoff) Wait(ctx context.Context) error {
	limit := backoff.Doubled(shortestWait, longestWait, b.waits)
	b.waits++
	return Pause(ctx, limit/2+rand.N(limit/2))
}

// Pause sleeps in real time, or returns the context's error.
func Pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Get makes a repeatable request until it succeeds, fails for good, or the context ends.
func Get[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	var pause Backoff
	var cause error
	for {
		attempt, cancel := context.WithTimeout(ctx, Patience)
		value, err := request(attempt)
		cancel()
		if err == nil || ctx.Err() == nil && !Transient(err) {
			return value, err
		}
		if ctx.Err() == nil {
			cause = err
		}
		if pause.Wait(ctx) != nil {
			return value, GaveUp(ctx, cause)
		}
	}
}

// Do is [Get] for a request with no result.
func Do(ctx context.Context, request func(context.Context) error) error {
	_, err := Get(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

// GaveUp returns the ended context's error, with the last thing that went wrong, if any.
func GaveUp(ctx context.Context, cause error) error {
	if cause == nil {
		return fmt.Errorf("waiting for the broker: %w", ctx.Err())
	}
	return fmt.Errorf("waiting for the broker (%w): %w", cause, ctx.Err())
}

// Transient reports whether the same request may succeed later without anyone's help.
func Transient(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		if Full(err) || errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return false
		}
		return api.Code == http.StatusServiceUnavailable || api.Code == http.StatusTooManyRequests ||
			api.ErrorCode == codeStreamOffline || api.ErrorCode == codeNoPeers
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return true // A caller that fills the client's buffer writes to the socket itself, and may find it broken.
	}
	for _, transient := range [...]error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse,
		nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting, nats.ErrDisconnected, ErrNoLeader,
	} {
		if errors.Is(err, transient) {
			return true
		}
	}
	return false
}

// Full reports whether the broker refused a write for lack of room.
func Full(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return false
	}
	if api.ErrorCode == codeStoreFailed {
		// The same code also reports a store that is closing.
		return strings.Contains(api.Description, "maximum")
	}
	return api.ErrorCode == codeAccountLimit || api.ErrorCode == codeServerLimit || api.ErrorCode == codeStorageLimit
}

// StoreFailed reports whether the broker could not store a write, for a cause other than a limit.
func StoreFailed(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.ErrorCode == codeStoreFailed && !Full(err)
}

// Conflict reports whether a compare-and-set found another value, or another write in flight.
func Conflict(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence ||
		api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// LastSequence returns the sequence that a compare-and-set found in place of the one that it expected, or 0.
func LastSequence(conflict error) (seq uint64) {
	if api, ok := errors.AsType[*jetstream.APIError](conflict); ok {
		_, _ = fmt.Sscanf(api.Description, "wrong last sequence: %d", &seq)
	}
	return seq
}
