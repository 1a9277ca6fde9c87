// Package admission says when a kind's next action may start: it needs a free
// slot in this process, the kind must not be paused, and its rate limits must allow it.
package admission

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/ratelimit"
	"github.com/unless/unless/internal/input"
)

// Limits are one kind's.
type Limits struct {
	Concurrency int
	// Interval and SharedInterval are the least times between starts, or 0 for no limit. The first
	// is for this kind, and the second for all the kinds that have the same SharedRate.
	Interval, SharedInterval time.Duration
	SharedRate               string
	// FleetConcurrency and TenantConcurrency bound the handlers that run in all processes, and TenantInterval is the least
	// time between one tenant's starts. Each is 0 for no limit. The dispatcher keeps to them, not a [Gate].
	FleetConcurrency, TenantConcurrency int
	TenantInterval                      time.Duration
}

// Controller is one process's view of the pauses and rates, which the fleet shares through the control bucket.
type Controller struct {
	Namespace *broker.Namespace
	Conn      *nats.Conn
	Control   jetstream.KeyValue
	Clock     clock.Clock

	shared, busy sync.Map // A *ratelimit.Limiter for each shared rate, and a *busy for each kind.
}

// Kind is a kind's limits, which outlast a run of the worker.
type Kind struct {
	concurrency int
	rate        *ratelimit.Pacer // It is nil if there is no rate limit.
	pause       *pauseCache
	busy        *busy
	clock       clock.Clock
}

// Add returns a kind's limits. It refuses a shared rate that differs from the one of that name so far.
func (c *Controller) Add(kind string, limits Limits) (Kind, error) {
	if name := limits.SharedRate; name != "" {
		known, _ := c.shared.LoadOrStore(name, c.newShared(name, limits.SharedInterval))
		if known.(*ratelimit.Limiter).Interval() != limits.SharedInterval {
			return Kind{}, input.Refuse("rate", "differs from that of another kind which shares its name")
		}
	}
	return c.Replace(kind, limits), nil
}

// Replace is [Controller.Add] for a caller that gives new limits to all the kinds whose shared rate changes.
// A new rate counts from the last turn of the old one, which is stored.
func (c *Controller) Replace(kind string, limits Limits) Kind {
	var own, shared *ratelimit.Limiter
	if limits.Interval != 0 {
		own = ratelimit.New(c.Control, "rate.kind."+kind, c.Clock, limits.Interval)
	}
	if name := limits.SharedRate; name != "" {
		known, _ := c.shared.Load(name)
		shared, _ = known.(*ratelimit.Limiter)
		if shared == nil || shared.Interval() != limits.SharedInterval {
			shared = c.newShared(name, limits.SharedInterval)
			c.shared.Store(name, shared)
		}
	}
	return Kind{
		concurrency: limits.Concurrency, rate: ratelimit.NewPacer(c.Clock, own, shared),
		pause: &pauseCache{controller: c, kind: kind}, busy: c.busyOf(kind), clock: c.Clock,
	}
}

func (c *Controller) newShared(name string, interval time.Duration) *ratelimit.Limiter {
	return ratelimit.New(c.Control, "rate.shared."+name, c.Clock, interval)
}

// Gate admits a kind's actions. Each takes a slot, passes [Gate.Admit], is claimed, passes [Gate.Confirm], runs, and releases its slot.
type Gate struct {
	Kind
	*slots
	// heldBack counts the slots whose actions wait for a busy service.
	heldBack atomic.Int64
}

// Open returns a gate whose slots are all free, so a handler that outlived one run of the worker takes none from the next.
func (k Kind) Open() *Gate {
	return &Gate{Kind: k, slots: &slots{size: k.concurrency, open: k.concurrency}}
}

// Succeed returns a gate that shares an earlier one's slots, so that the handlers
// which are running count against the new concurrency.
func (k Kind) Succeed(earlier *Gate) *Gate {
	all := earlier.slots
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.size != k.concurrency {
		all.size, all.open = k.concurrency, k.concurrency
	}
	return &Gate{Kind: k, slots: all}
}

// Slots returns a gate for work that no pause or rate applies to.
func Slots(n int) *Gate { return Kind{concurrency: n}.Open() }

// RateLimited reports whether the kind has a rate limit.
func (g *Gate) RateLimited() bool { return g.rate != nil }

// Throttled reports whether an action waits for its turn under the rate limit now.
func (g *Gate) Throttled() bool {
	waiting, _ := g.rate.Waiting()
	return waiting > 0
}

// IsBusy reports whether the kind waits for a busy service.
func (g *Gate) IsBusy() bool { return !g.busyUntil().IsZero() }

// Admit waits for a busy service and for the rate limit, and returns the turn that it was given, or [ErrPaused].
func (g *Gate) Admit(ctx context.Context) (turn time.Time, err error) {
	if err := g.CheckPause(ctx); err != nil {
		return turn, err
	}
	// A handler may say that its service is busy while this action waits for its turn. That turn is then lost.
	for again := true; again && err == nil; again = g.IsBusy() {
		waited := g.awaitNotBusy(ctx) || g.rate != nil
		err = ctx.Err()
		if err == nil && g.rate != nil {
			turn, err = g.rate.Wait(ctx)
		}
		if err == nil && waited {
			err = g.CheckPause(ctx)
		}
	}
	return turn, errors.Join(err, ctx.Err())
}

// CheckPause returns nil only if no pause is in force whose [Controller.SetPaused] returned before this call.
func (g *Gate) CheckPause(ctx context.Context) error { return g.pause.check(ctx, pauseCacheLife) }

// CheckPauseNow returns nil only if the kind is not paused, and asks the broker anew for that.
func (g *Gate) CheckPauseNow(ctx context.Context) error { return g.pause.check(ctx, 0) }

// Confirm waits for the rate limit again if the claim took so long that this start would crowd the next.
func (g *Gate) Confirm(ctx context.Context, turn time.Time) (err error) {
	if g.rate != nil && !g.rate.Fresh(turn) {
		_, err = g.rate.Wait(ctx)
	}
	return err
}

// Rest reports whether every result is recorded, and every slot is free or waits for the rate limit or a busy service.
// If any waits, until says for when. Stalled counts further slots that rest, as their source cannot be read.
func (g *Gate) Rest(now time.Time, stalled int) (resting bool, until time.Time) {
	throttled, sleepsUntil := g.rate.Waiting()
	heldBack := int(g.heldBack.Load())
	inUse, recording := g.counts()
	if inUse > throttled+heldBack+stalled || recording > 0 {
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
