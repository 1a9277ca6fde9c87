package server

import (
	"runtime"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func liveHeap() int {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int(memory.HeapAlloc)
}

// It measures the whole process, so it runs alone.
func TestIdleStreamsNeedLittleMemory(t *testing.T) {
	const streams = 8
	r := newRig(t, Config{}, atRoot)
	log := testkit.Engine(r.Scheduler())
	awaitReaders := func(more int) (all int) {
		testkit.Eventually(t, "the readers have begun", func() bool {
			all = 0
			for shard := range log.Shards() {
				all += testkit.Must(log.Namespace().LogInfo(t.Context(), shard))(t).State.Consumers
			}
			return all >= more
		})
		return all
	}
	get[map[string]any](r, "/v1/stats")
	get[map[string]any](r, "/v1/actions")
	others, before := awaitReaders(0), liveHeap()
	for range streams {
		r.listen("")
	}
	awaitReaders(others + streams*log.Shards())
	each := (liveHeap() - before) / streams
	t.Logf("a stream needs %d KiB, with its client and its part of the broker", each>>10)
	if each > 1<<20 {
		t.Errorf("an idle stream needs %d KiB", each>>10)
	}
}
