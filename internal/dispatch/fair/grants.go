package fair

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

const (
	// maxGrants bounds the grants that are out. With a limit on concurrency all are stored in one value, so the bound is then maxPlaces.
	maxGrants = 1 << 18
	maxPlaces = 4096
	// grantsPerNotice keeps a notice far below the broker's limit on a message.
	grantsPerNotice = 1024
	// admissionLead is how many of a kind's turns are granted ahead, as a span of time. Each is one more that a quiet tenant waits.
	admissionLead = 10 * time.Millisecond
	maxChecks     = 16
)

// grant is a [Grant] that is out. Its exported fields are stored if it takes a place.
type grant struct {
	Grant
	Worker string `json:"worker"`
	// message is 0 if the hint is not to be granted again: it has been claimed, or an earlier dispatcher gave it and it is still in its queue.
	message                               uint64
	heardAt                               time.Time
	admitted, started, checking, recalled bool
}

type worker struct {
	subject string
	free    int
	// inFlight has the grants that free does not yet allow for.
	inFlight []uint64
	heardAt  time.Time
	notice   notice
}

func (w *worker) credit() int { return w.free - len(w.inFlight) }

func (r *run) hear(data []byte) {
	var heard report
	if json.Unmarshal(data, &heard) != nil {
		return
	}
	w, now := r.workers[heard.Worker], r.now()
	if w == nil {
		if w = (&worker{subject: heard.Worker}); heard.Worker != "" {
			r.workers[heard.Worker] = w
		}
	}
	w.free, w.heardAt, w.notice.Answers = heard.Free, time.Now(), heard.Sent
	w.inFlight = w.inFlight[slices.Index(w.inFlight, heard.Received)+1:]
	// A hold comes before the end of the attempt that asked for it, which would give the tenant its next turn.
	for _, h := range heard.Holds {
		r.hold(h.Tenant, h.Until, now)
		r.recall(h.Tenant)
	}
	each := func(ids []uint64, do func(*grant)) {
		for _, id := range ids {
			if g := r.grants[id]; g != nil {
				do(g)
			}
		}
	}
	each(heard.Admitted, r.noteAdmitted)
	for _, s := range heard.Started {
		each([]uint64{s.ID}, func(g *grant) { r.noteStarted(g, s.At) })
	}
	each(heard.HandedOver, func(g *grant) { g.Worker, g.message, r.places.changed = "", 0, true })
	each(heard.Done, func(g *grant) { r.end(g, false) })
	// Each goes to the front of its queue, so the last goes first.
	slices.Reverse(heard.Returned)
	each(heard.Returned, func(g *grant) { r.end(g, true) })
	each(heard.Held, func(g *grant) { g.heardAt, w.notice.Kept = w.heardAt, append(w.notice.Kept, g.ID) })
	if heard.Gone {
		for _, g := range r.grants {
			if g.Worker == w.subject && g.message != 0 {
				r.end(g, true)
			}
		}
		delete(r.workers, w.subject)
	}
}

// recall asks for a tenant's grants back. One may wait long for its turn under the kind's rates.
func (r *run) recall(id hint.Tenant) {
	for _, g := range r.grants {
		if w := r.workers[g.Worker]; w != nil && g.Hint.Tenant == id && !g.recalled {
			g.recalled, w.notice.Recalled = true, append(w.notice.Recalled, g.ID)
		}
	}
}

func (r *run) noteAdmitted(g *grant) {
	if !g.admitted {
		g.admitted = true
		r.unadmitted--
	}
}

func (r *run) noteStarted(g *grant, at int64) {
	if r.noteAdmitted(g); !g.started {
		g.started = true
		r.started(r.tenants[g.Hint.Tenant], at, r.now())
	}
}

