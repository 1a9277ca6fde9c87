package dispatch

import (
	"context"
	"errors"
	"fmt"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/timers/hint"
)

// unreadable has the hints of one message whose timelines are damaged or of a newer format, and why one of them is.
type unreadable struct {
	hints []hint.Hint
	why   error
}

// setAside takes an error that says that the hint's timeline cannot be read, and returns any other.
func (t *ticket) setAside(err error) error {
	q, found := t.queue, &t.parcel.unreadable
	if !q.worker.Store.ReportUnreadable(context.Background(), err) {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	found.hints, found.why = append(found.hints, t.hint), err
	return nil
}

// keepUnreadable keeps in READY what only a later release can read, and returns the reason to put the message
// back, if any. Hints that were set aside get a message of their own, so that the others do not come again with them.
func (q *queue) keepUnreadable(p *parcel) error {
	if p.keep == nil && len(p.unreadable.hints) == 0 {
		return nil
	}
	ns := q.worker.Namespace
	ctx, cancel := context.WithTimeout(context.Background(), retry.Patience)
	defer cancel()
	switch {
	case errors.Is(p.keep, hint.ErrNewerFormat):
		ns.Health.ReportFor(ctx, 2*longestPutBack, health.NewerFormat, "queue "+q.subject, p.keep)
		return p.keep
	case errors.Is(p.keep, hint.ErrUnreadable):
		ns.Logger.WarnContext(ctx, "rebuilding timers from the log", "cause", "a message in READY is damaged")
		return ns.RebuildTimers(ctx)
	case p.keep != nil:
		return p.keep
	case len(p.unreadable.hints) == len(p.hints):
		return p.unreadable.why
	}
	if _, err := ns.JS.Publish(ctx, q.subject, hint.Encode(p.unreadable.hints)); err != nil {
		return fmt.Errorf("keep the hints to timelines that cannot be read: %w", err)
	}
	return nil
}
