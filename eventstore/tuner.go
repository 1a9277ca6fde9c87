package eventstore

import (
	"math/bits"
	"time"
)

const (
	smallestBatch = 4
	// probeEvery so many flights, the way that seems slower is tried again.
	probeEvery = 64
)

// tuner learns whether an atomic batch pays. A batch shares one sync but has a
// high fixed cost, so the answer depends on the disk and on the broker's sync
// setting, which a client cannot ask for. Flights are classed by their size.
type tuner struct {
	classes [bits.UintSize]struct {
		single, atomic time.Duration // for each write
		flights        int
	}
}

func (t *tuner) prefersAtomic(size int) bool {
	if size < smallestBatch {
		return false
	}
	class := &t.classes[bits.Len(uint(size))]
	class.flights++
	probing := class.flights%probeEvery == 0
	return (class.atomic < class.single) != probing
}

func (t *tuner) observe(size int, atomic bool, took time.Duration) {
	class := &t.classes[bits.Len(uint(size))]
	cost := &class.single
	if atomic {
		cost = &class.atomic
	}
	// A stall makes a flight slow but nothing makes one fast, so good news counts for more.
	switch each := took / time.Duration(size); {
	case *cost == 0:
		*cost = each
	case each < *cost:
		*cost = (*cost + each) / 2
	default:
		*cost += (min(each, 4**cost) - *cost) / 8
	}
}
