package dispatcher

import "time"

const (
	// totalRoom is about how many hints are in memory. The queues that have any share it, within these bounds.
	totalRoom = 65_536
	leastRoom = 32
	mostRoom  = 2048
)

// queue is the dispatcher's state of one kind, or of one cause of upkeep.
type queue struct {
	name string
	*rotation
	reader reader
	places places
	purged purged

	seats map[*worker]*seat
	// grants are those that are out. Of them, active are not set aside, and unadmitted wait for their turn under the kind's rates.
	grants             map[uint64]*grant
	active, unadmitted int
	// lastSeat got the last grant.
	lastSeat *seat
}

// queue returns the state of a queue, which it makes if need be.
func (r *run) queue(name string) *queue {
	q := r.queues[name]
	if q == nil {
		q = &queue{
			name:     name,
			rotation: newRotation(r.room),
			reader:   reader{next: 1},
			seats:    map[*worker]*seat{},
			grants:   map[uint64]*grant{},
		}
		r.queues[name] = q
	}
	return q
}

func (r *run) stir(q *queue) { r.stirred[q] = struct{}{} }

// adoptLimits is called when the queue's workers, or their limits, have changed.
func (q *queue) adoptLimits(now int64) {
	if len(q.seats) == 0 {
		return
	}
	var limits Limits
	for _, s := range q.seats {
		limits = limits.strictest(s.limits)
	}
	q.setLimits(limits, now)
}

// reviewQueues shares out the memory, forgets the queues that are over, and has another look at those with work,
// since some of what they wait for is only the passing of real time.
func (r *run) reviewQueues() {
	busy := 0
	for name, q := range r.queues {
		q.room = r.room
		q.places.due = q.places.changed
		switch {
		case len(q.tenants) > 0:
			busy++
			r.stir(q)
		case len(q.seats) > 0:
			if q.reader.isBehind() || q.places.due || q.needsPlaces() {
				r.stir(q)
			}
		case !q.reader.isBehind() && !q.purged.wanted && !q.places.busy:
			delete(r.queues, name)
			delete(r.stirred, q)
		}
	}
	r.room = min(max(totalRoom/max(busy, 1), leastRoom), mostRoom)
}

// isOpen reports whether the queue may grant. One that has just got its first worker reads its backlog first,
// for a moment at most, or the first tenant in the stream would fill every slot.
func (q *queue) isOpen() bool {
	if q.reader.opening && (!q.reader.isBehind() || q.full() || time.Since(q.reader.openedAt) > tickEvery) {
		q.reader.opening = false
	}
	return !q.reader.opening && !q.needsPlaces()
}
