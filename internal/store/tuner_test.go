package store

import (
	"testing"
	"time"
)

// atomicFlights counts the flights, of 100, that go as batches on a broker with these costs. Every tenth flight stalls.
func atomicFlights(size int, eachSingle, batchOverhead time.Duration) (count int) {
	var t tuner
	for flight := range 100 {
		atomic := t.prefersAtomic(size)
		took := time.Duration(size) * eachSingle
		if atomic {
			took, count = batchOverhead+time.Duration(size)*20*time.Microsecond, count+1
		}
		if flight%10 == 0 {
			took += time.Second
		}
		t.observe(size, atomic, took)
	}
	return count
}

func TestTheTunerBatchesOnlyWhereThatPays(t *testing.T) {
	const syncs, buffers = 500 * time.Microsecond, 15 * time.Microsecond
	for name, c := range map[string]struct{ got, want int }{
		"a broker that syncs each write": {atomicFlights(64, syncs, 3*time.Millisecond), 100 - evidence/64},
		"a broker that does not":         {atomicFlights(64, buffers, 3*time.Millisecond), 0},
		"a few writes":                   {atomicFlights(3, syncs, 0), 0},
		"a disk where batches are slow":  {atomicFlights(64, syncs, 100*time.Millisecond), tries},
	} {
		if c.got != c.want {
			t.Errorf("%s: %d flights were batches, want %d", name, c.got, c.want)
		}
	}
}
