package store

import (
	"math/bits"
	"time"
)

const (
	smallestBatch = 8
	// A batch is tried only if it would beat single writes even at this cost, and then
	// judged by the best of a few tries.
	guessedOverhead = 4 * time.Millisecond
	guessedPerWrite = 25 * time.Microsecond
	tries           = 3
	// evidence is how many single writes must be timed first, as a stream's first flights are slow.
	evidence = 256
	// restAfterRefusal is how many flights go singly after a batch had a conflict in it.
	restAfterRefusal = 8
)

// tuner learns whether an atomic batch pays. A batch shares one sync but has a
// high fixed cost, so the answer depends on the disk and on the broker's sync
// setting, which a client cannot ask for. It compares the best times that it has
// seen for each write: a busy machine makes a flight slow, but nothing makes one fast.
type tuner struct {
	single bestTime
	// atomic has a time for each power of two of the size.
	atomic [bits.UintSize]bestTime
	// timed counts the single writes of flights that could have been batches, up to evidence.
	timed, resting int
}

type bestTime struct {
	each  time.Duration
	tries int
}

func (t *tuner) prefersAtomic(size int) bool {
	if size < smallestBatch || t.timed < evidence {
		return false
	}
	if t.resting > 0 {
		t.resting--
		return false
	}
	atomic := t.atomic[bits.Len(uint(size))]
	if atomic.tries < tries {
		atomic.each = guessedOverhead/time.Duration(size) + guessedPerWrite
	}
	return atomic.each < t.single.each
}

func (t *tuner) refused() { t.resting = restAfterRefusal }

func (t *tuner) observe(size int, atomic bool, took time.Duration) {
	best := &t.single
	if atomic {
		best = &t.atomic[bits.Len(uint(size))]
	} else if size >= smallestBatch {
		t.timed = min(t.timed+size, evidence)
	}
	if each := took / time.Duration(size); best.tries == 0 || each < best.each {
		best.each = each
	}
	best.tries = min(best.tries+1, tries)
}
