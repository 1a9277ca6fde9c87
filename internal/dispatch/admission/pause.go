package admission

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
)

const (
	// pauseCacheLife is how long a process trusts what it last read about a pause.
	pauseCacheLife = 100 * time.Millisecond
	// pausePatience is how long a read of it may take: long enough for a broker that is only busy.
	pausePatience    = time.Second
	pauseTroubleLife = 5 * time.Second
)

// ErrPaused refuses a start because its kind is paused.
var ErrPaused = errors.New("the kind is paused")

type pauseCache struct {
	controller *Controller
	kind       string

	mu     sync.Mutex
	paused bool
	// err is from the last read, which began at askedAt.
	err     error
	askedAt time.Time
	// It is read again once either clock has moved on, as a test's may stand still or jump.
	readAt, readAtReal time.Time
}

// SetPaused stores a kind's pause. This process's gates obey at once, and the others' when their caches expire, which a pause waits for.
func (c *Controller) SetPaused(ctx context.Context, kind string, paused bool) error {
	var mark []byte
	if paused {
		mark = []byte("paused")
	}
	err := retry.Do(ctx, func(ctx context.Context) error {
		_, err := c.Control.Put(ctx, broker.PauseKey(kind), mark)
		return err
	})
	if found, ok := c.pauses.Load(kind); ok && err == nil {
		cache := found.(*pauseCache)
		cache.mu.Lock()
		cache.readAt, cache.askedAt = time.Time{}, time.Time{}
		cache.mu.Unlock()
	}
	if paused && err == nil {
		return retry.Pause(ctx, pauseCacheLife)
	}
	return err
}

// Paused reads whether a kind is paused.
func (c *Controller) Paused(ctx context.Context, kind string) (bool, error) {
	return retry.Get(ctx, func(ctx context.Context) (bool, error) {
		mark, _, err := kv.Load(ctx, c.Control, broker.PauseKey(kind))
		return len(mark) > 0, err
	})
}

func (c *Controller) cachePause(kind string) *pauseCache {
	cache := &pauseCache{controller: c, kind: kind}
	c.pauses.Store(kind, cache)
	return cache
}

// recent is a cached [Controller.Paused], which keeps to its last answer while the bucket cannot be read.
func (p *pauseCache) recent(ctx context.Context) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.controller.Clock.Now().Sub(p.readAt).Abs() >= pauseCacheLife || time.Since(p.readAtReal) >= pauseCacheLife {
		p.read(ctx)
	}
	return p.paused
}

// check returns nil only if no pause is in force whose [Controller.SetPaused] returned before this call.
func (p *pauseCache) check(ctx context.Context) error {
	oldest := time.Now().Add(-pauseCacheLife)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.askedAt.Before(oldest) {
		p.read(ctx)
	}
	if p.paused {
		return ErrPaused
	}
	return p.err
}

func (p *pauseCache) read(ctx context.Context) {
	c := p.controller
	brief, cancel := context.WithTimeout(ctx, pausePatience)
	defer cancel()
	p.askedAt = time.Now()
	paused, err := c.Paused(brief, p.kind)
	if err == nil {
		p.paused = paused
	} else {
		err = fmt.Errorf("cannot be read, so the last answer holds: %w", err)
	}
	if ctx.Err() == nil {
		c.Health.ReportFor(ctx, pauseTroubleLife, health.Queue, "the pause of kind "+p.kind, err)
	}
	p.err, p.readAt, p.readAtReal = err, c.Clock.Now(), time.Now()
}
