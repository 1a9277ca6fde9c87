// Package listen lets all who wait for news of the log share one reader of each shard. A [Follower] gets
// every event in order, and [Hub.Watch] gets the changes of one key.
package listen

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/eventlog"
)

const (
	// linger is how long a reader outlasts its last listener. Waits that follow each other
	// would otherwise make and delete a consumer each.
	linger = time.Second
	// recentBytes bounds the entries that the readers keep for their followers, in all shards together.
	recentBytes = 16 << 20
	// maxCatchUps bounds the readers that followers have of their own.
	maxCatchUps = 32
)

// Hub has the shared readers of one process. A shard is read only while someone listens to it.
// It is safe for concurrent use.
type Hub struct {
	log *eventlog.Store
	// recentBytes is one shard's share.
	recentBytes int
	recheck     time.Duration

	reads, catchUps *semaphore.Weighted
	// queued counts those who wait for one of catchUps.
	queued atomic.Int64

	mu sync.Mutex
	// readers has nil for a shard that is not being read.
	readers []*reader
}

// NewHub returns a hub that nobody listens to. It needs no Close.
func NewHub(log *eventlog.Store) *Hub {
	return &Hub{
		log: log, recentBytes: recentBytes / log.Shards(), recheck: recheck,
		reads: semaphore.NewWeighted(readsAtOnce), catchUps: semaphore.NewWeighted(maxCatchUps),
		readers: make([]*reader, log.Shards()),
	}
}

// join returns a shard's reader, which will meet every record that is written from now on. The caller must leave it.
func (h *Hub) join(ctx context.Context, shard int) (*reader, error) {
	h.mu.Lock()
	r := h.readers[shard]
	if r == nil || r.ctx.Err() != nil {
		r = startReader(h.log, shard, h.recentBytes)
		h.readers[shard] = r
	}
	r.listeners++
	if r.idle != nil {
		r.idle.Stop()
	}
	h.mu.Unlock()

	select {
	case <-r.begun:
		return r, nil
	case <-r.ctx.Done():
		h.leave(r)
		return nil, context.Cause(r.ctx)
	case <-ctx.Done():
		h.leave(r)
		return nil, ctx.Err()
	}
}

func (h *Hub) leave(r *reader) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r.listeners--
	if r.listeners == 0 {
		r.idle = time.AfterFunc(linger, func() { h.stopIfIdle(r) })
	}
}

func (h *Hub) stopIfIdle(r *reader) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.listeners > 0 {
		return
	}
	r.stop(nil)
	if h.readers[r.shard] == r {
		h.readers[r.shard] = nil
	}
}
