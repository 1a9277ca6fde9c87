package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/timers/hint"
)

func (q *queue) pullLoop(ctx context.Context) {
	defer close(q.arrived)
	defer q.clearFailures(ctx)
	for backoff := (retry.Backoff{}); ctx.Err() == nil; _ = backoff.Wait(ctx) {
		consumer, err := q.worker.provideConsumer(ctx, q.consumer, q.subject, q.kind.name)
		if err == nil {
			err = q.refresh(ctx)
		}
		for q.idle = false; err == nil; {
			if err = q.pull(ctx, consumer); err == nil {
				backoff = retry.Backoff{}
				q.clearFailures(ctx)
			}
		}
		if ctx.Err() != nil {
			return
		}
		q.failures++
		noRoom := errors.Is(err, errTooManyKinds)
		if noRoom || q.failures >= failuresToReport {
			q.worker.Namespace.Health.Report(ctx, health.Queue, q.name, fmt.Errorf("due actions cannot be fetched: %w", err))
		}
		if noRoom {
			_ = retry.Pause(ctx, limitRetry)
		}
	}
}

func (q *queue) clearFailures(ctx context.Context) {
	if q.failures > 0 {
		q.failures = 0
		q.worker.Namespace.Health.Report(ctx, health.Queue, q.name, nil)
	}
}

// expiry tells the client when a pull is to expire, without ending it then. The client thus waits a second longer for hints
// that are on their way. With a real deadline it would wait 200 ms, and a hint that it drops comes again only after [ackWait].
type expiry struct {
	context.Context
	at time.Time
}

func (e expiry) Deadline() (time.Time, bool) { return e.at, true }

// prefetches reports whether to pull ahead of free slots. Slots that come free quickly would otherwise stand empty during each pull.
func (q *queue) prefetches() bool {
	return q.moreInReady.Load() && q.quickSlots.Load() && q.callers == nil && !q.gate.RateLimited() && !q.isFair()
}

func (q *queue) mayPull() bool {
	if q.prefetches() {
		return q.backlog.Load() <= int64(q.gate.Size())
	}
	return q.backlog.Load() == 0 && (q.gate.Free() > 0 || q.isFair())
}

// pull waits for free slots and fetches for them, guessing that batches are as large as the last.
func (q *queue) pull(ctx context.Context, consumer jetstream.Consumer) error {
	for !q.mayPull() {
		select {
		case <-q.canPull:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	slots, mostHeld := q.gate.Free(), q.gate.Size()
	if q.prefetches() {
		slots, mostHeld = 2*q.gate.Size(), heldPerQuickSlot*q.gate.Size()
	}
	want, life := min(max(slots/q.batchSize, 1), maxPull), pullLife
	if q.isFair() {
		want = maxPull
	}
	if limit := consumer.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		want = min(want, limit)
	}
	if q.idle && !q.hintsWaiting.Load() {
		life = q.worker.idlePullLife()
	}
	// Hints pass a rate limit one at a time, so taking more would only keep them from other workers.
	if q.gate.RateLimited() && !q.isFair() || life > pullLife {
		want = 1
	}
	pulling, cancel := context.WithCancel(ctx)
	defer cancel()
	options := []jetstream.FetchOpt{jetstream.FetchContext(expiry{pulling, time.Now().Add(life)})}
	if life > pullLife {
		// The client insists on heartbeats for a long pull, and by default on many.
		options = append(options, jetstream.FetchHeartbeat(life*2/5))
		q.endLongPull.Store(&cancel)
		defer q.endLongPull.Store(nil)
	}
	q.openPulls.Add(1)
	defer q.openPulls.Add(-1)
	fetched, err := consumer.Fetch(want, options...)
	if err != nil {
		return err
	}
	q.idle = true
	for msg := range fetched.Messages() {
		q.idle = false
		q.clearFailures(ctx)
		meta, err := msg.Metadata()
		q.moreInReady.Store(err != nil || meta.NumPending > 0)
		b := &batch{msg: msg}
		switch b.hints, b.keep = hint.Decode(msg.Data(), q.worker.Store.Shards()); {
		case len(b.hints) == 0:
			q.answer(b)
		case q.backlog.Load() >= int64(mostHeld) && !q.isFair():
			q.batchSize, b.keep = len(b.hints), errGiveBack
			q.answer(b)
		default:
			q.batchSize, b.unsettled = len(b.hints), len(b.hints)
			q.mu.Lock()
			q.held[b] = struct{}{}
			q.mu.Unlock()
			q.backlog.Add(int64(q.batchSize))
			q.arrived <- b
		}
	}
	if q.idle {
		q.moreInReady.Store(false) // Other workers have taken them.
	}
	if err := fetched.Error(); !errors.Is(err, context.Canceled) {
		return err
	}
	return ctx.Err()
}
