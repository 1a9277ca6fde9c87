package server

import (
	"context"
	"sync"
	"time"

	"github.com/unless/unless/server/internal/why"
)

const (
	// A kind's obstacles are read again in the background once they are as old as the first, and are believed
	// until the second. A read ends between the two, so no command of a steady flow waits for one.
	obstaclesRefreshAfter = 500 * time.Millisecond
	obstaclesTrustFor     = 2 * time.Second
	// obstaclesReadShare divides the timeout of other reads, which gives a second.
	obstaclesReadShare = 10
	// maxCachedKinds bounds the cache, since a caller can name any kind.
	maxCachedKinds = 4096
)

// cachedObstacles has a kind's obstacles, and the shards that are held.
type cachedObstacles struct {
	why.Obstacles
	held map[int]bool
}

// obstacleCache spares commands a request to the broker each. Its zero value is ready for use.
type obstacleCache struct {
	mu    sync.Mutex
	kinds map[string]*cacheEntry
}

type cacheEntry struct {
	found  cachedObstacles
	readAt time.Time
	// reading is nil unless a read is under way, and is closed at its end.
	reading chan struct{}
}

// get returns a kind's obstacles as read has lately found them.
func (c *obstacleCache) get(ctx context.Context, kind string, read func(kind string) cachedObstacles) cachedObstacles {
	c.mu.Lock()
	entry := c.entry(kind)
	age := time.Since(entry.readAt)
	if age >= obstaclesRefreshAfter && entry.reading == nil {
		entry.reading = make(chan struct{})
		go func() { c.keep(entry, read(kind)) }()
	}
	found, reading := entry.found, entry.reading
	c.mu.Unlock()
	if age < obstaclesTrustFor {
		return found
	}

	select {
	case <-reading:
	case <-ctx.Done():
		return cachedObstacles{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return entry.found
}

// entry is called with the lock held.
func (c *obstacleCache) entry(kind string) *cacheEntry {
	if entry := c.kinds[kind]; entry != nil {
		return entry
	}
	if c.kinds == nil || len(c.kinds) >= maxCachedKinds {
		c.kinds = map[string]*cacheEntry{}
	}
	c.kinds[kind] = &cacheEntry{}
	return c.kinds[kind]
}

func (c *obstacleCache) keep(entry *cacheEntry, found cachedObstacles) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry.found = found
	entry.readAt = time.Now()
	close(entry.reading)
	entry.reading = nil
}

// forget makes the next get wait for a read that begins after this call.
func (c *obstacleCache) forget(kind string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.kinds, kind)
}
