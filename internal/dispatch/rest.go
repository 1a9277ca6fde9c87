package dispatch

import (
	"context"
	"time"

	"github.com/unless/unless/internal/clock"
)

// Finished counts the hints dealt with. If it has changed, the log may have too.
func (w *Worker) Finished() uint64 { return w.finished.Load() }

// Rest reports whether no handler runs, and no hint that this process could take
// waits for anything but a time. The first such wait ends at until.
func (w *Worker) Rest(ctx context.Context) (resting bool, until time.Time, err error) {
	w.mu.Lock()
	r := w.run
	w.mu.Unlock()
	if r == nil {
		return false, until, nil
	}
	queues := w.queues()
	if resting, _ := w.slotsRest(r, queues); !resting {
		return false, until, nil
	}
	for _, q := range queues {
		q.lookForResume(ctx)
	}
	resting, until, err = r.client.Rest(ctx)
	if !resting {
		return false, until, err
	}
	resting, throttledUntil := w.slotsRest(r, queues)
	return resting, clock.Sooner(until, throttledUntil), nil
}

func (w *Worker) slotsRest(r *run, queues []*queue) (resting bool, until time.Time) {
	for _, q := range queues {
		resting, next := q.gate.Rest(w.Clock.Now(), w.CatchUp.Stalled(q.kind.name))
		if !resting {
			return false, until
		}
		until = clock.Sooner(until, next)
	}
	return r.putBack.isEmpty(), until
}
