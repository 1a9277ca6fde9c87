package eventlog

import "time"

const (
	// The broker makes, syncs and deletes a staging store for each atomic batch. That
	// takes about this many syncs and this much time besides, and each write is stored twice.
	batchSyncs    = 12
	batchOverhead = 4 * time.Millisecond
	batchPerWrite = 40 * time.Microsecond

	// A sample is a group of single writes whose time in the broker is then looked up.
	sampleSize = 32
	// firstSamples are taken before any batch, as a stream's first writes are slow.
	firstSamples = 3
	// batchesPerSample is how many batches go between later samples.
	batchesPerSample = 16
	// restAfterRefusal is how many groups go singly after a batch had a conflict in it.
	restAfterRefusal = 8
)

// sendMode is how a group is sent.
type sendMode int

const (
	singly sendMode = iota
	asSample
	asBatch
)

// tuner says whether an atomic batch pays. A batch shares one sync but has a high fixed
// cost, so the answer depends on the disk and on the broker's sync setting, which a client
// cannot ask for. It goes by the best time that the broker has taken to store a
// single write: load can only lengthen a sample, so the shortest is the truest.
type tuner struct {
	best                      time.Duration
	samples, batches, resting int
}

// plan says how many of the waiting writes leave in the next group, and how.
func (t *tuner) plan(waiting int) (size int, mode sendMode) {
	switch {
	case waiting <= batchSyncs:
		return waiting, singly
	case t.samples < firstSamples || t.batches == batchesPerSample:
		t.batches = 0
		return min(waiting, sampleSize), asSample
	case !t.batchPays(waiting):
		return waiting, singly
	case t.resting > 0:
		t.resting--
		return waiting, singly
	}
	t.batches++
	return waiting, asBatch
}

func (t *tuner) batchPays(writes int) bool {
	return time.Duration(writes)*(t.best-batchPerWrite) > batchOverhead+batchSyncs*t.best
}

func (t *tuner) refused() { t.resting = restAfterRefusal }

// observe takes the time for each write of a sample.
func (t *tuner) observe(each time.Duration) {
	if t.samples == 0 || each < t.best {
		t.best = each
	}
	t.samples = min(t.samples+1, firstSamples)
}
