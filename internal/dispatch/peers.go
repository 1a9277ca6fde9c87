package dispatch

import (
	"context"
	"time"

	"github.com/unless/unless/internal/clock"
)

// RestTogether is [Worker.Rest] for the workers of one namespace, which share a clock.
func RestTogether(ctx context.Context, workers ...*Worker) (resting bool, until time.Time, err error) {
	// A hint stays in READY while a worker holds it for a rate limit. The other workers are not to wait for it.
	throttled := map[string]bool{}
	for _, w := range workers {
		for _, q := range w.queues() {
			if resting, until := q.gate.Rest(w.Clock.Now()); resting && !until.IsZero() && !q.isFair() {
				throttled[q.subject] = true
			}
		}
	}
	for _, w := range workers {
		resting, next, err := w.rest(ctx, throttled)
		if !resting {
			return false, until, err
		}
		until = clock.Sooner(until, next)
	}
	return true, until, nil
}
