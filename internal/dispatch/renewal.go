package dispatch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

const (
	renewalsPerLease = 3
	// lastChance is the least time given to a renewal. A lease that has run out
	// can still be renewed if no one has taken the action back.
	lastChance = time.Second
)

// renewal keeps an attempt's lease alive. An attempt that ends soon costs it only an alarm.
type renewal struct {
	// asked says that a renewal is waiting for the lock, or for the claim to be known.
	asked atomic.Bool

	// mu is held across a write, so that the ending is written after every renewal.
	mu    sync.Mutex
	until time.Time
	// last is the attempt's latest write.
	last eventlog.Record
	// end is set from the claim to the ending. It ends the handler's context.
	end context.CancelCauseFunc
	// timesOutAt is in real time. It is zero until the handler starts, or if it has no timeout.
	timesOutAt time.Time
	stopAlarm  func()
}

func (a *Attempt) holdLease(end context.CancelCauseFunc) {
	a.mu.Lock()
	a.end, a.until = end, a.LeaseUntil
	overdue := !a.pool.worker.Clock.Now().Before(a.renewAt())
	a.setAlarm()
	a.mu.Unlock()
	// A claim whose answer was slow may already be lost, or asked to stop.
	if a.asked.Load() || overdue {
		a.renew()
	}
}

func (a *Attempt) renewUntilDeadline(handler context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timesOutAt, _ = handler.Deadline()
}

func (a *Attempt) releaseLease() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.end = nil
	a.stopAlarm()
}

func (a *Attempt) renewAt() time.Time {
	lease := a.pool.worker.Lease
	return a.until.Add(lease/renewalsPerLease - lease)
}

func (a *Attempt) setAlarm() {
	if a.stopAlarm != nil {
		a.stopAlarm()
	}
	a.stopAlarm = a.pool.worker.Clock.At(a.renewAt(), a.renewSoon)
}

func (a *Attempt) renewSoon() {
	if !a.asked.Swap(true) {
		go a.renew()
	}
}

func (a *Attempt) renew() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.end == nil {
		return
	}
	a.asked.Store(false)
	// A handler that ignores its timeout must not hold the action for ever.
	// Its context cannot tell, as a stop may have ended that first.
	if !a.timesOutAt.IsZero() && !time.Now().Before(a.timesOutAt) {
		return
	}
	_, _ = a.progress(nil, false)
}

// Save records progress, or the end of the chance to undo. It works also after
// the handler's context has ended, so that a finished step is not forgotten.
func (a *Attempt) Save(data []byte, endUndo bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.end == nil {
		return rules.ErrLeaseLost
	}
	stopping, err := a.progress(data, endUndo)
	if stopping && endUndo {
		return ErrStopped
	}
	return err
}

// progress renews the lease, and ends the handler's context if the lease is lost or a stop was asked for.
func (a *Attempt) progress(data []byte, endUndo bool) (stopping bool, err error) {
	w := a.pool.worker
	ctx, cancel := context.WithTimeout(a.shift.recording, max(a.until.Sub(w.Clock.Now()), lastChance))
	defer cancel()
	command := rules.Progress{Claim: a.claim, Lease: w.Lease, Data: data, EndUndo: endUndo}
	for backoff := (retry.Backoff{}); ; {
		record, _, err := w.Store.ExecuteAfter(ctx, a.last, command)
		if _, refused := errors.AsType[*action.InputError](err); refused {
			return false, err
		}
		if err == nil {
			renewed, _ := record.Timeline.Attempt(a.claim)
			a.last, a.until = record, renewed.LeaseUntil
			a.setAlarm()
			if renewed.Stopping {
				a.end(ErrStopped)
			}
			return renewed.Stopping, nil
		}
		if errors.Is(err, rules.ErrLeaseLost) || backoff.Wait(ctx) != nil {
			a.end(rules.ErrLeaseLost)
			return false, errors.Join(rules.ErrLeaseLost, err)
		}
	}
}
