package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/hint"
	"github.com/unless/unless/internal/retry"
)

const (
	// ackWait is how long a dead process keeps the hints that it had taken.
	ackWait = 5 * time.Second
	// pullLife bounds the delay after a pull is lost with its server.
	pullLife       = 2 * time.Second
	maxPull        = 256
	longestPutBack = 30 * time.Second
)

// queue serves one subject of READY. It pulls about as many hints as it has free slots.
type queue struct {
	worker  *Worker
	subject string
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
	trouble         atomic.Pointer[error]

	mu   sync.Mutex
	held map[*parcel]struct{}
}

func (w *Worker) newQueue(subject string, concurrency int) *queue {
	return &queue{
		worker: w, subject: subject, slots: make(chan struct{}, concurrency), arrived: make(chan *parcel, maxPull),
		hungry: clock.NewBell(), held: make(map[*parcel]struct{}),
	}
}

// oneAtATime says that hints must pass a rate limit, so that taking more would only hoard them.
func (q *queue) oneAtATime() bool { return q.pool != nil && q.pool.limiter != nil }

func (q *queue) serve(ctx context.Context, work *sync.WaitGroup) {
	work.Go(func() { q.keepAlive(ctx) })
	work.Go(func() { q.dispatch(ctx, work) })
	defer close(q.arrived)
	for backoff := (retry.Backoff{}); ctx.Err() == nil; _ = backoff.Wait(ctx) {
		consumer, err := q.consumer(ctx)
		for parcelSize := 1; err == nil; {
			q.trouble.Store(nil)
			if parcelSize, err = q.pull(ctx, consumer, parcelSize); err == nil {
				backoff = retry.Backoff{}
			}
		}
		if ctx.Err() == nil {
			q.trouble.Store(&err)
			q.worker.Space.Logger.DebugContext(ctx, "pulling again", "queue", q.subject, "error", err)
		}
	}
}

// pull waits for free slots and fetches for them, guessing that parcels are as large as the last.
func (q *queue) pull(ctx context.Context, consumer jetstream.Consumer, parcelSize int) (int, error) {
	for q.backlog.Load() > 0 || len(q.slots) == cap(q.slots) {
		select {
		case <-q.hungry:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	want := min(max((cap(q.slots)-len(q.slots))/parcelSize, 1), maxPull)
	if q.oneAtATime() {
		want = 1
	}
	// The request expires a tenth sooner than this context, so none is dropped while it is open.
	pulling, cancel := context.WithTimeout(ctx, pullLife)
	defer cancel()
	fetched, err := consumer.Fetch(want, jetstream.FetchContext(pulling))
	if err != nil {
		return 0, err
	}
	for msg := range fetched.Messages() {
		p := &parcel{msg: msg}
		switch p.hints, p.keep = hint.Decode(msg.Data(), q.worker.Store.Shards()); {
		case len(p.hints) == 0:
			q.answer(p)
		case q.backlog.Load() >= int64(cap(q.slots)):
			parcelSize, p.keep = len(p.hints), errGiveBack
			q.answer(p)
		default:
			parcelSize, p.unsettled = len(p.hints), len(p.hints)
			q.mu.Lock()
			q.held[p] = struct{}{}
			q.mu.Unlock()
			q.backlog.Add(int64(parcelSize))
			q.arrived <- p
		}
	}
	if err := fetched.Error(); !errors.Is(err, context.DeadlineExceeded) {
		return parcelSize, err
	}
	return parcelSize, ctx.Err()
}

func (q *queue) dispatch(ctx context.Context, work *sync.WaitGroup) {
	// Once one hint has waited for a slot, so have all that are behind it, in whichever parcel.
	waited := false
	for p := range q.arrived {
		for _, h := range p.hints {
			waited = waited || q.oneAtATime() || len(q.slots) == cap(q.slots)
			q.start(ctx, work, &ticket{queue: q, parcel: p, hint: h, waited: waited})
			if q.backlog.Add(-1) == 0 {
				waited = false
				q.hungry.Ring()
			}
		}
	}
}

func (q *queue) start(ctx context.Context, work *sync.WaitGroup, t *ticket) {
	if ctx.Err() != nil {
		t.settle(errGiveBack)
		return
	}
	select {
	case q.slots <- struct{}{}:
	case <-ctx.Done():
		t.settle(errGiveBack)
		return
	}
	var underWay chan struct{}
	if q.oneAtATime() {
		underWay = make(chan struct{})
		t.underWay = underWay
	}
	q.busy.Add(1)
	work.Go(func() {
		defer func() {
			q.worker.finished.Add(1)
			q.busy.Add(-1)
			<-q.slots
			if q.backlog.Load() == 0 {
				q.hungry.Ring()
			}
		}()
		q.process(t)
	})
	if underWay != nil {
		<-underWay
	}
}
