package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

const (
	// maxGrants bounds a queue's grants that are out. With a limit on concurrency all are stored in one value, so the bound is then maxPlaces.
	maxGrants = 1 << 18
	maxPlaces = 4096
	// admissionLead is how many of a kind's turns are granted ahead, as a span of time. Each is one more that a quiet tenant waits.
	admissionLead = 10 * time.Millisecond
)

// grant is a hint that a worker has been given. Its position is zero if the hint is not to be
// granted again: it has been claimed, or an earlier dispatcher gave it and it is still in its queue.
type grant struct {
	item
	id    uint64
	queue *queue
	// madeAt is in Unix nanoseconds.
	madeAt int64
	// worker is nil while it is not known who has the grant.
	worker *worker
	// answers is the worker's own time on its latest report when the grant was made.
	answers time.Duration
	heardAt time.Time

	// placed says that it counts against a limit on concurrency, and unsent that its worker is not to hear of it until that is stored.
	placed, unsent bool
	// It passes these steps in order, if only as it ends.
	admitted, started, released bool

	handedOver, checking, recalled bool
}

// grant gives turns for as long as a worker has a free slot and the limits allow it.
func (r *run) grant(q *queue, now int64) {
	for {
		var c contest
		q.enter(&c, now)
		if !r.grantNext(c, &q.precedence, now) {
			return
		}
	}
}

// enter adds the queue's levels that want a turn, unless the queue cannot grant now.
func (q *queue) enter(c *contest, now int64) {
	if q.isOpening() || q.needsPlaces() || !q.hasRoom() || q.chooseSeat() == nil {
		return
	}
	if q.limits.KindInterval > 0 && now < q.opensAt() {
		return
	}
	for _, l := range q.levels {
		if l.wantsTurn(now) {
			c.enter(l)
		}
	}
}

// grantNext gives a turn to the winner of a contest. It reports false if there is none, or if that has yet to read its hints.
func (r *run) grantNext(c contest, p *precedence, now int64) bool {
	l, after := p.choose(c)
	if l == nil {
		return false
	}
	q := l.queue
	r.stir(q)
	s := q.chooseSeat()
	if s == nil {
		return false
	}
	next, ok := l.next(now)
	if !ok {
		return false
	}
	*p = after
	r.lastID++
	g := &grant{item: next, id: r.lastID, queue: q, madeAt: now, worker: s.worker, answers: s.worker.sent, heardAt: time.Now()}
	r.grants[g.id], q.grants[g.id] = g, g
	q.active++
	q.unadmitted++
	q.lastSeat = s
	l.lastGrant = g.id
	s.inFlight = append(s.inFlight, g.id)
	if q.shared != nil {
		q.shared.ahead = append(q.shared.ahead, g)
	}
	if q.limits.countsPlaces() {
		g.placed, g.unsent = true, true
		q.places.due = true
	} else {
		g.send()
	}
	return true
}

func (g *grant) level() *level { return g.queue.level(g.Priority) }

func (g *grant) send() {
	g.unsent = false
	n := &g.worker.notice
	n.Grants = append(n.Grants, given{ID: g.id, Hint: g.Hint, Placed: g.placed, Answers: g.answers})
}

func (q *queue) hasRoom() bool {
	switch l := q.limits; {
	case l.KindInterval > 0 && q.unadmitted >= turnsAhead(l.KindInterval):
		return false
	case l.FleetConcurrency > 0:
		return q.active < l.FleetConcurrency
	case l.countsPlaces():
		return q.active < maxPlaces
	}
	return q.active < maxGrants
}

// chooseSeat returns the freest, or nil if none has credit. A worker reserves the turns of
// a fast rate in blocks, which would go half unused if the grants went round the workers.
func (q *queue) chooseSeat() *seat {
	fastRate := q.limits.KindInterval > 0 && q.limits.KindInterval <= admissionLead
	if fastRate && q.lastSeat != nil && q.lastSeat.credit() > 0 {
		return q.lastSeat
	}
	var freest *seat
	most := 0
	for _, s := range q.seats {
		if credit := s.credit(); credit > most {
			freest, most = s, credit
		}
	}
	return freest
}

