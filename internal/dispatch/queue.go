package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/fair"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// ackWait is how long a dead process keeps the hints that it had taken.
	ackWait = 5 * time.Second
	// pullLife bounds the delay after a pull is lost with its server.
	pullLife       = 2 * time.Second
	maxPull        = 256
	longestPutBack = 30 * time.Second
	// failuresToReport is how often in a row something must fail to count as trouble. An election explains fewer.
	failuresToReport = 3
)

// queue serves one subject of READY. It pulls about as many hints as it has free slots.
type queue struct {
	worker *Worker
	run    *run
	// name says which queue a trouble is in.
	name, subject, consumer string
	// kind is zero for an upkeep queue, whose hints need no handler.
	kind kind
	gate *admission.Gate
	// callers is nil unless the kind's workers pull.
	callers *callers

	arrived chan *batch
	// backlog counts the hints that are here but have no slot yet. The next pull waits on canPull until it is 0 and a slot is free.
	backlog, openPulls atomic.Int64
	canPull            clock.Bell
	// moreInReady says that the last message from READY had others behind it.
	moreInReady atomic.Bool
	// serving counts the slots that hints have, apart from the dispatcher's grants.
	serving atomic.Int64
	// hintsWaiting and endLongPull let [Worker.watchIdle] keep the pulls short while READY has hints for this queue.
	hintsWaiting atomic.Bool
	endLongPull  atomic.Pointer[context.CancelFunc]

	// Only the loop that pulls uses these: the size of the last batch,
	// how many pulls in a row have failed, and whether the last brought nothing.
	batchSize, failures int
	idle                bool

	// client is set, and wentFair closed, once a kind's queue has gone fair. putBack bounds its hints that wait to be put back.
	client            atomic.Pointer[fair.Client]
	goingFair         sync.Once
	wentFair, putBack chan struct{}

	mu   sync.Mutex
	held map[*batch]struct{}
}

// serve adds a queue to the present run. The worker's lock is held.
func (w *Worker) serve(q *queue) {
	q.worker, q.run, q.batchSize = w, w.run, 1
	q.arrived, q.canPull, q.held = make(chan *batch, maxPull), clock.NewBell(), make(map[*batch]struct{})
	w.run.queues = append(w.run.queues, q)
	if q.wentFair = make(chan struct{}); q.kind.runner != nil {
		w.run.byKind[q.kind.name] = q
		if limits := q.kind.fleet; limits.CountsPlaces() || limits.TenantInterval > 0 {
			q.goFair()
		}
		q.run.work.Go(q.fairLoop)
	}
	q.run.work.Go(func() { q.pullLoop(q.run.taking) })
	q.run.work.Go(func() { q.dispatchLoop(q.run.taking) })
}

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

// pull waits for free slots and fetches for them, guessing that batches are as large as the last.
func (q *queue) pull(ctx context.Context, consumer jetstream.Consumer) error {
	for q.backlog.Load() > 0 || q.gate.Free() == 0 && !q.isFair() {
		select {
		case <-q.canPull:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	want, life := min(max(q.gate.Free()/q.batchSize, 1), maxPull), pullLife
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
	// The request expires up to a tenth sooner than this context, so none is dropped while it is open.
	pulling, cancel := context.WithTimeout(ctx, life)
	defer cancel()
	options := []jetstream.FetchOpt{jetstream.FetchContext(pulling)}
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
		case q.backlog.Load() >= int64(q.gate.Size()) && !q.isFair():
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
	if err := fetched.Error(); !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
		return err
	}
	return ctx.Err()
}
