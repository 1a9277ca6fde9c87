package eventstore

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// cacheBytes bounds the memory of a store's cache, over all shards.
	cacheBytes = 64 << 20
	// cachedOverhead is about what a record takes in memory beyond its encoded size.
	cachedOverhead = 600
	largestCached  = 64 << 10
)

// cache keeps the last record seen of recent timelines. It may be out of date,
// which costs a failed write and nothing more.
type cache struct {
	mu      sync.Mutex
	records *simplelru.LRU[string, *cached]
	room    int
}

type cached struct {
	record Record
	size   int
}

func newCache(bytes int) *cache {
	c := &cache{room: bytes}
	// The only error is for a count that is not positive.
	c.records, _ = simplelru.NewLRU(math.MaxInt, func(_ string, old *cached) { c.room += old.size })
	return c
}

func (c *cache) get(name string) (Record, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found, ok := c.records.Get(name); ok {
		return found.record, true
	}
	return Record{}, false
}

func (c *cache) put(name string, record Record, encodedBytes int) {
	entry := &cached{record: record, size: encodedBytes + cachedOverhead}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, ok := c.records.Peek(name); ok && old.record.Seq > record.Seq {
		return
	}
	c.records.Remove(name)
	if entry.size > largestCached {
		return
	}
	c.records.Add(name, entry)
	for c.room -= entry.size; c.room < 0; {
		c.records.RemoveOldest()
	}
}

func (c *cache) drop(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Remove(name)
}
