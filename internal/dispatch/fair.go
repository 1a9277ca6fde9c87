package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/fair"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/timers/hint"
)

// A kind's queue begins by serving READY itself, which costs least. Once the kind has a tenant or a limit across the fleet, the queue
// "goes fair" for the rest of its run: it moves READY's hints to DUE, where they count as one tenant's, and serves the dispatcher's grants.

const (
	// putBackDelay is how long a hint that could not be served waits before it goes to the end of its tenant's queue.
	putBackDelay = time.Second
	// maxPutBack bounds the hints that wait so without a slot.
	maxPutBack = 1024
	// kindsPerLook bounds the kinds for which DUE is looked at each second, in case a nudge was lost.
	kindsPerLook = 32
)

var (
	errNoPlace  = errors.New("its place under the limits on concurrency may have been given to another")
	errRecalled = errors.New("its tenant has been held back since it got its turn")
)

func (q *queue) tenantQueues() fair.Queues { return q.worker.tenantQueues(q.kind.name) }

func (w *Worker) tenantQueues(kind string) fair.Queues {
	return fair.Queues{Namespace: w.Namespace, JS: w.JS, Due: w.Due, Clock: w.Clock, Kind: kind}
}

// goFair returns the queue's client, and starts it if it is the first to ask.
func (q *queue) goFair() *fair.Client {
	q.goingFair.Do(func() {
		q.putBack = make(chan struct{}, maxPutBack)
		q.client.Store(fair.NewClient(q.tenantQueues(), q.kind.fleet, grantSlots{q}))
		close(q.wentFair)
		q.canPull.Ring()
	})
	return q.client.Load()
}

func (q *queue) isFair() bool { return q.client.Load() != nil }

// announce tells the other processes that the kind has hints or holds in DUE.
func (q *queue) announce() { q.worker.Namespace.Nudge(broker.NudgeTenants, []byte(q.kind.name)) }

// fairLoop runs the client and competes to be the dispatcher, once the queue has gone fair. The dispatcher
// lasts as long as the client, so that it hears of the last handlers' ends and leaves no place taken.
func (q *queue) fairLoop() {
	select {
	case <-q.wentFair:
	case <-q.run.taking.Done():
		return
	}
	w := q.worker
	dispatching, stop := context.WithCancel(q.run.recording)
	defer stop()
	q.run.work.Go(func() {
		d := fair.Dispatcher{Queues: q.tenantQueues(), Limits: q.kind.fleet, Control: w.Control, Shards: w.Store.Shards(), LeaseUntil: w.Store.LeaseUntil}
		q.reportFair(d.Run(dispatching))
	})
	q.reportFair(q.client.Load().Run(q.run.taking, q.run.recording))
}

func (q *queue) reportFair(err error) {
	if ctx := q.run.taking; err != nil && ctx.Err() == nil {
		q.worker.Namespace.Health.Report(ctx, health.Queue, "the tenants of "+q.name, err)
	}
}

// forward moves what is left of a batch to DUE, with any other batches that have arrived.
func (q *queue) forward(ctx context.Context, first *batch, rest []hint.Hint) {
	batches, hints := []*batch{first}, append([]hint.Hint(nil), rest...)
	for range len(q.arrived) {
		b := <-q.arrived
		batches, hints = append(batches, b), append(hints, b.hints...)
	}
	err := errGiveBack
	if ctx.Err() == nil {
		err = q.tenantQueues().Put(ctx, hints)
	}
	for _, b := range batches {
		if b != first {
			rest = b.hints
		}
		for _, h := range rest {
			q.settle(b, h, err)
		}
	}
	q.worker.finished.Add(1)
	q.backlog.Add(-int64(len(hints)))
	q.canPull.Ring()
}

// misplaced deals with a hint whose timeline is due for another tenant than the hint's, and reports whether that is so.
// Either a newer record has a hint of its own, or a release that knows no tenants made this one.
func (q *queue) misplaced(ctx context.Context, h hint.Hint, seen eventlog.Record) (bool, error) {
	tenant := hint.TenantOf(seen.Timeline.Next().Tenant)
	if tenant == h.Tenant || seen.Seq > h.Seq {
		return tenant != h.Tenant, nil
	}
	h.Tenant = tenant
	defer q.announce()
	return true, q.tenantQueues().Put(ctx, []hint.Hint{h})
}

// grantSlots is a queue as its client sees it.
type grantSlots struct{ *queue }

func (s grantSlots) Paused(ctx context.Context) bool { return s.gate.Paused(ctx) }
func (s grantSlots) Free() int                       { return s.gate.Free() }

func (s grantSlots) Serve(g fair.Grant) bool {
	select {
	case s.gate.Acquire() <- struct{}{}:
		s.run.work.Go(func() { s.serveGrant(g) })
		return true
	default:
		return false
	}
}

