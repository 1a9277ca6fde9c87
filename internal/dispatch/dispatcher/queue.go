package dispatcher

import (
	"slices"
	"time"

	"github.com/unless/unless/action"
)

const (
	// totalRoom is about how many hints are in memory. The levels that have any share it, within these bounds.
	totalRoom = 65_536
	leastRoom = 32
	mostRoom  = 2048
)

// queue is the dispatcher's state of one kind, or of one cause of upkeep.
type queue struct {
	name   string
	limits Limits
	// levels has normal, and each other priority of which there has been a hint, highest first. Each has so much room.
	levels     []*level
	room       int
	precedence precedence
	places     places
	// shared is nil unless the kind has a shared rate.
	shared *sharedRate
	// lastTurn is when a grant last passed the kind's rates, in Unix nanoseconds.
	lastTurn int64
	// opening is set from openedAt, when it got its first worker, until it has read enough to grant.
	opening  bool
	openedAt time.Time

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
		q = &queue{name: name, room: r.room, seats: map[*worker]*seat{}, grants: map[uint64]*grant{}}
		q.level(action.PriorityNormal)
		r.queues[name] = q
	}
	return q
}

func (r *run) stir(q *queue) { r.stirred[q] = struct{}{} }

// adoptLimits is called when the queue's workers, or their limits, have changed.
func (r *run) adoptLimits(q *queue) {
	if len(q.seats) == 0 {
		return
	}
	var limits Limits
	for _, s := range q.seats {
		limits = limits.strictest(s.limits)
	}
	q.setLimits(limits, r.now())
	r.joinRate(q)
}

func (q *queue) setLimits(limits Limits, now int64) {
	q.limits = limits
	for _, l := range q.levels {
		l.setLimits(limits, now)
	}
}

// reviewQueues shares out the memory, forgets the queues that are over, and has another look at those with work,
// since some of what they wait for is only the passing of real time.
func (r *run) reviewQueues() {
	allBusy := 0
	for name, q := range r.queues {
		q.room = r.room
		q.places.due = q.places.changed
		busy, purging := 0, false
		for _, l := range q.levels {
			l.room = r.room
			purging = purging || l.purged.wanted
			if len(l.tenants) > 0 {
				busy++
			}
		}
		switch {
		case busy > 0:
			allBusy += busy
			r.stir(q)
		case len(q.seats) > 0:
			if q.isBehind() || q.places.due || q.needsPlaces() {
				r.stir(q)
			}
		case !q.isBehind() && !purging && !q.places.busy:
			r.leaveRate(q)
			r.waiting.Remove(q)
			delete(r.queues, name)
			delete(r.stirred, q)
		}
	}
	r.room = min(max(totalRoom/max(allBusy, 1), leastRoom), mostRoom)
}

// isOpening reports whether the queue has just got its first worker. It then reads its backlog
// before it grants, for a moment at most, or the first tenant in the stream would fill every slot.
func (q *queue) isOpening() bool {
	canReadMore := func(l *level) bool { return l.reader.isBehind() && !l.full() }
	if q.opening && (!slices.ContainsFunc(q.levels, canReadMore) || time.Since(q.openedAt) > tickEvery) {
		q.opening = false
	}
	return q.opening
}
