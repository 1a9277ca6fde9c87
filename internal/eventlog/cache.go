package eventlog

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/unless/unless/internal/timers/hint"
)

const (
	// cacheBytes bounds the memory of a store's cache, over all shards.
	cacheBytes = 64 << 20
	// restingShare gives the timelines that rest a small part of it, so that they cannot push out those that will be
	// written again.
	restingShare = 16
	dueSoon      = 5 * time.Minute
	// cachedOverhead is about what an entry takes beside its body.
	cachedOverhead = 240
	largestCached  = 64 << 10
)

// cache keeps the last record seen of recent timelines. It may be out of date,
// which costs a failed write and nothing more. Records stay encoded, which takes
// under half the memory and gives the garbage collector nothing to follow.
type cache struct {
	mu            sync.Mutex
	live, resting boundedLRU
	// reconnects is the count of the connection on which its records were seen.
	reconnects uint64
}

type cached struct {
	seq   uint64
	wakes hint.Wakes
	body  []byte
}

func (c cached) size() int { return cap(c.body) + cachedOverhead }

type boundedLRU struct {
	*simplelru.LRU[string, cached]
	room int
}

func newCache(bytes int) *cache {
	c := &cache{resting: boundedLRU{room: bytes / restingShare}, live: boundedLRU{room: bytes - bytes/restingShare}}
	for _, part := range []*boundedLRU{&c.live, &c.resting} {
		// The only error is for a count that is not positive.
		part.LRU, _ = simplelru.NewLRU(math.MaxInt, func(_ string, old cached) { part.room += old.size() })
	}
	return c
}

// recall returns the cached record of a timeline, if it is at seq or later. One that is
// older than the retention may be below the floor, so it counts only if a recent floor says otherwise.
func (s *Store) recall(at Address, seq uint64) (Record, bool) {
	reconnects := s.conn.Stats().Reconnects
	at.cache.mu.Lock()
	at.cache.keepOnlyFrom(reconnects)
	found, ok := at.cache.peek(at.name)
	at.cache.mu.Unlock()
	if !ok || found.seq < seq {
		return Record{}, false
	}
	record, err := decodeBody(at.number, found.seq, found.wakes, found.body)
	if err != nil || !record.At.Before(s.Horizon()) {
		return record, err == nil
	}
	floor, known := s.rememberedFloor(at.shard)
	return record, known && record.Seq >= floor
}

// keepOnlyFrom empties the cache after a reconnect. The broker may have lost records, and one that is
// cached would then pass for newer than the log's.
func (c *cache) keepOnlyFrom(reconnects uint64) {
	if reconnects > c.reconnects {
		c.reconnects = reconnects
		c.live.Purge()
		c.resting.Purge()
	}
}

func (c *cache) peek(name string) (cached, bool) {
	if found, ok := c.live.Peek(name); ok {
		return found, true
	}
	return c.resting.Peek(name)
}

// rests reports whether a timeline is unlikely to be written again while it is cached. An action that was
// scheduled by itself is often cancelled soon after, however far off it is. One of a bulk load seldom is.
func rests(record *Record, inBulk bool) bool {
	return record.wakes.Run == 0 || inBulk && record.wakes.Run > record.At.Add(dueSoon).UnixNano()
}

func (c *cache) put(name string, record *Record, body []byte, resting bool) {
	entry, part := cached{seq: record.Seq, wakes: record.wakes, body: body}, &c.live
	if resting {
		part = &c.resting
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.peek(name); ok {
		if old.seq > entry.seq {
			return
		}
		c.remove(name)
	}
	if entry.size() > largestCached {
		return
	}
	part.Add(name, entry)
	for part.room -= entry.size(); part.room < 0; {
		part.RemoveOldest()
	}
}

func (c *cache) drop(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(name)
}

func (c *cache) remove(name string) {
	if !c.live.Remove(name) {
		c.resting.Remove(name)
	}
}
