package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/timers/hint"
)

// errGiveBack returns a hint to its queue at once, for whoever can take it.
var errGiveBack = errors.New("not for this process now")

// parcel is one message of hints. It is acknowledged when all of them are settled.
type parcel struct {
	msg   jetstream.Msg
	hints []hint.Hint
	// unsettled, and the first reason to keep the message, are guarded by the queue's lock.
	unsettled  int
	keep       error
	unreadable unreadable
}

// ticket is one hint in a slot.
type ticket struct {
	queue  *queue
	parcel *parcel
	hint   hint.Hint
	// waited says that the hint sat in this process for a while.
	waited bool
	// underWay, if not nil, holds the next hint back until it is closed.
	underWay chan struct{}
}

// letNextGo tells the dispatcher that this hint has passed the rate limit.
func (t *ticket) letNextGo() {
	if t.underWay != nil {
		close(t.underWay)
		t.underWay = nil
	}
}

// settle says that the hint has done its work. With an error, it is delivered again.
func (t *ticket) settle(err error) {
	t.letNextGo()
	err = t.setAside(err)
	q, p := t.queue, t.parcel
	q.mu.Lock()
	if p.keep == nil {
		p.keep = err
	}
	p.unsettled--
	last := p.unsettled == 0
	if last {
		delete(q.held, p)
	}
	q.mu.Unlock()
	if last {
		q.answer(p)
	}
}

// answer ignores errors: an answer that is lost only means another delivery, and [Worker.checkAcks] notices if all are.
func (q *queue) answer(p *parcel) {
	switch p.keep = q.keepUnreadable(p); {
	case p.keep == nil:
		_ = p.msg.Ack()
		q.worker.sampleAck(p.msg.Reply())
	case errors.Is(p.keep, errGiveBack) || errors.Is(p.keep, context.Canceled):
		_ = p.msg.Nak()
	case errors.Is(p.keep, loss.ErrHeld):
		_ = p.msg.NakWithDelay(ackWait) // The hold is reported by itself.
	default:
		delay, deliveries := time.Second, uint64(failuresToReport)
		if meta, err := p.msg.Metadata(); err == nil {
			delay, deliveries = min(time.Duration(meta.NumDelivered)*time.Second/4, longestPutBack), meta.NumDelivered
		}
		if deliveries >= failuresToReport {
			// The next delivery may go to another process, so nothing here would clear the trouble.
			q.worker.Namespace.Health.ReportFor(context.Background(), delay+ackWait, health.Timers, q.name, fmt.Errorf("a timer is put back: %w", p.keep))
		}
		_ = p.msg.NakWithDelay(delay)
	}
}

// keepAlive stops the broker from giving the parcels that this process holds to another.
func (w *Worker) keepAlive(ctx context.Context) {
	ticker := time.NewTicker(ackWait / 3)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		for _, q := range w.queues() {
			q.mu.Lock()
			held := slices.Collect(maps.Keys(q.held))
			q.mu.Unlock()
			for _, p := range held {
				_ = p.msg.InProgress()
			}
		}
	}
}
