// Package admission says when a kind's next action may start: it needs a free
// slot in this process, the kind must not be paused, and its rate limits must allow it.
package admission

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/ratelimit"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/input"
)

var errBusy = errors.New("the kind's service is busy")

// Limits are one kind's.
type Limits struct {
	Concurrency int
	// Interval and SharedInterval are the least times between starts, or 0 for no limit. The first
	// is for this kind, and the second for all the kinds that have the same SharedRate.
	Interval, SharedInterval time.Duration
	SharedRate               string
	// FleetConcurrency and TenantConcurrency bound the handlers that run in all processes, and TenantInterval is the least
	// time between one tenant's starts. Each is 0 for no limit. Package fair holds to them, not a [Gate].
	FleetConcurrency, TenantConcurrency int
	TenantInterval                      time.Duration
}

// Controller is one process's view of the pauses and rates, which the fleet shares through the control bucket.
type Controller struct {
	Control jetstream.KeyValue
	Clock   clock.Clock
	Health  *health.Tracker

	shared, pauses, busy sync.Map // A *ratelimit.Limiter for each shared rate, and a *pauseCache and a *busy for each kind.
}

// Kind is a kind's limits, as they last for the life of the process.
type Kind struct {
	concurrency int
	rate        *ratelimit.Pacer // It is nil if there is no rate limit.
	pause       *pauseCache
	busy        *busy
	clock       clock.Clock
}

// Add sets a kind's limits. Call it once for each kind.
func (c *Controller) Add(kind string, limits Limits) (Kind, error) {
	var own, shared *ratelimit.Limiter
	if limits.Interval != 0 {
		own = ratelimit.New(c.Control, "rate.kind."+kind, c.Clock, limits.Interval)
	}
	if name := limits.SharedRate; name != "" {
		first, _ := c.shared.LoadOrStore(name, ratelimit.New(c.Control, "rate.shared."+name, c.Clock, limits.SharedInterval))
		if shared = first.(*ratelimit.Limiter); shared.Interval() != limits.SharedInterval {
			return Kind{}, input.Refuse("rate", "differs from that of another kind which shares its name")
		}
	}
	return Kind{limits.Concurrency, ratelimit.NewPacer(c.Clock, own, shared), c.cachePause(kind), c.busyOf(kind), c.Clock}, nil
}

// Gate admits a kind's actions. Each takes a slot, passes [Gate.Admit], is claimed, passes [Gate.Confirm], runs, and releases its slot.
type Gate struct {
	Kind
	slots chan struct{}
	// resizing is nil if the number of slots is fixed.
	resizing *resizing
	// heldBack counts the slots whose actions wait for a busy service.
	heldBack atomic.Int64
	// recording counts the actions that have given up their slots, and whose results are not yet recorded.
	recording atomic.Int64
}

// Open returns a gate whose slots are all free, so a handler that outlived one run of the worker takes none from the next.
func (k Kind) Open() *Gate { return &Gate{Kind: k, slots: make(chan struct{}, k.concurrency)} }

// Slots returns a gate for work that no pause or rate applies to.
func Slots(n int) *Gate { return Kind{concurrency: n}.Open() }

// Size is the number of slots.
func (g *Gate) Size() int { return cap(g.slots) }

// Free is the number of slots that are not taken.
func (g *Gate) Free() int { return cap(g.slots) - len(g.slots) }

// Acquire returns a channel on which a send takes a slot, so that the caller can wait for other things too.
func (g *Gate) Acquire() chan<- struct{} { return g.slots }

// Unthrottled reports whether an action would wait for neither a rate limit nor a busy service.
func (g *Gate) Unthrottled() bool { return g.rate == nil && g.busyUntil().IsZero() }

// RateLimited reports whether the kind has a rate limit.
func (g *Gate) RateLimited() bool { return g.rate != nil }

// Admit waits for the rate limit, and returns the time of the start that it was given, or [ErrPaused].
//
// The broker delivers nothing for a paused kind, so an action that starts at once needs no check. One
// that has waited in this process, for a slot or for the rate limit, may have been overtaken by a pause.
func (g *Gate) Admit(ctx context.Context, waited bool) (start time.Time, err error) {
	if waited && g.Paused(ctx) {
		return start, ErrPaused
	}
	// A handler may say that its service is busy while this action waits for its turn. That turn is then lost.
	for again := true; again && err == nil; again = !g.busyUntil().IsZero() {
		waited = g.awaitNotBusy(ctx) || g.rate != nil
		if err = ctx.Err(); err == nil && g.rate != nil {
			start, err = g.rate.Wait(ctx)
		}
		if err == nil && waited && g.Paused(ctx) {
			err = ErrPaused
		}
	}
	return start, errors.Join(err, ctx.Err())
}

// AdmitNow is [Gate.Admit] after [Gate.Unthrottled], for an action that the broker has not delivered, and so has not checked for a pause.
func (g *Gate) AdmitNow(ctx context.Context) error {
	if err := g.pause.check(ctx); err != nil {
		return err
	}
	if !g.busyUntil().IsZero() {
		return errBusy
	}
	return ctx.Err()
}

// Paused reports whether the kind was paused a moment ago.
func (g *Gate) Paused(ctx context.Context) bool { return g.pause != nil && g.pause.recent(ctx) }

// Confirm waits for the rate limit again if the claim took so long that this start would crowd the next.
func (g *Gate) Confirm(ctx context.Context, start time.Time) (err error) {
	if g.rate != nil && !g.rate.Fresh(start) {
		_, err = g.rate.Wait(ctx)
	}
	return err
}

// Rest reports whether every result is recorded, and every slot is free or waits for the rate limit or a busy service.
// If any waits, until says for when.
func (g *Gate) Rest(now time.Time) (resting bool, until time.Time) {
	throttled, sleepsUntil := g.rate.Waiting()
	heldBack := int(g.heldBack.Load())
	if g.InUse() > throttled+heldBack || g.recording.Load() > 0 {
		return false, until
	}
	if heldBack > 0 {
		if until = g.busyUntil(); until.IsZero() {
			return false, until
		}
	}
	if throttled > 0 {
		until = clock.Sooner(until, sleepsUntil)
	}
	return until.IsZero() || until.After(now), until
}
