package projections

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
)

// The doc comment of Stats gives this size. The test is not parallel, as it measures the heap.
func TestAnActionTakesAboutAHundredBytes(t *testing.T) {
	checkSize(t, "", 120)
	checkSize(t, strings.Repeat("t", 128), 220)
}

func checkSize(t *testing.T, tenant string, most int) {
	const actions = 100_000
	now := time.Now()
	record := eventstore.Record{Kind: "job", Actions: []action.Action{{ID: "a", State: action.StateWaiting, IssuedAt: now, DueAt: now, Tenant: tenant}}}
	heapBytes := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, counted := heapBytes(), newTally()
	for i := range actions {
		record.Key = strings.Repeat("k", 200) + strconv.Itoa(i)
		counted.apply(record)
	}
	counted.advance(now, now)
	each := (heapBytes() - before) / actions
	t.Logf("%d bytes for each action", each)
	if waiting := counted.stats(KindStats{}, obstacles{}, now).Counts[action.StateWaiting]; waiting != actions || each > most {
		t.Errorf("%d actions of %d bytes each; want %d of at most %d", waiting, each, actions, most)
	}
}
