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
	mu     sync.Mutex
	paused bool
	// It is read again once either clock has moved on, as a test's may stand still or jump.
	readAt, readAtReal time.Time
}

// SetPaused stores a kind's pause. This process's gates obey at once, and the others' when their caches expire.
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
		defer cache.mu.Unlock()
		cache.readAt = time.Time{}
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

// cachePause returns a cached [Controller.Paused], which keeps to its last answer while the bucket cannot be read.
func (c *Controller) cachePause(kind string) func(context.Context) bool {
	cache := &pauseCache{}
	c.pauses.Store(kind, cache)
	return func(ctx context.Context) bool {
		cache.mu.Lock()
		defer cache.mu.Unlock()
		if c.Clock.Now().Sub(cache.readAt).Abs() >= pauseCacheLife || time.Since(cache.readAtReal) >= pauseCacheLife {
			brief, cancel := context.WithTimeout(ctx, pausePatience)
			defer cancel()
			paused, err := c.Paused(brief, kind)
			if err == nil {
				cache.paused = paused
			} else {
				err = fmt.Errorf("cannot be read, so the last answer holds: %w", err)
			}
			if ctx.Err() == nil {
				c.Health.ReportFor(ctx, pauseTroubleLife, health.Queue, "the pause of kind "+kind, err)
			}
			cache.readAt, cache.readAtReal = c.Clock.Now(), time.Now()
		}
		return cache.paused
	}
}
