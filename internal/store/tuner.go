package store

import "time"

const (
	// The broker makes, syncs and deletes a staging store for each atomic batch. That
	// takes about this many syncs and this much time besides, and each write is stored twice.
	batchSyncs    = 12
	batchOverhead = 4 * time.Millisecond
	batchPerWrite = 40 * time.Microsecond

	// A sample is a flight of single writes, long enough that the round trip hardly counts.
	fewestInSample, mostInSample = 8, 32
	// firstSamples are taken before any batch, as a stream's first flights are slow.
	firstSamples = 8
	// batchesPerSample is how many batches go between later samples.
	batchesPerSample = 32
	// restAfterRefusal is how many flights go singly after a batch had a conflict in it.
	restAfterRefusal = 8
)

// tuner says whether an atomic batch pays. A batch shares one sync but has a high fixed
// cost, so the answer depends on the disk and on the broker's sync setting, which a client
// cannot ask for. It goes by the best time seen for a single write: a busy machine
// makes a flight slow, but nothing makes one fast.
type tuner struct {
	best                      time.Duration
	samples, batches, resting int
}

// plan says how many of the waiting writes leave in the next flight, and whether as a batch.
func (t *tuner) plan(waiting int) (size int, atomic bool) {
	switch {
	case t.samples < firstSamples || t.batches == batchesPerSample:
		t.batches = 0
		return min(waiting, mostInSample), false
	case time.Duration(waiting)*(t.best-batchPerWrite) <= batchOverhead+batchSyncs*t.best:
		return waiting, false
	case t.resting > 0:
		t.resting--
		return waiting, false
	}
	t.batches++
	return waiting, true
}

func (t *tuner) refused() { t.resting = restAfterRefusal }

// observe takes the time of a flight of single writes.
func (t *tuner) observe(size int, took time.Duration) {
	if size < fewestInSample {
		return
	}
	if each := took / time.Duration(size); t.samples == 0 || each < t.best {
		t.best = each
	}
	t.samples = min(t.samples+1, firstSamples)
}
