package admission

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

const (
	// pauseCacheLife is how long a process trusts what it last read about a pause.
	pauseCacheLife   = 100 * time.Millisecond
	pauseTroubleLife = 5 * time.Second
)

// ErrPaused refuses a start because its kind is paused.
var ErrPaused = errors.New("the kind is paused")

// pauseCache is read only before a start, so a kind that is idle asks nothing of the broker.
type pauseCache struct {
	controller *Controller
	kind       string

	mu sync.Mutex
	// verdict is from the last read, which began at askedAt.
	verdict error
	askedAt time.Time
	// busyReadOn is the number of the connection, from 1, on which the kind's busy time was last read. Nudges tell of any change since.
	busyReadOn uint64
}

// SetPaused stores a kind's pause. A pause then waits until no process's cache can be older than it.
func (c *Controller) SetPaused(ctx context.Context, kind string, paused bool) error {
	var value []byte
	if paused {
		value = []byte("paused")
	}
	err := retry.Do(ctx, func(ctx context.Context) error {
		_, err := c.Control.Put(ctx, broker.PauseKey(kind), value)
		return err
	})
	if paused && err == nil {
		return retry.Pause(ctx, pauseCacheLife)
	}
	return err
}

// check returns nil only if a read that began at most maxAge before this call found no pause.
func (p *pauseCache) check(ctx context.Context, maxAge time.Duration) error {
	oldest := time.Now().Add(-maxAge)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.askedAt.Before(oldest) {
		p.askedAt = time.Now()
		p.verdict = p.read(ctx)
	}
	return p.verdict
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
