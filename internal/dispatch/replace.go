package dispatch

import (
	"context"
	"slices"
)

// Draft returns a worker with no kinds that is never run. Its [Worker.Handle] checks a new set of kinds for [Worker.Adopt].
func (w *Worker) Draft() *Worker { return newWorker(w.Config) }

// Adopt replaces the worker's kinds with those of a draft, also while it runs. It leaves alone each kind
// that both have and that is unchanged. An attempt that has begun ends under the policy that it began with.
func (w *Worker) Adopt(draft *Worker, unchanged func(kind string) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.kinds {
		if draft.kinds[name] == nil {
			w.remove(name)
		}
	}
	for name, k := range draft.kinds {
		if w.kinds[name] == nil || !unchanged(name) {
			w.replace(name, k.policy)
		}
	}
	w.forgetRetired()
}

func (w *Worker) remove(name string) {
	delete(w.kinds, name)
	if q := w.retire(name); q != nil {
		q.lane.Close()
		q.stopTaking()
		q.dismissCallers()
	}
}

func (w *Worker) replace(name string, policy Policy) {
	if policy.FleetConcurrency > 0 && !policy.Pulled {
		// The dispatcher does not count handlers that started before there was such a limit, but the slots do.
		policy.Concurrency = min(policy.Concurrency, policy.FleetConcurrency)
	}
	w.kinds[name] = w.newKind(name, policy, w.admission.Replace(name, policy.Limits))
	if w.run == nil {
		return
	}
	earlier := w.retire(name)
	w.serveKind(w.kinds[name])
	if earlier == nil {
		return
	}
	earlier.stopTaking()
	if !policy.Pulled {
		earlier.dismissCallers()
	}
}

// retire takes a kind's queue out of the run, and returns it if there was one.
func (w *Worker) retire(name string) *queue {
	if w.run == nil || w.run.byKind[name] == nil {
		return nil
	}
	q := w.run.byKind[name]
	delete(w.run.byKind, name)
	w.run.queues = slices.DeleteFunc(slices.Clone(w.run.queues), func(other *queue) bool { return other == q })
	w.retired[name] = append(w.retired[name], q)
	return q
}

// forgetRetired drops the retired queues that have no work left. They get no more.
func (w *Worker) forgetRetired() {
	for name, queues := range w.retired {
		w.retired[name] = slices.DeleteFunc(queues, func(q *queue) bool { return q.serving.Load() == 0 })
		if len(w.retired[name]) == 0 {
			delete(w.retired, name)
		}
	}
}

// equip gives a kind's new queue its gate and its callers. From the kind's earlier queues it takes over
// the lane, the slots in which handlers may be running, and the claims that are waiting.
func (w *Worker) equip(q *queue) {
	pulled := q.kind.policy.Pulled
	for _, earlier := range slices.Backward(w.retired[q.kind.name]) {
		q.lane = earlier.lane
		if earlier.kind.policy.Pulled == pulled && (!pulled || earlier.callers.open.Err() == nil) {
			q.gate, q.callers = q.kind.limits.Succeed(earlier.gate), earlier.callers
			return
		}
	}
	q.gate = q.kind.limits.Open()
	if pulled {
		q.gate.Resize(0)
		q.callers = &callers{resize: q.resize, lease: w.Lease, arrived: make(chan struct{})}
		q.callers.open, q.callers.dismiss = context.WithCancel(w.run.taking)
	}
}

func (q *queue) dismissCallers() {
	if q.callers != nil {
		q.callers.dismiss()
	}
}
