package admission

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

const (
	// pauseCacheLife is how long a process trusts what it last read about a pause.
	pauseCacheLife = 100 * time.Millisecond
	// pauseMargin is for a handler that has just passed its last check to begin.
	pauseMargin      = 100 * time.Millisecond
	pauseTroubleLife = 5 * time.Second
)

// ErrPaused refuses a start because its kind is paused.
var ErrPaused = errors.New("the kind is paused")

// pauseCache is read only before a start, so a kind that is idle asks nothing of the broker.
type pauseCache struct {
	controller *Controller
	kind       string

	last atomic.Pointer[pauseRead]
	// reading is held for a read, and guards the rest.
	reading sync.Mutex
	// busyReadOn is the number of the connection, from 1, on which the kind's busy time was last read. Nudges tell of any change since.
	busyReadOn uint64
}

// SetPaused stores a kind's pause. A pause then waits until no process's cache can be older than it.
func (c *Controller) SetPaused(ctx context.Context, kind string, paused bool) error {
	if err := c.Namespace.CheckOpen(ctx); err != nil {
		return err
	}
	var value []byte
	if paused {
		value = []byte("paused")
	}
	err := retry.Do(ctx, func(ctx context.Context) error {
		_, err := c.Control.Put(ctx, broker.PauseKey(kind), value)
		return err
	})
	if err == nil {
		// A final backup that has begun meanwhile may lack the change.
		err = c.Namespace.CheckOpen(ctx)
	}
	if paused && err == nil {
		return retry.Pause(ctx, pauseCacheLife+pauseMargin)
	}
	return err
}

type pauseRead struct {
	askedAt time.Time
	verdict error
}

// check returns nil only if a read that began at most maxAge before this call found no pause.
func (p *pauseCache) check(ctx context.Context, maxAge time.Duration) error {
	now := time.Now()
	last := p.last.Load()
	if last != nil && now.Sub(last.askedAt) < maxAge {
		// One caller reads ahead, so that in a steady flow the others never wait.
		if now.Sub(last.askedAt) < maxAge/2 || !p.reading.TryLock() {
			return last.verdict
		}
	} else {
		p.reading.Lock()
	}
	defer p.reading.Unlock()
	if newer := p.last.Load(); newer != last && now.Sub(newer.askedAt) < maxAge {
		return newer.verdict
	}
	next := &pauseRead{askedAt: time.Now()}
	next.verdict = p.read(ctx)
	// A read that its caller has cut short says nothing to the others.
	if ctx.Err() == nil {
		p.last.Store(next)
	}
	return next.verdict
}

func (p *pauseCache) read(ctx context.Context) error {
	c := p.controller
	brief, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	paused, err := c.Namespace.Paused(brief, p.kind)
	if connection := c.Conn.Stats().Reconnects + 1; err == nil && p.busyReadOn != connection {
		if err = c.LoadBusy(brief, p.kind); err == nil {
			p.busyReadOn = connection
		}
	}
	if err != nil {
		err = fmt.Errorf("cannot be read, so its actions wait: %w", err)
	}
	if ctx.Err() == nil {
		c.Namespace.Health.ReportFor(ctx, pauseTroubleLife, health.Queue, "the pause of kind "+p.kind, err)
	}
	if err == nil && paused {
		return ErrPaused
	}
	return err
}
