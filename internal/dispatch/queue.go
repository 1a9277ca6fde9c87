package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/fair"
)

const (
	// ackWait is how long a dead process keeps the hints that it had taken.
	ackWait = 5 * time.Second
	// pullLife, and about a second more, bounds the delay after a pull is lost with its server.
	pullLife       = 2 * time.Second
	maxPull        = 256
	longestPutBack = 30 * time.Second
	// heldPerQuickSlot allows for messages that turn out larger than the last.
	heldPerQuickSlot = 8
	// failuresToReport is how often in a row something must fail to count as trouble. An election explains fewer.
	failuresToReport = 3
)

// queue serves one subject of READY. It pulls about as many hints as it has free slots.
type queue struct {
	worker *Worker
	run    *run
	// name says which queue a trouble is in.
	name, subject, consumer string
	// kind is zero for an upkeep queue, whose hints need no handler.
	kind kind
	gate *admission.Gate
	// callers is nil unless the kind's workers pull.
	callers *callers

	arrived chan *batch
	// backlog counts the hints that are here but have no slot yet. The next pull waits on canPull for [queue.mayPull].
	backlog, openPulls atomic.Int64
	canPull            clock.Bell
	// moreInReady says that the last message from READY had others behind it.
	moreInReady atomic.Bool
	// quickSlots says that the last slot to come free was kept for less than a hint waits before it is offered to other workers.
	quickSlots atomic.Bool
	// serving counts the slots that hints have, apart from the dispatcher's grants.
	serving atomic.Int64
	// offersClaiming counts the offered hints that have a slot but no claim yet, and offersWaiting those that have no slot.
	offersClaiming, offersWaiting atomic.Int64
	// hintsWaiting and endLongPull let [Worker.watchIdle] keep the pulls short while READY has hints for this queue.
	hintsWaiting atomic.Bool
	endLongPull  atomic.Pointer[context.CancelFunc]

	// Only the loop that pulls uses these: the size of the last batch,
	// how many pulls in a row have failed, and whether the last brought nothing.
	batchSize, failures int
	idle                bool

	// client is set, and wentFair closed, once a kind's queue has gone fair. putBack bounds its hints that wait to be put back.
	client            atomic.Pointer[fair.Client]
	goingFair         sync.Once
	wentFair, putBack chan struct{}

	mu   sync.Mutex
	held map[*batch]struct{}
}

// serve adds a queue to the present run. The worker's lock is held.
func (w *Worker) serve(q *queue) {
	q.worker, q.run, q.batchSize = w, w.run, 1
	q.arrived, q.canPull, q.held = make(chan *batch, maxPull), clock.NewBell(), make(map[*batch]struct{})
	w.run.queues = append(w.run.queues, q)
	if q.wentFair = make(chan struct{}); q.kind.runner != nil {
		w.run.byKind[q.kind.name] = q
		if limits := q.kind.fleet; limits.CountsPlaces() || limits.TenantInterval > 0 {
			q.goFair()
		}
		q.run.work.Go(q.fairLoop)
	}
	q.run.work.Go(func() { q.pullLoop(q.run.taking) })
	q.run.work.Go(func() { q.dispatchLoop(q.run.taking) })
}
