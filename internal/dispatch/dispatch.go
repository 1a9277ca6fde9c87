package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/timers/hint"
)

// Hints that wait for a slot make their queue look for an idle worker, at intervals that double between these.
const (
	firstIdleCheck   = 50 * time.Millisecond
	longestIdleCheck = time.Second
)

var errStaleRead = errors.New("the log was read from before the hint")

// slotWait is the state of a backlog that has had to wait for a slot.
type slotWait struct {
	interval  time.Duration
	nextCheck <-chan time.Time
	// othersIdle says that another worker had a free slot, and that this one has had none since.
	othersIdle bool
}

// dispatchLoop gives each hint that has arrived a slot, or hands it to a worker that has one.
func (q *queue) dispatchLoop(ctx context.Context) {
	// Once one hint has waited for a slot, so have all that are behind it, in whichever batch.
	waited, wait := false, slotWait{}
	for b := range q.arrived {
		for rest := b.hints; len(rest) > 0; {
			if q.isFair() {
				q.forward(ctx, b, rest)
				break
			}
			waited = waited || q.gate.RateLimited() || q.gate.Free() == 0
			done := 1
			if q.takeSlot(ctx, &wait) {
				q.serveHint(b, rest[0], waited)
			} else if q.isFair() {
				continue
			} else {
				done = len(rest)
				err := q.requeue(ctx, rest)
				for _, h := range rest {
					q.settle(b, h, err)
				}
			}
			if rest = rest[done:]; q.backlog.Add(-int64(done)) == 0 {
				waited, wait = false, slotWait{}
				q.canPull.Ring()
			}
		}
	}
}

// takeSlot waits for a slot. It gives up when the context ends, when another worker is idle, or when the queue goes fair.
func (q *queue) takeSlot(ctx context.Context, wait *slotWait) bool {
	for ctx.Err() == nil {
		select {
		case q.gate.Acquire() <- struct{}{}:
			wait.othersIdle = false
			return true
		default:
		}
		if wait.othersIdle {
			break
		}
		if wait.nextCheck == nil && q.kind.runner != nil {
			wait.interval = min(max(2*wait.interval, firstIdleCheck), longestIdleCheck)
			wait.nextCheck = time.After(wait.interval)
		}
		select {
		case q.gate.Acquire() <- struct{}{}:
			return true
		case <-q.wentFair:
			return false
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
	consumer, err := q.worker.Ready.Consumer(ctx, q.consumer)
	if err != nil {
		return false
	}
	info := consumer.CachedInfo()
	return !info.Paused && int64(info.NumWaiting) > max(own, q.openPulls.Load())
}

// requeue stores hints in READY again, one to a message so that they spread over the workers.
// It returns what they are to be settled with: if it fails, their whole batch goes back.
func (q *queue) requeue(ctx context.Context, hints []hint.Hint) error {
	if ctx.Err() != nil {
		return errGiveBack
	}
	sender, err := pipeline.New(q.worker.JS.Conn())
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

// serveHint deals with a hint in the slot that was taken for it. Waited says that the hint sat in this process for a while.
// With a rate limit, the dispatch loop itself waits for admission, so that hints start in order and reserve one start at a time.
func (q *queue) serveHint(b *batch, h hint.Hint, waited bool) {
	var next func()
	slot := q.takenSlot()
	q.serving.Add(1)
	if q.gate.RateLimited() {
		next = q.prepare(b, h, slot, waited)
	}
	q.run.work.Go(func() {
		defer q.endServing(slot)
		if next == nil {
			next = q.prepare(b, h, slot, waited)
		}
		next()
	})
}

func (q *queue) endServing(slot *admission.Slot) {
	q.worker.finished.Add(1)
	q.serving.Add(-1)
	slot.Close()
}

// takenSlot returns the slot that the caller has just acquired.
func (q *queue) takenSlot() *admission.Slot {
	taken := time.Now()
	return &admission.Slot{Gate: q.gate, Freed: func() {
		q.quickSlots.Store(time.Since(taken) < firstIdleCheck)
		if q.backlog.Load() == 0 || q.mayPull() {
			q.canPull.Ring()
		}
		if client := q.client.Load(); client != nil {
			client.Report()
		}
	}}
}

// prepare reads a hint's timeline and, if its action is due, waits for admission. It returns the rest of the work.
//
// A hint may be all that will ever start its action. So it is settled without an error only after
// a write, which makes hints of its own, or when the log shows that the hint is no longer needed.
func (q *queue) prepare(b *batch, h hint.Hint, slot *admission.Slot, waited bool) (next func()) {
	ctx := q.run.taking
	seen, due, err := q.resolve(ctx, h)
	if !due || err != nil {
		return func() { q.settle(b, h, err) }
	}
	if q.kind.runner == nil {
		return func() { q.settle(b, h, q.worker.Operations.Upkeep(ctx, seen)) }
	}
	start, refusal := q.gate.Admit(ctx, waited)
	if refusal != nil {
		return func() { q.settle(b, h, refusal) }
	}
	return func() {
		q.start(seen, 0, attempt.Hooks{
			AfterClaim:   func(record eventlog.Record, err error) { q.settle(b, h, claimResult(h, record, err)) },
			BeforeStart:  func(ctx context.Context) error { return q.gate.Confirm(ctx, start) },
			AfterHandler: slot.HandlerReturned,
		})
	}
}

// resolve reads a hint's timeline, and reports whether this hint is to start what is due on it.
func (q *queue) resolve(ctx context.Context, h hint.Hint) (seen eventlog.Record, due bool, err error) {
	// A cached record could spend a rate limit on an action that was cancelled elsewhere.
	seen, due, err = q.worker.Store.ResolveHint(ctx, h, !q.gate.RateLimited())
	if due && err == nil && q.kind.runner != nil {
		misplaced, err := q.misplaced(ctx, h, seen)
		if misplaced || err != nil {
			return seen, !misplaced, err
		}
		// The claim would be refused too, but only after it had used a turn of the rate limit.
		return seen, true, q.worker.Store.CheckRoomToStart(ctx, seen)
	}
	return seen, due, err
}

// claimResult gives the error with which a hint is settled after its claim.
// If nothing was due, only a record that is newer than the hint proves that the hint is no longer needed.
func claimResult(h hint.Hint, record eventlog.Record, err error) error {
	switch {
	case !errors.Is(err, rules.ErrNothingDue):
		return err
	case record.Seq <= h.Seq:
		return errStaleRead
	}
	return nil
}
