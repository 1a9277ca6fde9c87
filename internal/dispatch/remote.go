package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/dispatcher"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

const (
	// ShortestPull is the wait of a claim that asks for none. What is due has yet to be fetched, since nothing is claimed ahead.
	ShortestPull   = 250 * time.Millisecond
	writesAtOnce   = 64
	remoteRenewals = 3
)

// ErrNotRunning says that a claim came to a process that is not taking work.
var ErrNotRunning = errors.New("unless: this process is starting or stopping, and takes no claims")

// start claims what is due and runs it, or hands it to a worker that pulls. It reports whether such a worker now has it.
func (q *queue) start(seen eventlog.Record, g *dispatcher.Grant, hooks attempt.Hooks) (handedOver bool) {
	if q.callers == nil {
		q.kind.runner.Run(q.run.handling, q.run.recording, seen, hooks)
		return false
	}
	c, err := q.callers.reserve(q.taking)
	if err != nil {
		hooks.AfterClaim(eventlog.Record{}, err)
		return false
	}
	job, claimed := q.kind.runner.ClaimRemote(q.run.handling, q.run.recording, seen, hooks)
	if !claimed {
		return q.callers.settle(c, nil)
	}
	job.Token.Grant = g.Place()
	q.worker.Watch.noteHandOver(q.worker.claims(), job.Token)
	if q.callers.settle(c, &job) {
		return true
	}
	q.worker.Release(q.run.recording, []attempt.Job{job})
	return false
}

// resize gives a kind whose workers pull as many slots as its callers want.
func (q *queue) resize(slots int) {
	q.worker.Watch.noteCallers()
	q.gate.Resize(slots)
	q.lane.Changed()
}

