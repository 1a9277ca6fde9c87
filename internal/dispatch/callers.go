package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/clock"
)

const (
	// pullSlots bounds the claims that are under way for one kind's callers.
	pullSlots = 1024
	// maxCallers bounds the calls that wait for one kind.
	maxCallers = 10_000
	// callerPatience is how long a hint whose caller has left waits for another, before it goes back for other processes.
	callerPatience = 250 * time.Millisecond
	// longestLinger is how long a caller that takes no more waits for the claims that are under way for it.
	longestLinger = 2 * time.Second
)

var (
	// ErrTooManyCallers says that a kind has as many waiting claims as this process takes.
	ErrTooManyCallers = errors.New("unless: too many claims are waiting for this kind")
	errNoCaller       = errors.New("no worker is waiting")
)

// callers has the claims that wait for a kind whose workers pull. The kind's gate has as many slots as they want jobs,
// so the queue takes hints only while someone waits, and a slot lasts until its job has been handed over.
type callers struct {
	resize func(slots int)
	lease  time.Duration
	// open ends with the run, or when the kind is no longer pulled.
	open    context.Context
	dismiss context.CancelFunc

	mu      sync.Mutex
	waiting []*caller
	// arrived is closed, and replaced, when a caller has room again.
	arrived chan struct{}
}

type caller struct {
	// room is how many more jobs it takes, and reserved how many are being claimed for it.
	room, reserved int
	jobs           []attempt.Job
	// closed says that it takes no more, and left that it no longer waits for those reserved.
	closed, left bool
	changed      clock.Bell
}

// update is called after each change, with the lock held.
func (cs *callers) update() {
	cs.waiting = slices.DeleteFunc(cs.waiting, func(c *caller) bool { return c.closed && c.reserved == 0 })
	cs.resize(cs.wanted())
}

func (cs *callers) wanted() (slots int) {
	for _, c := range cs.waiting {
		if slots += c.reserved; !c.closed {
			slots += c.room
		}
	}
	return slots
}

func (cs *callers) idle() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.wanted() == 0
}

func (cs *callers) wakeSlots() {
	close(cs.arrived)
	cs.arrived = make(chan struct{})
}

// await returns up to most jobs: as soon as it has one and no other is being claimed for it, or when either channel is closed.
// If the context ends first, it returns that error, and the caller must release the jobs.
func (cs *callers) await(ctx context.Context, most int, waitOver, stopping <-chan struct{}) ([]attempt.Job, error) {
	c := &caller{room: most, changed: clock.NewBell()}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.waiting) >= maxCallers {
		return nil, ErrTooManyCallers
	}
	cs.waiting = append(cs.waiting, c)
	cs.update()
	cs.wakeSlots()
	var lingered <-chan time.Time
	for !c.left && ctx.Err() == nil && (!c.closed || c.reserved > 0) {
		if lingered == nil && len(c.jobs) > 0 {
			// The leases of its jobs are running, and nothing renews them until the worker has them.
			lingered = time.After(min(cs.lease/remoteRenewals, longestLinger))
		} else if lingered == nil && c.closed {
			lingered = time.After(longestLinger)
		}
		cs.mu.Unlock()
		late := false
		select {
		case <-lingered:
			late = true
		case <-c.changed:
		case <-waitOver:
			waitOver, stopping = nil, nil
		case <-stopping:
			waitOver, stopping = nil, nil
		case <-ctx.Done():
		}
		cs.mu.Lock()
		if c.left = late; waitOver == nil {
			c.closed = true
			cs.update()
		}
	}
	c.closed, c.left = true, true
	cs.update()
	return c.jobs, ctx.Err()
}

// reserve finds the caller that has waited longest. It must be followed by [callers.settle].
func (cs *callers) reserve(ctx context.Context) (*caller, error) {
	var patience <-chan time.Time
	for {
		cs.mu.Lock()
		arrived := cs.arrived
		if i := slices.IndexFunc(cs.waiting, func(c *caller) bool { return !c.closed && c.room > 0 }); i >= 0 {
			c := cs.waiting[i]
			c.room--
			c.reserved++
			cs.mu.Unlock()
			return c, nil
		}
		cs.mu.Unlock()
		if patience == nil {
			patience = time.After(callerPatience)
		}
		select {
		case <-arrived:
		case <-patience:
			return nil, errNoCaller
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// settle ends a reservation, with a job or with nil. It reports whether the caller has taken the job.
func (cs *callers) settle(c *caller, job *attempt.Job) (taken bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.reserved--
	if taken = job != nil && !c.left; taken {
		c.jobs, c.closed = append(c.jobs, *job), true
	} else if job == nil {
		c.room++
		cs.wakeSlots()
	}
	cs.update()
	c.changed.Ring()
	return taken
}
