package eventlog

import (
	"testing"
	"time"
)

// batched gives the percentage of writes that go in batches, when this many are always waiting.
// The machine is busy for the first groups, and every tenth group stalls.
func batched(waiting int, eachSingle time.Duration, busyGroups int) int {
	var t tuner
	all, inBatches := 0, 0
	for group := range 1000 {
		size, mode := t.plan(waiting)
		switch all += size; {
		case mode == asBatch:
			inBatches += size
		case mode == asSample && (group < busyGroups || group%10 == 0):
			t.observe(eachSingle + time.Millisecond)
		case mode == asSample:
			t.observe(eachSingle)
		}
	}
	return 100 * inBatches / all
}

func TestTheTunerBatchesOnlyWhereThatPays(t *testing.T) {
	const slowDisk, syncs, buffers = 5 * time.Millisecond, 250 * time.Microsecond, 15 * time.Microsecond
	for name, c := range map[string]struct{ got, least, most int }{
		"a broker that syncs each write":     {batched(64, syncs, 0), 95, 100},
		"too few writes for a fast disk":     {batched(16, syncs, 0), 0, 0},
		"as many on a slow disk":             {batched(16, slowDisk, 0), 90, 100},
		"a lone write":                       {batched(1, slowDisk, 0), 0, 0},
		"a broker that does not sync":        {batched(1000, buffers, 0), 0, 0},
		"one that only seemed to, when busy": {batched(1000, buffers, 50), 1, 15},
	} {
		if c.got < c.least || c.got > c.most {
			t.Errorf("%s: %d%% of the writes were in batches, want %d to %d", name, c.got, c.least, c.most)
		}
	}
}

// PreferBatches makes an idle store act as on a slow disk, whatever the test runs on.
func (s *Store) PreferBatches() {
	for _, shard := range s.shards {
		shard.writer.mu.Lock()
		shard.writer.tuner = tuner{best: time.Second, samples: firstSamples}
		shard.writer.mu.Unlock()
	}
}