// Pull claims up to most actions of a kind for a worker in another program. It returns as soon as it has any, and
// with none when waitOver is closed, Run ends or the kind is no longer pulled.
// If the context ends first, whatever was claimed is released.
func (w *Worker) Pull(ctx context.Context, kind string, most int, waitOver <-chan struct{}) ([]attempt.Job, error) {
	if err := input.ValidateName("kind", kind); err != nil {
		return nil, err
	}
	w.mu.Lock()
	k := w.kinds[kind]
	w.mu.Unlock()
	if k == nil || !k.policy.Pulled {
		return nil, refuseNotPulled(kind)
	}
	// A program may open its port a moment before its worker runs.
	select {
	case <-w.started:
	case <-waitOver:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	q := w.queueOf(kind)
	if q == nil {
		return nil, ErrNotRunning
	}
	if q.callers == nil {
		return nil, refuseNotPulled(kind)
	}
	defer w.notePuller(kind)
	jobs, err := q.callers.await(ctx, most, waitOver, q.callers.open.Done())
	defer w.Watch.noteClaimEnd(w.pulledKind(kind), err != nil)
	if err != nil {
		w.Release(ctx, jobs)
		return nil, err
	}
	// They were claimed side by side.
	slices.SortStableFunc(jobs, func(a, b attempt.Job) int {
		return cmp.Or(cmp.Compare(b.Action.Priority, a.Action.Priority), a.Action.DueAt.Compare(b.Action.DueAt))
	})
	return jobs, nil
}

func refuseNotPulled(kind string) error {
	return input.Refuse("kind", "%q is not one that this server lets workers pull: start it with --pull %s", kind, kind)
}

// Release ends the attempts of jobs that did not reach their worker, as a shutdown does. If that fails, their leases bring them back.
func (w *Worker) Release(ctx context.Context, jobs []attempt.Job) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retry.Patience)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(writesAtOnce)
	for _, job := range jobs {
		group.Go(func() error {
			_, err := w.Finish(ctx, job.Token, rules.Finish{Ending: rules.EndShutdown}, attempt.HoldAction)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		w.Namespace.Logger.WarnContext(ctx, "a job whose worker has gone was not released; it runs again when its lease lapses", "error", err)
	}
}

func (w *Worker) claims() attempt.Claims {
	return attempt.Claims{Store: w.Store, Guard: w.Guard, Conn: w.JS.Conn(), Lease: w.Lease}
}

// Heartbeat renews remote attempts, and says how each stands. While all are running it keeps renewing them, until waitOver is closed.
// It needs neither Run nor the kinds.
func (w *Worker) Heartbeat(ctx context.Context, tokens []attempt.RemoteToken, waitOver <-chan struct{}) ([]attempt.Heartbeat, error) {
	keys, look := map[string]bool{}, clock.NewBell()
	var timesOutAt time.Time
	for _, t := range tokens {
		if keys[t.Kind+" "+t.Key] = true; t.TimesOutAt != 0 {
			timesOutAt = clock.Sooner(timesOutAt, time.UnixMicro(t.TimesOutAt))
		}
	}
	if waitOver != nil {
		stopListening, err := w.Namespace.OnNudge(eventlog.NudgeStop, func(key []byte) {
			if keys[string(key)] {
				look.Ring()
			}
		})
		if err != nil {
			return nil, err
		}
		defer stopListening()
	}
	for {
		renewAt := clock.Sooner(w.Clock.Now().Add(w.Lease/remoteRenewals), timesOutAt)
		beats, err := w.renewAll(ctx, tokens)
		if err != nil || waitOver == nil || slices.ContainsFunc(beats, func(b attempt.Heartbeat) bool { return b.Status != attempt.StatusRunning }) {
			return beats, err
		}
		stopAlarm := w.Clock.At(renewAt, look.Ring)
		select {
		case <-look:
			stopAlarm()
		case <-waitOver:
			stopAlarm()
			return beats, nil
		case <-ctx.Done():
			stopAlarm()
			return nil, ctx.Err()
		}
	}
}

func (w *Worker) renewAll(ctx context.Context, tokens []attempt.RemoteToken) ([]attempt.Heartbeat, error) {
	// A worker must hear of a broker that is away while its leases may still be saved through another server.
	ctx, cancel := context.WithTimeout(ctx, max(w.Lease/remoteRenewals, retry.Patience))
	defer cancel()
	beats := make([]attempt.Heartbeat, len(tokens))
	var group errgroup.Group
	group.SetLimit(writesAtOnce)
	for i, t := range tokens {
		group.Go(func() (err error) {
			beats[i], err = w.claims().RenewRemote(ctx, t)
			if err == nil && beats[i].Status == attempt.StatusRunning {
				w.notePuller(t.Kind)
			}
			return err
		})
	}
	return beats, group.Wait()
}

// Finish records the result of a remote attempt. A snooze may also hold back others. It needs neither Run nor the kind.
func (w *Worker) Finish(ctx context.Context, t attempt.RemoteToken, result rules.Finish, holds attempt.Scope) (attempt.Finished, error) {
	defer w.Watch.noteFinish(w.pulledKind(t.Kind))()
	finished, err := w.claims().FinishRemote(ctx, t, result)
	if err != nil || !finished.Recorded {
		return finished, err
	}
	if t.Grant != 0 {
		// This comes after any hold, since it gives the next turn. A repeat does it too, as the first call may have been cut short.
		defer dispatcher.FreePlace(w.due, t.Grant)
	}
	if finished.Repeated {
		return finished, nil
	}
	w.finished.Add(1)
	if result.Ending == rules.EndSnooze && holds != attempt.HoldAction && finished.Action.ID != "" {
		w.onBusy(ctx, finished.Action, &attempt.SnoozeError{For: result.Snooze, Holds: holds})
	}
	w.Telemetry.RecordAttempt(ctx, t.Kind, result.Ending, w.Clock.Now().Sub(time.UnixMicro(t.StartedAt)))
	if result.Ending == rules.EndError || result.Ending == rules.EndPermanent {
		a := finished.Action
		w.onFailure(a, cmp.Or(result.Error, a.LastError))
		w.Namespace.Logger.WarnContext(ctx, "an attempt failed", "kind", t.Kind, "key", t.Key, "id", a.ID, "attempt", a.Attempt, "state", a.State, "error", a.LastError)
	}
	return finished, nil
}
