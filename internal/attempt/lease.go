package attempt

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

const (
	renewalsPerLease = 3
	// leastPatience is the least time given to a renewal. A lease that has run out
	// can still be renewed if no one has taken the action back.
	leastPatience = time.Second
)

// lease is the state of an attempt's renewals. No goroutine waits for them, so a short attempt costs only an alarm.
type lease struct {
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

func (a *Running) startRenewing(end context.CancelCauseFunc) {
	a.mu.Lock()
	a.end, a.until = end, a.LeaseUntil
	overdue := !a.runner.Clock.Now().Before(a.renewAt())
	a.setAlarm()
	a.mu.Unlock()
	// A claim whose answer was slow may already be lost, or asked to stop.
	if a.asked.Load() || overdue {
		a.renew()
	}
}

func (a *Running) renewUntilDeadline(handler context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timesOutAt, _ = handler.Deadline()
}

func (a *Running) stopRenewing() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.end = nil
	a.stopAlarm()
}

func (a *Running) renewAt() time.Time {
	return a.until.Add(a.runner.Lease/renewalsPerLease - a.runner.Lease)
}

func (a *Running) setAlarm() {
	if a.stopAlarm != nil {
		a.stopAlarm()
	}
	a.stopAlarm = a.runner.Clock.At(a.renewAt(), a.renewSoon)
}

func (a *Running) renewSoon() {
	if !a.asked.Swap(true) {
		go a.renew()
	}
}

func (a *Running) renew() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.end == nil {
		return
	}
	a.asked.Store(false)
	// A handler that ignores its timeout must not hold the action for ever.
	// The cause of its context does not show a timeout that came after a stop, so the time is compared.
	if a.timesOutAt.IsZero() || time.Now().Before(a.timesOutAt) {
		_, _ = a.progress(rules.Progress{})
	}
}

// Save records progress, or the end of the chance to undo. It works also after
// the handler's context has ended, so that a finished step is not forgotten.
func (a *Running) Save(ctx context.Context, data []byte, endUndo bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(a.runner.Lease, leastPatience))
	defer cancel()
	progress, err := a.runner.Store.Coder.EncodeProgress(ctx, a.token.Kind, a.token.Key, data)
	if err != nil {
		return err
	}
	progress.EndUndo = endUndo
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.end == nil {
		return rules.ErrLeaseLost
	}
	stopping, err := a.progress(progress)
	if stopping && endUndo {
		return ErrStopped
	}
	return err
}

// progress renews the lease, and ends the handler's context if a stop was asked for. A lease that cannot
// be renewed before it runs out counts as lost, since another worker may be running the action by then.
func (a *Running) progress(progress rules.Progress) (stopping bool, err error) {
	ctx, cancel := context.WithTimeout(a.recording, max(a.until.Sub(a.runner.Clock.Now()), leastPatience))
	defer cancel()
	record, err := a.runner.Renew(ctx, a.token, a.last, progress)
	if invalid(err) {
		return false, err
	} else if err != nil {
		a.end(rules.ErrLeaseLost)
		return false, errors.Join(rules.ErrLeaseLost, err)
	}
	renewed, _ := record.Timeline.Attempt(a.token.Claim)
	a.last, a.until = record, renewed.LeaseUntil
	a.setAlarm()
	if renewed.Stopping {
		a.end(ErrStopped)
	}
	return renewed.Stopping, nil
}
