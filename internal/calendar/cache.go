package calendar

import (
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Every decision of a series parses its spec, and loading a zone reads a file, so both results are kept.
var (
	zones     = newCache[zone](1024)
	wallRules = newCache[*wallRule](4096)
	events    = newCache[*event](2048)
	// A rule that repeats by the second may have a table with every second of a day.
	largeEvents = newCache[*event](64)
)

type cache[V any] struct{ recent *lru.Cache[string, V] }

func newCache[V any](size int) cache[V] {
	recent, _ := lru.New[string, V](size) // It fails only if the size is not positive.
	return cache[V]{recent}
}

func (c cache[V]) get(key string, load func(string) (V, error)) (V, error) {
	if value, ok := c.recent.Get(key); ok {
		return value, nil
	}
	key = strings.Clone(key) // The key may be part of a large request, which the cache must not keep alive.
	value, err := load(key)
	if err == nil {
		c.recent.Add(key, value)
	}
	return value, err
}
