package dispatch

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/dispatch/dispatcher"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/timers/hint"
)

var (
	errStaleRead = errors.New("the log was read from before the hint")
	errNoPlace   = errors.New("its place under the limits on concurrency may have been given to another")
	errRecalled  = errors.New("its tenant has been made to wait since it got its turn")
)

// queue serves this process's grants of one kind, or of one cause of upkeep.
type queue struct {
	worker *Worker
	run    *run
	// kind is zero for a queue of upkeep, whose hints need no handler.
	kind kind
	gate *admission.Gate
	lane *dispatcher.Lane
	// callers is nil unless the kind's workers pull.
	callers *callers
	// paused says that a grant has met a pause. The queue then takes none until [queue.lookForResume] finds it over.
	paused atomic.Bool
	// taking ends with the run's, or when the queue is retired. Its grants that have not been admitted then go back.
	taking     context.Context
	stopTaking context.CancelFunc
	// serving counts the grants that it is dealing with.
	serving atomic.Int64
}

// Free is how many more grants the queue can take.
func (q *queue) Free() int {
	if q.paused.Load() {
		return 0
	}
	return q.gate.Free()
}

// Serve takes a slot for a grant.
func (q *queue) Serve(g *dispatcher.Grant) bool {
	slot, ok := q.gate.Take(q.lane.Changed)
	if ok {
		q.serving.Add(1)
		q.run.goWork(func() { q.serve(g, slot) })
	}
	return ok
}

// result is what became of a grant.
type result struct {
	// err says why its hint is still needed. A hint may be all that will ever start its action, so err is nil only after
	// a write, which makes hints of its own, or when the log shows that the hint is no longer needed.
	err        error
	handedOver bool
}

// serve is the one way from a due hint to its work.
func (q *queue) serve(g *dispatcher.Grant, slot *admission.Slot) {
	var r result
	// A handler may end its goroutine.
	defer func() {
		q.settle(g, r)
		q.worker.finished.Add(1)
		slot.Close()
		q.serving.Add(-1)
	}()
	ctx := q.taking
	seen, due, err := q.resolve(ctx, g.Hint)
	switch {
	case !due || err != nil:
		r.err = err
	case q.kind.runner == nil:
		r.err = q.worker.Operations.Upkeep(ctx, seen)
	case seen.Timeline.WindowClosed(q.worker.Clock.Now()):
		// The claim would postpone it too, but only after it had used a turn of the rate limit.
		_, _, r.err = q.worker.Store.ExecuteAfter(ctx, seen, rules.Upkeep{})
	default:
		q.admitAndStart(ctx, g, slot, seen, &r)
	}
}

// resolve reads a hint's timeline, and reports whether this hint is to start what is due on it.
func (q *queue) resolve(ctx context.Context, h hint.Hint) (seen eventlog.Record, due bool, err error) {
	// A cached record could spend a rate limit on an action that was cancelled elsewhere.
	seen, due, err = q.worker.Store.ResolveHint(ctx, h, !q.gate.RateLimited())
	if !due || err != nil || q.kind.runner == nil {
		return seen, due, err
	}
	// A newer record that is due for another tenant or priority has a hint of its own, which waits for that one's turn.
	if seen.Seq > h.Seq && (hint.TenantOf(seen.Timeline.Next().Tenant) != h.Tenant || seen.Priority() != h.Priority) {
		return seen, false, nil
	}
	// The claim would be refused too, but only after it had used a turn of the rate limit.
	return seen, true, q.worker.Store.CheckRoomToStart(ctx, seen)
}

func (q *queue) admitAndStart(ctx context.Context, g *dispatcher.Grant, slot *admission.Slot, seen eventlog.Record, r *result) {
	next, due, err := q.awaitSources(ctx, g.Hint, seen)
	if !due || err != nil {
		r.err = err
		return
	}
	turn, err := q.gate.Admit(ctx)
	if err == nil {
		err = q.refreshForSeries(ctx, &next)
	}
	if err != nil {
		r.err = err
		return
	}
	g.Admitted()
	if !g.IsSure(ctx) {
		r.err = errNoPlace
		return
	}
	if g.Recalled() {
		r.err = errRecalled
		return
	}
	beforeStart := func(ctx context.Context) error {
		if err := q.gate.Confirm(ctx, turn); err != nil {
			return err
		}
		// A claim can take long. None of the following is the action's fault, so it runs again without using up an attempt.
		if err := q.gate.CheckPause(ctx); err != nil {
			return errors.Join(err, &attempt.SnoozeError{})
		}
		if !g.IsSure(ctx) {
			return errors.Join(errNoPlace, &attempt.SnoozeError{})
		}
		if err := g.Started(ctx); err != nil {
			return errors.Join(err, &attempt.SnoozeError{For: shortestPutBack})
		}
		return nil
	}
	r.handedOver = q.start(next.seen, g, attempt.Hooks{
		CaughtUp:     next.caughtUp,
		AfterClaim:   func(record eventlog.Record, err error) { r.err = claimResult(g.Hint, record, err) },
		BeforeStart:  beforeStart,
		AfterHandler: slot.HandlerReturned,
	})
}

// claimResult says whether a hint is still needed after its claim.
// If nothing was due, only a record that is newer than the hint proves that it is not.
func claimResult(h hint.Hint, record eventlog.Record, err error) error {
	switch {
	case !errors.Is(err, rules.ErrNothingDue):
		return err
	case record.Seq <= h.Seq:
		return errStaleRead
	}
	return nil
}

func (q *queue) settle(g *dispatcher.Grant, r result) {
	switch {
	case r.handedOver:
		g.HandOver()
	case r.err == nil:
		g.Done()
	case errors.Is(r.err, admission.ErrPaused):
		q.paused.Store(true)
		g.Return()
	case q.taking.Err() != nil, errors.Is(r.err, errNoPlace), errors.Is(r.err, errRecalled), errors.Is(r.err, errNoCaller),
		errors.Is(r.err, rules.ErrNotCaughtUp):
		g.Return()
	default:
		q.run.putBack.add(q.run.taking, g, r.err)
	}
}
