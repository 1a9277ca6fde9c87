package dispatch

import (
	"context"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/timers/hint"
)

// Offer takes a due hint that has not been through READY, if its action can start at once and would overtake none.
// It does not wait. If it takes the hint, another goroutine calls settled: with an error if the hint is still needed.
func (w *Worker) Offer(h hint.Hint, settled func(error)) (taken bool) {
	// The lock keeps the run from ending before it counts this work.
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run == nil {
		return false
	}
	q := w.run.byKind[h.Kind()]
	if q == nil || q.callers != nil || q.isFair() || !q.keepsUp() || !q.gate.AcquireNow() {
		return false
	}
	slot := q.takenSlot()
	q.serving.Add(1)
	q.run.work.Go(func() {
		defer q.endServing(slot)
		seen, due, err := q.resolve(q.run.taking, h)
		if due && err == nil {
			err = q.gate.AdmitNow(q.run.taking)
		}
		if !due || err != nil {
			settled(err)
			return
		}
		q.start(seen, 0, attempt.Hooks{
			AfterClaim:   func(record eventlog.Record, err error) { settled(claimResult(h, record, err)) },
			BeforeStart:  func(context.Context) error { return nil },
			AfterHandler: slot.HandlerReturned,
		})
	})
	return true
}

// keepsUp reports whether no hint waits, here or in READY, as far as the queue knows.
func (q *queue) keepsUp() bool {
	return q.backlog.Load() == 0 && q.openPulls.Load() > 0 && !q.moreInReady.Load()
}
