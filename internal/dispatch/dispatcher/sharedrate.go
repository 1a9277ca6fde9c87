package dispatcher

import (
	"math"
	"slices"
	"time"
)

// A worker reserves a turn of a rate as soon as it has a grant, so actions start in the order of their grants. If each kind
// on a shared rate had a grant waiting, a high action would wait for them all. So once such kinds have had a hint that is not
// normal, they are granted to as one, and no further ahead than a single kind is. Until then each is granted to by itself.

const (
	// slowInterval is that of a rate whose turns are far enough apart to be granted halfway between.
	slowInterval = 100 * time.Millisecond
	// turnPatience is how long a free turn is kept for a grant. The grant then waits for
	// something else, such as a busy service or a frozen worker, and must not hold up the other kinds.
	turnPatience = 100 * time.Millisecond
	// never is later than any time in Unix nanoseconds.
	never = math.MaxInt64
)

// sharedRate is the state of the queues that share a rate. Its times are in Unix nanoseconds.
type sharedRate struct {
	name     string
	interval time.Duration
	queues   []*queue
	// hasPriorities says that one of them has had a hint that is not normal.
	hasPriorities bool
	precedence    precedence
	// ahead has the grants that are about to have a turn, oldest first.
	ahead    []*grant
	lastTurn int64
}

// joinRate moves a queue to the shared rate that its limits name, if any.
func (r *run) joinRate(q *queue) {
	if q.shared != nil && q.shared.name != q.limits.SharedRate {
		r.leaveRate(q)
	}
	name := q.limits.SharedRate
	if name == "" {
		return
	}
	if r.rates[name] == nil {
		r.rates[name] = &sharedRate{name: name}
	}
	if q.shared == nil {
		q.shared = r.rates[name]
		q.shared.queues = append(q.shared.queues, q)
	}
	// The newest word counts, as a kind that has lost its workers still has the limits from before a reload.
	q.shared.interval = q.limits.SharedInterval
}

func (r *run) leaveRate(q *queue) {
	s := q.shared
	if s == nil {
		return
	}
	q.shared = nil
	s.queues = slices.DeleteFunc(s.queues, func(other *queue) bool { return other == q })
	s.ahead = slices.DeleteFunc(s.ahead, func(g *grant) bool { return g.queue == q })
	if len(s.queues) == 0 {
		delete(r.rates, s.name)
		return
	}
	r.stir(s.queues[0]) // The rate's next look may have been noted under q.
}

// isGrantedWithOthers reports whether the queue's turns are given by [run.grantShared].
func (q *queue) isGrantedWithOthers() bool { return q.shared != nil && q.shared.hasPriorities }

// grantShared gives the turns of a shared rate to the highest priority among its queues.
func (r *run) grantShared(s *sharedRate, now int64) {
	s.ahead = slices.DeleteFunc(s.ahead, func(g *grant) bool { return s.isStuck(g, now) })
	for now >= s.opensAt() && len(s.ahead) < turnsAhead(s.interval) {
		var c contest
		for _, q := range s.queues {
			if len(q.seats) > 0 && q.isOpening() {
				return
			}
			q.enter(&c, now)
		}
		if !r.grantNext(c, &s.precedence, now) {
			return
		}
	}
}

// isStuck reports whether a grant has let a free turn go by, or has waited for more turns than can have been ahead of it.
func (s *sharedRate) isStuck(g *grant, now int64) bool {
	waited := time.Duration(now-g.madeAt) - turnPatience
	return now >= s.patienceEnds(g) || int(waited/max(s.interval, admissionLead)) > len(s.queues)
}

func (s *sharedRate) patienceEnds(g *grant) int64 {
	return max(s.lastTurn+int64(s.interval), g.madeAt) + int64(turnPatience)
}

// opensAt is when the next turn may be granted.
func (s *sharedRate) opensAt() int64 { return s.lastTurn + int64(s.interval-leadOf(s.interval)) }

// opensAt is when the queue's next turn may be granted. A kind whose own rate is slower
// than its shared one gets no grant until that allows it, so that the others have the turns between.
func (q *queue) opensAt() int64 {
	interval := q.limits.KindInterval
	switch {
	case q.isGrantedWithOthers():
		return q.lastTurn + int64(interval-max(leadOf(q.shared.interval), admissionLead))
	case q.hasPriorities():
		return q.lastTurn + int64(interval-leadOf(interval))
	}
	return 0
}

// leadOf is how long before its time a turn is granted where priorities count. The later that is, the less a high action
// waits. It also lets one whose kind or tenant may run only one handler at a time have the turn after its forerunner's.
func leadOf(interval time.Duration) time.Duration {
	if interval < slowInterval {
		return interval
	}
	return interval / 2
}

// turnsAhead is how many grants may wait for a rate.
func turnsAhead(interval time.Duration) int { return max(int(admissionLead/interval), 1) }

// nextLook returns the first time after now at which the passing of time alone may let the queue or its shared rate grant.
func (q *queue) nextLook(now int64) int64 {
	next := int64(never)
	consider := func(at int64) {
		if at > now {
			next = min(next, at)
		}
	}
	for _, l := range q.levels {
		if at, ok := l.waiting.Next(); ok {
			next = min(next, at)
		}
	}
	if q.limits.KindInterval > 0 {
		consider(q.opensAt())
	}
	if s := q.shared; q.isGrantedWithOthers() {
		consider(s.opensAt())
		if len(s.ahead) > 0 {
			consider(s.patienceEnds(s.ahead[0]))
		}
	}
	return next
}

// hadTurn notes that one of the queue's grants has passed its rates.
func (q *queue) hadTurn(now int64) {
	q.lastTurn = now
	if q.shared != nil {
		q.shared.lastTurn = now
	}
}
