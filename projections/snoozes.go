package projections

import (
	"container/heap"
	"time"
)

// snoozes lies beside a tally's entries, so that only a snoozing action takes memory here.
type snoozes struct {
	// queued has what stands for each such entry in bySince, as an entry can be in only one queue.
	queued  map[*entry]*entry
	bySince queue
}

func (s *snoozes) add(e *entry, since time.Time) {
	if !since.IsZero() {
		s.queued[e] = &entry{at: since.UnixNano()}
		heap.Push(&s.bySince, s.queued[e])
	}
}

func (s *snoozes) remove(e *entry) {
	if queued := s.queued[e]; queued != nil {
		heap.Remove(&s.bySince, int(queued.index))
		delete(s.queued, e)
	}
}
