package dispatch

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/clock"
)

// Finished counts the hints dealt with. If it has changed, the log may have too.
func (w *Worker) Finished() uint64 { return w.finished.Load() }

// Rest reports whether no handler runs, and no hint that this process could take
// waits for anything but a rate limit. The first such wait ends at until.
func (w *Worker) Rest(ctx context.Context) (resting bool, until time.Time, err error) {
	queues := w.queues()
	info, err := w.Namespace.Ready.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil || len(queues) == 0 {
		return false, until, err
	}
	for _, q := range queues {
		throttled := q.throttled.Load()
		if q.busy.Load() > throttled {
			return false, until, nil
		}
		switch {
		case throttled > 0:
			slot := q.pool.limiter.SleepsUntil()
			if !slot.After(w.Clock.Now()) {
				return false, until, nil
			}
			until = clock.Sooner(until, slot)
		case info.State.Subjects[q.subject] == 0:
		case q.pool == nil:
			return false, until, nil
		default:
			if paused, err := w.Paused(ctx, q.pool.kind); !paused || err != nil {
				return false, until, err
			}
		}
	}
	return true, until, nil
}
