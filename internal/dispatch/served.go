package dispatch

import (
	"maps"
	"sync"
	"time"
)

// shortestAbsence is the least time for which a worker that pulls must be silent to count as gone.
const shortestAbsence = 5 * time.Second

// pullers remembers when the workers that pull each kind were last heard from.
type pullers struct {
	mu    sync.Mutex
	until map[string]time.Time
}

// notePuller counts a kind as handled for a lease, which is how long a worker with a job may stay silent.
func (w *Worker) notePuller(kind string) {
	p, now := &w.pullers, w.Clock.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.until[kind]; !known {
		maps.DeleteFunc(p.until, func(_ string, until time.Time) bool { return !until.After(now) })
	}
	p.until[kind] = now.Add(max(w.Lease, shortestAbsence))
}

// Handles reports whether this process runs a kind's handler, or has lately heard from a worker that pulls it.
func (w *Worker) Handles(kind string) bool {
	if q := w.queueOf(kind); q != nil && (q.callers == nil || !q.callers.idle()) {
		return true
	}
	w.pullers.mu.Lock()
	defer w.pullers.mu.Unlock()
	return w.pullers.until[kind].After(w.Clock.Now())
}

// Served maps each kind that this process takes work or heartbeats for to [Worker.Handles].
func (w *Worker) Served() map[string]bool {
	kinds, now := map[string]bool{}, w.Clock.Now()
	for _, q := range w.queues() {
		if q.kind.runner != nil {
			kinds[q.kind.name] = w.Handles(q.kind.name)
		}
	}
	w.pullers.mu.Lock()
	defer w.pullers.mu.Unlock()
	for kind, until := range w.pullers.until {
		if until.After(now) {
			kinds[kind] = true
		}
	}
	return kinds
}
