package dispatcher

import (
	"encoding/json"
	"slices"
	"time"
)

// worker is a process that takes grants.
type worker struct {
	id    string
	seats map[*queue]*seat
	// number is that of its last update. If one was lost, missedUpdate is set until a whole one comes.
	number       uint64
	missedUpdate bool
	// sent is the latest of its own times, and heardAt when a report last came.
	sent    time.Duration
	heardAt time.Time
	// notice gathers what it is to be told.
	notice notice
}

// seat is what a worker can take from one queue.
type seat struct {
	worker *worker
	limits Limits
	free   int
	// inFlight has the grants that free does not yet allow for.
	inFlight []uint64
}

// credit is how many more grants the seat can take. A worker that has missed a heartbeat gets none.
func (s *seat) credit() int {
	if time.Since(s.worker.heardAt) > 2*heartbeatEvery {
		return 0
	}
	return s.free - len(s.inFlight)
}

func (r *run) hear(heard report) {
	switch heard.Type {
	case aside:
		r.hearNotes(nil, heard.Notes)
	case bounce:
		if w := r.workers[heard.Worker]; w != nil {
			r.dismiss(w, false)
		}
	default:
		r.hearWorker(heard)
	}
}

func (r *run) hearWorker(heard report) {
	w := r.workers[heard.Worker]
	if w == nil {
		w = &worker{id: heard.Worker, seats: map[*queue]*seat{}, missedUpdate: true}
		w.notice.Resend = true
		r.workers[w.id] = w
	}
	w.heardAt = time.Now()
	w.sent = max(w.sent, heard.Sent)
	w.checkNumber(heard)
	if heard.Type == heartbeat {
		if w.notice.Answers != heard.Sent {
			w.notice.Kept = nil
		}
		w.notice.Answers = heard.Sent
	}
	r.hearNotes(w, heard.Notes)
	for _, o := range heard.Offers {
		r.hearOffer(w, o)
	}
	if heard.Type == wholeUpdate {
		r.unseatExcept(w, heard.Offers)
	}
	if heard.Gone {
		r.dismiss(w, true)
	}
}

// checkNumber asks for a whole update when it finds that one was lost, and again at each heartbeat until that comes.
func (w *worker) checkNumber(heard report) {
	switch heard.Type {
	case wholeUpdate:
		w.missedUpdate, w.notice.Resend = false, false
	case update:
		if heard.Number != w.number+1 {
			w.missedUpdate, w.notice.Resend = true, true
		}
	default:
		if w.missedUpdate || heard.Number > w.number {
			w.missedUpdate, w.notice.Resend = true, true
		}
	}
	w.number = max(w.number, heard.Number)
}

func (r *run) hearOffer(w *worker, o offer) {
	q := r.queue(o.Queue)
	s := w.seats[q]
	if s == nil {
		if len(q.seats) == 0 {
			q.opening, q.openedAt = true, time.Now()
		}
		s = &seat{worker: w, limits: o.Limits}
		w.seats[q], q.seats[w] = s, s
		r.adoptLimits(q)
	} else if s.limits != o.Limits {
		s.limits = o.Limits
		r.adoptLimits(q)
	}
	s.free = o.Free
	s.inFlight = s.inFlight[slices.Index(s.inFlight, o.Received)+1:]
	r.stir(q)
}

// dismiss forgets a worker, and takes back its grants. Unless it has said that it has
// none left, it may only be cut off, so the grants that have a place are left to lapse.
func (r *run) dismiss(w *worker, hasNone bool) {
	for _, g := range r.grants {
		if g.worker == w && (hasNone || !g.placed) {
			r.end(g, true)
		}
	}
	r.unseatExcept(w, nil)
	delete(r.workers, w.id)
}

// unseatExcept takes a worker out of the queues that are not among its offers.
func (r *run) unseatExcept(w *worker, offers []offer) {
	offered := make(map[string]bool, len(offers))
	for _, o := range offers {
		offered[o.Queue] = true
	}
	for q := range w.seats {
		if offered[q.name] {
			continue
		}
		delete(w.seats, q)
		delete(q.seats, w)
		q.lastSeat = nil
		r.adoptLimits(q)
		r.stir(q)
	}
}

// sendNotices ignores errors: a grant that is lost lapses.
func (r *run) sendNotices() {
	for _, w := range r.workers {
		for !w.notice.isEmpty() {
			part := w.notice.takePart()
			part.Run = r.id
			if r.Local != nil && r.Local.id == w.id {
				r.Local.hear(part)
				continue
			}
			data, _ := json.Marshal(part) // Numbers and strings cannot fail.
			_ = r.JS.Conn().PublishRequest(noticeSubject(r.Namespace, w.id), r.bounces+w.id, data)
		}
	}
}
