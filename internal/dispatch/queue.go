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
	// name says which queue a trouble is in.
	name, subject string
	// pool is nil for the upkeep queue.
	pool     *pool
	consumer func(context.Context) (jetstream.Consumer, error)
	// process deals with one hint in a slot of its own, and must settle the ticket.
	process func(*ticket)

	slots   chan struct{}
	arrived chan *parcel
	// backlog counts the hints that are here but not yet under way.
	backlog atomic.Int64
	hungry  clock.Bell
	// busy counts the slots in use, and throttled those that wait for the rate limit.
	busy, throttled atomic.Int64
	openPulls       atomic.Int64
	// hintsWaiting and endLongPull let [Worker.watchIdle] keep the pulls short while READY has hints for this queue.
	hintsWaiting atomic.Bool
	endLongPull  atomic.Pointer[context.CancelFunc]

	// Only the loop that pulls uses these: the size of the last parcel,
	// how many pulls in a row have failed, and whether the last brought nothing.
	parcelSize, failures int
	idle                 bool

	mu   sync.Mutex
	held map[*parcel]struct{}
}

func (w *Worker) newQueue(name, subject string, concurrency int) *queue {
	return &queue{
		worker: w, name: name, parcelSize: 1, subject: subject, slots: make(chan struct{}, concurrency), arrived: make(chan *parcel, maxPull),
		hungry: clock.NewBell(), held: make(map[*parcel]struct{}),
	}
}

// oneAtATime says that hints must pass a rate limit, so that taking more would only hoard them.
func (q *queue) oneAtATime() bool { return q.pool != nil && q.pool.limiter != nil }

func (q *queue) serve(ctx context.Context, work *sync.WaitGroup) {
	work.Go(func() { q.dispatch(ctx, work) })
	defer close(q.arrived)
	defer q.clearFailures(ctx)
	for backoff := (retry.Backoff{}); ctx.Err() == nil; _ = backoff.Wait(ctx) {
		consumer, err := q.consumer(ctx)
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

// pull waits for free slots and fetches for them, guessing that parcels are as large as the last.
func (q *queue) pull(ctx context.Context, consumer jetstream.Consumer) error {
	for q.backlog.Load() > 0 || len(q.slots) == cap(q.slots) {
		select {
		case <-q.hungry:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	want, life := min(max((cap(q.slots)-len(q.slots))/q.parcelSize, 1), maxPull), pullLife
	if limit := consumer.CachedInfo().Config.MaxRequestBatch; limit > 0 {
		want = min(want, limit)
	}
	if q.idle && !q.hintsWaiting.Load() {
		life = q.worker.idlePullLife()
	}
	if q.oneAtATime() || life > pullLife {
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
		p := &parcel{msg: msg}
		switch p.hints, p.keep = hint.Decode(msg.Data(), q.worker.Store.Shards()); {
		case len(p.hints) == 0:
			q.answer(p)
		case q.backlog.Load() >= int64(cap(q.slots)):
			q.parcelSize, p.keep = len(p.hints), errGiveBack
			q.answer(p)
		default:
			q.parcelSize, p.unsettled = len(p.hints), len(p.hints)
			q.mu.Lock()
			q.held[p] = struct{}{}
			q.mu.Unlock()
			q.backlog.Add(int64(q.parcelSize))
			q.arrived <- p
		}
	}
	if err := fetched.Error(); !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
		return err
	}
	return ctx.Err()
}