// end frees a grant's place. With again, its hint is the tenant's next.
func (r *run) end(g *grant, again bool) {
	t := r.tenants[g.Hint.Tenant]
	if again && g.message != 0 {
		t.buffer = slices.Insert(t.buffer, 0, item{g.Hint, g.message})
	}
	r.noteStarted(g, 0)
	t.granted--
	delete(r.grants, g.ID)
	if w := r.workers[g.Worker]; w != nil {
		w.inFlight = slices.DeleteFunc(w.inFlight, func(id uint64) bool { return id == g.ID })
	}
	r.places.changed = r.Limits.CountsPlaces()
	r.review(t, r.now())
}

// grant gives turns for as long as a worker has a free slot and the limits allow it.
func (r *run) grant(ctx context.Context) error {
	for now := r.now(); r.caughtUp && r.hasRoom(); {
		w := r.freest()
		if w == nil {
			break
		}
		next, ok := r.next(now)
		if !ok {
			break
		}
		r.lastID++
		g := &grant{Grant: Grant{ID: r.lastID, Hint: next.Hint}, Worker: w.subject, message: next.message, heardAt: time.Now()}
		r.grants[g.ID], r.places.due = g, r.Limits.CountsPlaces()
		r.unadmitted++
		w.inFlight, w.notice.Grants = append(w.inFlight, g.ID), append(w.notice.Grants, g.Grant)
	}
	if r.places.due {
		if err := r.savePlaces(ctx); err != nil {
			return err
		}
	}
	for _, w := range r.workers {
		for n := &w.notice; len(n.Grants)+len(n.Kept)+len(n.Recalled) > 0; {
			part := notice{Answers: n.Answers, Grants: n.Grants[:min(len(n.Grants), grantsPerNotice)], Kept: n.Kept[:min(len(n.Kept), maxPlaces)]}
			n.Grants, n.Kept = n.Grants[len(part.Grants):], n.Kept[len(part.Kept):]
			if len(n.Grants) == 0 { // A recall must not come before its grant.
				part.Recalled = n.Recalled[:min(len(n.Recalled), maxPlaces)]
				n.Recalled = n.Recalled[len(part.Recalled):]
			}
			data, _ := json.Marshal(part)            // Numbers and strings cannot fail.
			_ = r.JS.Conn().Publish(w.subject, data) // A grant that is lost lapses.
		}
	}
	return nil
}

func (r *run) hasRoom() bool {
	limit := maxGrants
	switch l := r.Limits; {
	case l.KindInterval > 0 && r.unadmitted >= max(int(admissionLead/l.KindInterval), 1):
		return false
	case l.FleetConcurrency > 0:
		limit = l.FleetConcurrency
	case l.CountsPlaces():
		limit = maxPlaces
	}
	return len(r.grants) < limit
}

func (r *run) freest() (found *worker) {
	for _, w := range r.workers {
		if w.credit() > 0 && time.Since(w.heardAt) < 2*reportEvery && (found == nil || w.credit() > found.credit()) {
			found = w
		}
	}
	return found
}

// expire takes back the grants of workers that have gone silent. One that takes a place keeps it for as long as
// its attempt has a lease, since its handler may be running. A worker starts nothing on a grant that is this old.
func (r *run) expire(ctx context.Context) {
	for subject, w := range r.workers {
		if time.Since(w.heardAt) > grantLapse {
			delete(r.workers, subject)
		}
	}
	for _, g := range r.grants {
		switch {
		case time.Since(g.heardAt) < grantLapse || g.checking:
		case !r.Limits.CountsPlaces():
			r.end(g, true)
		case r.checks < maxChecks:
			r.check(ctx, g)
		}
	}
}

func (r *run) check(ctx context.Context, g *grant) {
	g.checking = true
	r.checks++
	r.aside(ctx, func() (func(), error) {
		until, err := r.LeaseUntil(ctx, g.Hint)
		return func() {
			g.checking = false
			r.checks--
			switch left := until.Sub(r.Clock.Now()); {
			case r.grants[g.ID] == nil || time.Since(g.heardAt) < grantLapse:
			case left > 0:
				r.noteStarted(g, r.now())
				g.heardAt = time.Now().Add(min(left, grantLapse) - grantLapse)
			default:
				r.end(g, true)
			}
			r.expire(ctx)
		}, err
	})
}
