package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/dispatch/dispatcher"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// maxSetAside bounds the hints that wait to be put back. Any further one keeps its slot.
	maxSetAside = 65_536
	// A round lasts putBackPerHint for each hint of the round before, within these bounds, since each is read again when it comes back.
	shortestPutBack = 500 * time.Millisecond
	longestPutBack  = 10 * time.Second
	putBackPerHint  = time.Millisecond
	// roundsToReport is how many rounds in a row must have a failure for that to count as trouble. An election explains fewer.
	roundsToReport = 3
)

// putBack moves the hints that could not be served to the end of their queues, in rounds. So they hold up no other, and are tried again.
type putBack struct {
	worker *Worker
	room   *semaphore.Weighted

	mu     sync.Mutex
	grants []*dispatcher.Grant
	// sending says that a round has taken grants and not yet ended them, and stopped that there will be no more rounds.
	sending, stopped bool
	// failure is the cause of one of the grants, unless health already tells of them all.
	failure error
}

func newPutBack(w *Worker) *putBack {
	return &putBack{worker: w, room: semaphore.NewWeighted(maxSetAside)}
}

// add takes over a grant.
func (p *putBack) add(ctx context.Context, g *dispatcher.Grant, cause error) {
	g.SetAside()
	stopped := errors.Is(cause, loss.ErrHeld) || errors.Is(cause, broker.ErrClosed)
	told := p.worker.Store.ReportUnreadable(ctx, cause) || stopped || waitsForRoom(cause)
	err := p.room.Acquire(ctx, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || p.stopped {
		g.Return()
		return
	}
	p.grants = append(p.grants, g)
	if !told {
		p.failure = fmt.Errorf("a timer is put back in the queue %s: %w", g.Hint.Queue(), cause)
	}
}

// waitsForRoom tells a start that was held back from one that the broker refused, whose limit health may know nothing of.
func waitsForRoom(err error) bool {
	return errors.Is(err, eventlog.ErrStorageFull) && !retry.Full(err)
}

func (p *putBack) run(ctx context.Context) {
	defer p.stop()
	wait, failedRounds := shortestPutBack, 0
	for retry.Pause(ctx, wait) == nil {
		sent, failure := p.round(ctx)
		wait = min(max(time.Duration(sent)*putBackPerHint, shortestPutBack), longestPutBack)
		if failure == nil {
			failedRounds = 0
			continue
		}
		failedRounds++
		if failedRounds >= roundsToReport && ctx.Err() == nil {
			// The next try may be another process's, so nothing here would clear the trouble.
			p.worker.Namespace.Health.ReportFor(ctx, wait+retry.Patience, health.Timers, "the worker", failure)
		}
	}
}

func (p *putBack) round(ctx context.Context) (sent int, failure error) {
	p.mu.Lock()
	grants, failure := p.grants, p.failure
	p.grants, p.failure, p.sending = nil, nil, len(grants) > 0
	p.mu.Unlock()
	if len(grants) == 0 {
		return 0, nil
	}
	hints := make([]hint.Hint, len(grants))
	for i, g := range grants {
		hints[i] = g.Hint
	}
	end := (*dispatcher.Grant).Done
	if p.worker.due.Put(ctx, hints) != nil {
		end = (*dispatcher.Grant).Return
	}
	for _, g := range grants {
		end(g)
	}
	p.room.Release(int64(len(grants)))
	p.worker.finished.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sending = false
	return len(grants), failure
}

func (p *putBack) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, g := range p.grants {
		g.Return()
	}
	p.grants, p.stopped = nil, true
}

func (p *putBack) isEmpty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.grants) == 0 && !p.sending
}
