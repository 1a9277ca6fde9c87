package listen

import (
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/eventlog"
)

// NewSmallHub keeps about so many entries, has one reader for catching up, and trusts silence for good.
func NewSmallHub(log *eventlog.Store, entries int) *Hub {
	h := NewHub(log)
	h.recentBytes = entries * (entryBytes + eventBytes)
	h.catchUps = semaphore.NewWeighted(1)
	h.recheck = time.Hour
	return h
}

// CatchingUp reports whether the follower has a reader of its own.
func (f *Follower) CatchingUp() bool { return f.places[0].own != nil }

// Head returns how far the first shard's reader has come.
func (f *Follower) Head() uint64 {
	r := f.places[0].reader
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.head.Seq
}