func (q *queue) serveGrant(g fair.Grant) {
	ctx, client := q.run.taking, q.client.Load()
	slot := q.takenSlot()
	var err error
	var handedOver bool
	// A handler may end its goroutine, so the rest is deferred.
	defer func() {
		failed := err != nil && ctx.Err() == nil && !errors.Is(err, admission.ErrPaused) && !errors.Is(err, errNoPlace) &&
			!errors.Is(err, errRecalled) && !errors.Is(err, errNoCaller)
		if failed {
			client.WillNotStart(g)
			q.putBack <- struct{}{}
		}
		q.worker.finished.Add(1)
		slot.Close()
		if failed {
			err = q.putBackLater(ctx, g.Hint, err)
			<-q.putBack
		}
		switch {
		case err != nil:
			client.Return(g)
		case handedOver:
			client.HandOver(g)
		default:
			client.Done(g)
		}
	}()
	seen, due, err := q.resolve(ctx, g.Hint)
	if !due || err != nil {
		return
	}
	start, err := q.gate.Admit(ctx, true)
	if client.Admitted(g); err == nil && !client.HasPlace(ctx, g) {
		err = errNoPlace
	}
	if err == nil && client.Recalled(g) {
		err = errRecalled
	}
	if err != nil {
		return
	}
	afterClaim := func(record eventlog.Record, claimErr error) { err = claimResult(g.Hint, record, claimErr) }
	var place uint64
	if q.kind.fleet.CountsPlaces() {
		place = g.ID
	}
	beforeStart := func(ctx context.Context) error {
		if err := q.gate.Confirm(ctx, start); err != nil {
			return err
		}
		// Neither is the action's fault, so it runs again without using up an attempt.
		if !client.HasPlace(ctx, g) {
			return errors.Join(errNoPlace, &attempt.SnoozeError{})
		}
		if err := client.Started(ctx, g); err != nil {
			return errors.Join(err, &attempt.SnoozeError{For: putBackDelay})
		}
		return nil
	}
	handedOver = q.start(seen, place, attempt.Hooks{AfterClaim: afterClaim, BeforeStart: beforeStart, AfterHandler: slot.HandlerReturned})
}

// putBackLater moves a hint to the end of its tenant's queue, so that it holds back no other.
func (q *queue) putBackLater(ctx context.Context, h hint.Hint, cause error) error {
	w := q.worker
	reported := w.Store.ReportUnreadable(ctx, cause) || errors.Is(cause, loss.ErrHeld) || waitsForRoom(cause)
	if !reported && !errors.Is(cause, errStaleRead) && !errors.Is(cause, rules.ErrNothingDue) {
		w.Namespace.Health.ReportFor(ctx, 3*putBackDelay, health.Timers, q.name, fmt.Errorf("a timer is put back: %w", cause))
	}
	if err := retry.Pause(ctx, putBackDelay); err != nil {
		return err
	}
	return q.tenantQueues().Put(ctx, []hint.Hint{h})
}

// lookForTenants makes the queue go fair if its kind has anything in DUE.
func (q *queue) lookForTenants(ctx context.Context) error {
	if q.kind.runner == nil || q.isFair() {
		return nil
	}
	found, err := q.tenantQueues().HasAfter(ctx, 0)
	if found {
		q.goFair()
	}
	return err
}

// refresh reads what a kind's queue otherwise learns from nudges.
func (q *queue) refresh(ctx context.Context) error {
	if q.kind.runner == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, openPatience)
	defer cancel()
	if q.worker.opening.Acquire(ctx, 1) != nil {
		return retry.GaveUp(ctx, nil)
	}
	defer q.worker.opening.Release(1)
	if err := q.worker.admission.LoadBusy(ctx, q.kind.name); err != nil {
		return err
	}
	return q.lookForTenants(ctx)
}

// watchNudged makes up for nudges that were lost, which happens when the connection is.
func (w *Worker) watchNudged(ctx context.Context) {
	conn := w.JS.Conn()
	for reconnects, next := conn.Stats().Reconnects, 0; retry.Pause(ctx, time.Second) == nil; {
		queues := w.queues()
		if now := conn.Stats().Reconnects; now != reconnects {
			var err error
			for i := 0; i < len(queues) && err == nil; i++ {
				err = queues[i].refresh(ctx)
			}
			if err == nil {
				reconnects = now
			}
			continue
		}
		// The timekeeper's connection may have lost one too. An error here only means another look in a second.
		if len(queues) <= len(hint.Causes()) {
			continue
		}
		if first, _ := broker.Next(ctx, w.Due, ">", 1); first != nil {
			for range min(len(queues), kindsPerLook) {
				next++
				_ = queues[next%len(queues)].lookForTenants(ctx)
			}
		}
	}
}

func (w *Worker) onTenants(kind []byte) {
	if q := w.queueOf(string(kind)); q != nil {
		q.goFair().ReportAll()
	}
}

// restFair is [Worker.Rest] for a queue that has gone fair, whose hints in READY have all been moved.
func (q *queue) restFair(ctx context.Context, paused bool) (resting bool, until time.Time, err error) {
	resting, until, held, err := q.client.Load().Rest(ctx, paused)
	return resting && held <= q.gate.InUse(), until, err
}
