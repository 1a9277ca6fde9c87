package dispatch

import (
	"context"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// While claims are slow, this many offers for each may wait for a slot. READY's writes would make the claims slower still.
	offersPerClaim = 16
	// offerCheck is how often a waiting offer looks whether handlers have the slots by now, in which case other workers should get it.
	offerCheck = 50 * time.Millisecond
)

// Offer takes a due hint that has not been through READY, if its action can start soon and would overtake none.
// It does not wait. If it takes the hint, another goroutine calls settled: with an error if the hint is still needed.
func (w *Worker) Offer(h hint.Hint, settled func(error)) (taken bool) {
	// The lock keeps the run from ending before it counts this work.
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run == nil {
		return false
	}
	q := w.run.byKind[h.Kind()]
	if q == nil || q.callers != nil || q.isFair() || !q.keepsUp() || !q.gate.Unthrottled() {
		return false
	}
	select {
	case q.gate.Acquire() <- struct{}{}:
		q.run.work.Go(q.serveOffer(h, settled))
		return true
	default:
	}
	if !q.claimsHoldSlots() || q.offersWaiting.Load() >= offersPerClaim*q.offersClaiming.Load() {
		return false
	}
	q.offersWaiting.Add(1)
	q.run.work.Go(func() {
		if q.awaitSlotForOffer() {
			q.serveOffer(h, settled)()
		} else {
			settled(errGiveBack)
		}
	})
	return true
}

func (q *queue) claimsHoldSlots() bool { return 2*q.offersClaiming.Load() > int64(q.gate.Size()) }

func (q *queue) awaitSlotForOffer() bool {
	defer q.offersWaiting.Add(-1)
	for waiting := true; waiting; waiting = q.claimsHoldSlots() {
		select {
		case q.gate.Acquire() <- struct{}{}:
			return true
		case <-time.After(offerCheck):
		case <-q.wentFair:
			return false
		case <-q.run.taking.Done():
			return false
		}
	}
	return false
}

// serveOffer counts the slot that the caller has just acquired, and returns the work to do in it.
func (q *queue) serveOffer(h hint.Hint, settled func(error)) func() {
	slot := q.takenSlot()
	q.serving.Add(1)
	q.offersClaiming.Add(1)
	settle := func(err error) {
		q.offersClaiming.Add(-1)
		settled(err)
	}
	return func() {
		defer q.endServing(slot)
		seen, due, err := q.resolve(q.run.taking, h)
		if due && err == nil {
			err = q.gate.AdmitNow(q.run.taking)
		}
		if !due || err != nil {
			settle(err)
			return
		}
		q.start(seen, 0, attempt.Hooks{
			AfterClaim:   func(record eventlog.Record, err error) { settle(claimResult(h, record, err)) },
			BeforeStart:  func(context.Context) error { return nil },
			AfterHandler: slot.HandlerReturned,
		})
	}
}

// keepsUp reports whether no hint waits, here or in READY, as far as the queue knows.
func (q *queue) keepsUp() bool {
	return q.backlog.Load() == 0 && q.openPulls.Load() > 0 && !q.moreInReady.Load()
}
