package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/dispatch/ratelimit"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

var errStaleRead = errors.New("the log was read from before the hint")

// pool runs the actions of one kind.
type pool struct {
	Policy
	worker  *Worker
	kind    string
	limiter *ratelimit.Gate
	pause   pauseCache
	snoozes snoozeLog
}

func (p *pool) queue(s *shift) *queue {
	q := p.worker.newQueue("kind "+p.kind, p.worker.Namespace.RunQueue(p.kind), p.Concurrency)
	q.pool = p
	q.consumer = func(ctx context.Context) (jetstream.Consumer, error) { return p.worker.kindConsumer(ctx, p.kind) }
	q.process = func(t *ticket) { p.process(s, t) }
	return q
}

// process takes a hint all the way: look, wait for the rate limit, claim, run, record.
func (p *pool) process(s *shift, t *ticket) {
	// A cached record could spend the rate limit on an action that was cancelled elsewhere.
	seen, due, err := p.worker.Store.ResolveHint(s.taking, t.hint, p.limiter == nil)
	if err != nil || !due {
		t.settle(err)
		return
	}
	slot, err := p.admit(s.taking, t)
	if err != nil {
		t.settle(err)
		return
	}
	t.letNextGo()

	a := &Attempt{pool: p, shift: s, key: seen.Timeline.Key, claim: nuid.Next()}
	defer p.worker.track(a)() // Before the claim, so that no request to stop is missed.
	claimed, err := p.claim(s, a, seen, t.hint.Seq)
	t.settle(err)
	if claimed {
		a.run(seen, func(ctx context.Context) error { return p.renewSlot(ctx, t.queue, slot) })
	}
}

func (p *pool) admit(ctx context.Context, t *ticket) (slot time.Time, err error) {
	if t.waited && p.paused(ctx) {
		return slot, errGiveBack
	}
	if p.limiter != nil {
		if slot, err = p.awaitSlot(ctx, t.queue); err == nil && p.paused(ctx) {
			err = errGiveBack
		}
	}
	return slot, errors.Join(err, ctx.Err())
}

func (p *pool) awaitSlot(ctx context.Context, q *queue) (time.Time, error) {
	q.throttled.Add(1)
	defer q.throttled.Add(-1)
	return p.limiter.Wait(ctx)
}

// renewSlot waits for another slot if the claim took so long that this one has passed.
func (p *pool) renewSlot(ctx context.Context, q *queue, slot time.Time) (err error) {
	if p.limiter != nil && !p.limiter.Fresh(slot) {
		_, err = p.awaitSlot(ctx, q)
	}
	return err
}

// claim writes TaskStarted. A shutdown does not cut it short, since a claim in doubt would cost an attempt.
func (p *pool) claim(s *shift, a *Attempt, seen eventlog.Record, hintSeq uint64) (claimed bool, err error) {
	record, _, err := p.worker.Store.ExecuteAfter(s.handling, seen, rules.Start{
		Claim: a.claim, Lease: p.worker.Lease, Undoable: p.Undo != nil, MaxAttempts: p.MaxAttempts,
		MinBackoff: p.MinBackoff, MaxBackoff: p.MaxBackoff, Jitter: rand.Float64(),
	})
	if errors.Is(err, rules.ErrNothingDue) {
		if record.Seq > hintSeq {
			return false, nil
		}
		return false, errStaleRead
	}
	a.last = record
	a.Attempt, claimed = record.Timeline.Attempt(a.claim)
	return claimed, err
}