// hearNotes takes in a report's notes. The worker is nil if they come from elsewhere.
func (r *run) hearNotes(w *worker, notes []note) {
	now := r.now()
	for _, n := range notes {
		if n.Type == noteWait {
			r.makeWait(r.queue(n.Queue), n.Tenant, n.At)
			continue
		}
		g := r.grants[n.Grant]
		if g == nil {
			continue
		}
		r.stir(g.queue)
		switch n.Type {
		case noteAdmitted:
			g.admit()
			g.queue.hadTurn(now)
		case noteStarted:
			g.start(n.At, now)
		case noteSetAside:
			g.release(now)
		case noteHandedOver:
			g.worker, g.at, g.handedOver = nil, position{}, true
			g.level().purged.wanted = true
		case noteDone:
			r.end(g, false)
		case noteReturned:
			r.end(g, true)
		case noteKept:
			// A heartbeat may be overtaken by the update with a hand-over.
			if w != nil && !g.handedOver {
				g.worker, g.heardAt = w, w.heardAt
				w.notice.Kept = append(w.notice.Kept, g.id)
			}
		default:
		}
	}
}

// makeWait also asks for the tenant's grants back, as one may wait long for its turn under the kind's rates.
func (r *run) makeWait(q *queue, tenant hint.Tenant, until int64) {
	q.makeWait(tenant, until, r.now())
	r.stir(q)
	for _, g := range q.grants {
		switch {
		case g.Tenant != tenant || g.recalled || g.worker == nil:
		case g.unsent:
			r.end(g, true)
		default:
			g.recalled = true
			g.worker.notice.Recalled = append(g.worker.notice.Recalled, g.id)
		}
	}
}

func (g *grant) admit() {
	if g.admitted {
		return
	}
	g.admitted = true
	g.queue.unadmitted--
	if s := g.queue.shared; s != nil {
		s.ahead = slices.DeleteFunc(s.ahead, func(other *grant) bool { return other == g })
	}
}

// start takes 0 for a grant that will not start.
func (g *grant) start(at, now int64) {
	g.admit()
	if !g.started {
		g.started = true
		g.level().started(g.Tenant, at, now)
	}
}

// release frees the grant's turn and its place.
func (g *grant) release(now int64) {
	g.start(0, now)
	if g.released {
		return
	}
	q := g.queue
	g.released = true
	q.active--
	g.level().release(g.Tenant, now)
	q.places.changed = q.places.changed || g.placed
	g.placed = false
}

// end forgets a grant. With again, its hint is granted anew.
func (r *run) end(g *grant, again bool) {
	q, now := g.queue, r.now()
	g.release(now)
	g.level().end(g.item, again && g.at != position{}, now)
	g.level().purged.wanted = true
	delete(r.grants, g.id)
	delete(q.grants, g.id)
	if s := q.seats[g.worker]; s != nil {
		if i := slices.Index(s.inFlight, g.id); i >= 0 {
			s.inFlight = slices.Delete(s.inFlight, i, i+1)
		}
	}
	r.stir(q)
}

// expire takes back the grants that have not been heard of. One that has a place keeps it for as long as
// its attempt has a lease, since its handler may be running. A worker starts nothing in a place that is this old.
func (r *run) expire(ctx context.Context) {
	for _, w := range r.workers {
		if time.Since(w.heardAt) > grantLapse {
			r.dismiss(w, false)
		}
	}
	for _, g := range r.grants {
		switch {
		case time.Since(g.heardAt) < grantLapse || g.checking:
		case !g.placed || g.unsent:
			r.end(g, true)
		case r.requests < maxRequests/2:
			r.checkLease(ctx, g)
		}
	}
}

func (r *run) checkLease(ctx context.Context, g *grant) {
	g.checking = true
	h := g.Hint
	r.request(ctx, func() (func(), error) {
		until, err := r.LeaseUntil(ctx, h)
		return func() {
			g.checking = false
			switch left := until.Sub(r.Clock.Now()); {
			case r.grants[g.id] == nil || time.Since(g.heardAt) < grantLapse:
			case left > 0:
				g.start(r.now(), r.now())
				g.heardAt = time.Now().Add(min(left, grantLapse) - grantLapse)
				r.stir(g.queue)
			default:
				r.end(g, true)
			}
			r.expire(ctx)
		}, err
	})
}
