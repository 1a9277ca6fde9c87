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

// The doc comment of Figures gives this size. The test is not parallel, as it measures the heap.
func TestAnActionTakesAboutAHundredBytes(t *testing.T) {
	const actions = 100_000
	now := time.Now()
	decision, err := action.Decide(action.Timeline{Kind: "job", Key: "k"},
		action.Schedule{ID: "a", IssuedAt: now, When: action.After(time.Hour)}, now, time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	heapBytes := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, counted := heapBytes(), newTally()
	for i := range actions {
		decision.Timeline.Key = strings.Repeat("k", 200) + strconv.Itoa(i)
		counted.apply(eventstore.Record{Timeline: decision.Timeline})
	}
	each := (heapBytes() - before) / actions
	t.Logf("%d bytes for each action", each)
	if waiting := counted.figures("job", now).States[action.StateWaiting]; waiting != actions || each > 120 {
		t.Errorf("%d actions of %d bytes each; want %d of at most 120", waiting, each, actions)
	}
}
