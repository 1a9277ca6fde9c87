package catchup

import "time"

// slowRound is how long a round may take before its source counts as behind.
const slowRound = time.Second

// Behind names a source that holds up an action of the kind now, as it cannot be read or has much left to read.
// It returns "" if there is none.
func (g *Gate) Behind(kind string) string {
	for _, source := range g.all() {
		if source.holdsUp(kind) {
			return source.Name
		}
	}
	return ""
}

func (r *rounds) holdsUp(kind string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	slow := r.current != nil && time.Since(r.current.beganReally) > slowRound
	return r.waiting[kind] > 0 && (r.failure != nil || slow)
}
