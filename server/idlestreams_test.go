package server

import (
	"crypto/rand"
	"runtime"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

func liveHeap() int {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int(memory.HeapAlloc)
}

// It measures the whole process, so it runs alone.
func TestManyStreamsNeedLittleMemoryAndNoMoreConsumersThanOne(t *testing.T) {
	const streams = 100
	r := newRig(t, Config{}, atRoot)
	log := testkit.Engine(r.Scheduler())
	consumers := func() (all int) {
		for shard := range log.Shards() {
			all += testkit.Must(log.Namespace().LogInfo(t.Context(), shard))(t).State.Consumers
		}
		return all
	}
	// An event in each shard shows that all the readers of the log have begun.
	hearEveryShard := func(listeners ...*listener) {
		for heard := map[int]bool{}; len(heard) < log.Shards(); {
			key := rand.Text()
			heard[log.Locate("pay", key).Shard()] = true
			r.schedule("pay", key, time.Hour, "")
			for _, l := range listeners {
				l.next()
			}
		}
		r.Advance(0)
		get[map[string]any](r, "/v1/stats")
		get[map[string]any](r, "/v1/actions")
	}
	listeners := []*listener{r.listen("")}
	hearEveryShard(listeners...)
	withOne, before := consumers(), liveHeap()
	for range streams {
		listeners = append(listeners, r.listen(""))
	}
	hearEveryShard(listeners...)
	testkit.Eventually(t, "the streams have no consumers of their own", func() bool { return consumers() <= withOne })
	each := (liveHeap() - before) / streams
	t.Logf("a stream needs %d KiB, with its client", each>>10)
	if each > 200<<10 {
		t.Errorf("an idle stream needs %d KiB", each>>10)
	}
}
