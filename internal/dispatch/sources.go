package dispatch

import (
	"context"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/timers/hint"
)

// cleared is a timeline whose next action may start, as far as the kind's sources go.
type cleared struct {
	seen eventlog.Record
	// caughtUp is the time up to which the sources have been read. It is zero if the kind has none.
	caughtUp time.Time
}

// awaitSources waits until the kind's sources have been read past the start of what is due on a timeline.
// It reports whether the hint is still to start that.
func (q *queue) awaitSources(ctx context.Context, h hint.Hint, seen eventlog.Record) (_ cleared, due bool, err error) {
	next := seen.Timeline.Next()
	switch {
	case !q.worker.CatchUp.Covers(q.kind.name):
		return cleared{seen: seen}, true, nil
	case next.State != action.StateWaiting:
		// A retry or an undo does not wait, so its claim must not start a waiting action in its place.
		return cleared{seen: seen, caughtUp: time.Unix(0, 0)}, true, nil
	}
	past := seen.Timeline.RunAt()
	// A schedule that arrives overdue may have its cancel close behind it.
	if arrived := clock.Sooner(seen.At, q.worker.Clock.Now()); arrived.After(past) {
		past = arrived
	}
	caughtUp, err := q.worker.CatchUp.Await(ctx, q.kind.name, past)
	if err != nil {
		return cleared{}, false, err
	}
	now, due, err := q.resolve(ctx, h)
	// If another action is due by now, the record that made it so has a hint of its own.
	same := now.Timeline.Next().ID == next.ID && now.Timeline.RunAt().Equal(seen.Timeline.RunAt())
	return cleared{seen: now, caughtUp: caughtUp}, due && same, err
}

// refreshForSeries has the sources read up to the present. An overdue series goes on to a later occurrence
// as it starts, but only to one that the sources have been read past.
func (q *queue) refreshForSeries(ctx context.Context, c *cleared) (err error) {
	next := c.seen.Timeline.Next()
	if !c.caughtUp.IsZero() && next.SeriesID != "" && next.State == action.StateWaiting {
		c.caughtUp, err = q.worker.CatchUp.Await(ctx, q.kind.name, q.worker.Clock.Now())
	}
	return err
}
