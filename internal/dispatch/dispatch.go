package dispatch

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/timers/hint"
)

// Hints that wait for a slot make their queue look for an idle worker, at intervals that double between these.
const (
	firstIdleCheck   = 50 * time.Millisecond
	longestIdleCheck = time.Second
)

// slotWait is the state of a backlog that has had to wait for a slot.
type slotWait struct {
	interval  time.Duration
	nextCheck <-chan time.Time
	// othersIdle says that another worker had a free slot, and that this one has had none since.
	othersIdle bool
}

// dispatch gives each hint that has arrived a slot, or hands it to a worker that has one.
func (q *queue) dispatch(ctx context.Context, work *sync.WaitGroup) {
	// Once one hint has waited for a slot, so have all that are behind it, in whichever parcel.
	waited, wait := false, slotWait{}
	for p := range q.arrived {
		for rest := p.hints; len(rest) > 0; {
			waited = waited || q.oneAtATime() || len(q.slots) == cap(q.slots)
			done := 1
			if q.takeSlot(ctx, &wait) {
				q.start(work, &ticket{queue: q, parcel: p, hint: rest[0], waited: waited})
			} else {
				done = len(rest)
				err := q.requeue(ctx, rest)
				for range done {
					(&ticket{queue: q, parcel: p}).settle(err)
				}
			}
			if rest = rest[done:]; q.backlog.Add(-int64(done)) == 0 {
				waited, wait = false, slotWait{}
				q.hungry.Ring()
			}
		}
	}
}

// takeSlot waits for a slot. It gives up when the context ends, or when another worker is idle.
func (q *queue) takeSlot(ctx context.Context, wait *slotWait) bool {
	for ctx.Err() == nil {
		select {
		case q.slots <- struct{}{}:
			wait.othersIdle = false
			return true
		default:
		}
		if wait.othersIdle {
			break
		}
		if wait.nextCheck == nil && q.pool != nil {
			wait.interval = min(max(2*wait.interval, firstIdleCheck), longestIdleCheck)
			wait.nextCheck = time.After(wait.interval)
		}
		select {
		case q.slots <- struct{}{}:
			return true
		case <-wait.nextCheck:
			wait.nextCheck, wait.othersIdle = nil, q.othersIdle(ctx)
		case <-ctx.Done():
		}
	}
	return false
}

// othersIdle reports whether another worker has a pull open. If that cannot be learned, the hints stay here.
func (q *queue) othersIdle(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, longestIdleCheck)
	defer cancel()
	own := q.openPulls.Load()
	consumer, err := q.worker.Namespace.Ready.Consumer(ctx, kindConsumerName(q.pool.kind))
	if err != nil {
		return false
	}
	info := consumer.CachedInfo()
	return !info.Paused && int64(info.NumWaiting) > max(own, q.openPulls.Load())
}

// requeue stores hints in READY again, one to a message so that they spread over the workers.
// It returns what they are to be settled with: if it fails, their whole parcel goes back.
func (q *queue) requeue(ctx context.Context, hints []hint.Hint) error {
	if ctx.Err() != nil {
		return errGiveBack
	}
	sender, err := pipeline.New(q.worker.Namespace.Conn)
	if err != nil {
		return errGiveBack
	}
	defer sender.Close()
	msgs := make([]*nats.Msg, len(hints))
	for i := range hints {
		msgs[i] = &nats.Msg{Subject: q.subject, Data: hint.Encode(hints[i : i+1])}
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	if _, err := sender.SendAll(ctx, msgs); err != nil {
		return errGiveBack
	}
	return nil
}

// start deals with a hint in the slot that was taken for it.
func (q *queue) start(work *sync.WaitGroup, t *ticket) {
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
