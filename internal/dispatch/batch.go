package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/timers/hint"
)

const longestWaitForRoom = 10 * time.Second

// errGiveBack returns a hint to its queue at once, for whoever can take it.
var errGiveBack = errors.New("not for this process now")

// batch is one message of hints. The broker takes one answer for all of them, so it is acknowledged only when
// each is settled without an error. Otherwise all come again, which is harmless: the log refuses a second start.
type batch struct {
	msg   jetstream.Msg
	hints []hint.Hint
	// The queue's lock guards the rest. keep is the first reason not to acknowledge the message.
	unsettled int
	keep      error
	// unreadable has the hints whose timelines are damaged, and whyUnreadable the error of one.
	unreadable    []hint.Hint
	whyUnreadable error
}

// settle says that a hint has done its work. With an error, it is delivered again.
func (q *queue) settle(b *batch, h hint.Hint, err error) {
	unreadable := q.worker.Store.ReportUnreadable(context.Background(), err)
	q.mu.Lock()
	if unreadable {
		b.unreadable, b.whyUnreadable = append(b.unreadable, h), err
	} else if b.keep == nil {
		b.keep = err
	}
	b.unsettled--
	last := b.unsettled == 0
	if last {
		delete(q.held, b)
	}
	q.mu.Unlock()
	if last {
		q.answer(b)
	}
}

// answer ignores errors: an answer that is lost only means another delivery, and [Worker.checkAcks] notices if all are.
func (q *queue) answer(b *batch) {
	switch b.keep = q.keepUnreadable(b); {
	case b.keep == nil:
		_ = b.msg.Ack()
		select {
		case q.worker.ackSamples <- b.msg.Reply():
		default:
		}
	case errors.Is(b.keep, errGiveBack) || errors.Is(b.keep, admission.ErrPaused) || errors.Is(b.keep, context.Canceled):
		_ = b.msg.Nak()
	case errors.Is(b.keep, loss.ErrHeld):
		_ = b.msg.NakWithDelay(ackWait) // The hold is reported by itself.
	case waitsForRoom(b.keep):
		_ = b.msg.NakWithDelay(delayForRoom(b.msg)) // So is the lack of room.
	default:
		delay, deliveries := time.Second, uint64(failuresToReport)
		if meta, err := b.msg.Metadata(); err == nil {
			delay, deliveries = min(time.Duration(meta.NumDelivered)*time.Second/4, longestPutBack), meta.NumDelivered
		}
		if deliveries >= failuresToReport {
			// The next delivery may go to another process, so nothing here would clear the trouble.
			q.worker.Namespace.Health.ReportFor(context.Background(), delay+ackWait, health.Timers, q.name, fmt.Errorf("a timer is put back: %w", b.keep))
		}
		_ = b.msg.NakWithDelay(delay)
	}
}

// waitsForRoom tells a start that was held back from one that the broker refused, whose limit health may know nothing of.
func waitsForRoom(err error) bool {
	return errors.Is(err, eventlog.ErrStorageFull) && !retry.Full(err)
}

// delayForRoom grows with each delivery, since room may take a whole retention to come.
func delayForRoom(msg jetstream.Msg) time.Duration {
	meta, err := msg.Metadata()
	if err != nil {
		return longestWaitForRoom
	}
	return min(time.Duration(meta.NumDelivered)*time.Second/2, longestWaitForRoom)
}

// keepUnreadable keeps in READY the hints to damaged timelines, and returns the reason to put the message
// back, if any. Unreadable hints get a message of their own, so that the others do not come again with them.
func (q *queue) keepUnreadable(b *batch) error {
	if b.keep == nil && len(b.unreadable) == 0 {
		return nil
	}
	ns := q.worker.Namespace
	ctx, cancel := context.WithTimeout(context.Background(), retry.Patience)
	defer cancel()
	switch {
	case errors.Is(b.keep, hint.ErrUnreadable):
		ns.Logger.WarnContext(ctx, "rebuilding timers from the log", "cause", "a message in READY is damaged")
		return ns.RebuildTimers(ctx)
	case b.keep != nil:
		return b.keep
	case len(b.unreadable) == len(b.hints):
		return b.whyUnreadable
	}
	if _, err := q.worker.JS.Publish(ctx, q.subject, hint.Encode(b.unreadable)); err != nil {
		return fmt.Errorf("keep the hints to timelines that cannot be read: %w", err)
	}
	return nil
}

// keepAlive stops the broker from giving the batches that this process holds to another.
func (w *Worker) keepAlive(ctx context.Context) {
	for retry.Pause(ctx, ackWait/3) == nil {
		for _, q := range w.queues() {
			q.mu.Lock()
			held := slices.Collect(maps.Keys(q.held))
			q.mu.Unlock()
			for _, b := range held {
				_ = b.msg.InProgress()
			}
		}
	}
}
