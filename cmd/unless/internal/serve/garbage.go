package serve

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap grow to twice what is live. Most of a server's heap is the broker's indexes and caches, which
// last, so that would nearly double its memory. These bound the garbage instead.
const (
	// garbageBytes is allowed beside a heap of middling size, so that collections are not too frequent.
	garbageBytes = 32 << 20
	// A small heap gets Go's default, and a large one a fixed share, which keeps the cost of collecting in proportion.
	mostGarbagePercent  = 100
	leastGarbagePercent = 25
)

// limitGarbage tunes the collector from now on, unless the operator has done so.
func limitGarbage() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		tuneCollector()
	}
}

// tuneCollector sets the room for garbage, and has itself called again after the next collection.
func tuneCollector() {
	// The collector's percentage is of the stacks too, which count when thousands of clients wait.
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(garbagePercent(live[0].Value.Uint64() + live[1].Value.Uint64()))
	// The object is a pointer, since the runtime may keep a small one that has none together with others.
	runtime.AddCleanup(new(*byte), func(struct{}) { tuneCollector() }, struct{}{})
}

func garbagePercent(liveBytes uint64) int {
	percent := 100 * garbageBytes / max(liveBytes, 1)
	return int(min(max(percent, leastGarbagePercent), mostGarbagePercent))
}
