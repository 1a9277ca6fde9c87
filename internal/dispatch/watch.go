package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/attempt"
)

// maxFailures bounds the failures that a [Watch] keeps. The first are kept, as they explain the rest.
const maxFailures = 100

// Watch notes what fake time must know and no process otherwise remembers: what the workers that pull are doing,
// and which attempts have failed. All processes on one fake clock share it. On real time it is nil, and notes nothing.
type Watch struct {
	mu      sync.Mutex
	changes uint64
	// finishing counts the results that are being recorded.
	finishing int
	// held has the jobs that were handed over, by their tokens' secrets.
	held map[string]heldJob
	// heard has the real time at which a worker was last given an answer, after which it will claim again.
	heard    map[PulledKind]time.Time
	failures []Failure
}

type heldJob struct {
	claims attempt.Claims
	token  attempt.RemoteToken
}

// PulledKind names a kind among those of all namespaces.
type PulledKind struct{ Namespace, Name string }

// Failure is an attempt that ended with an error.
type Failure struct {
	Kind, Key string
	Attempt   int
	At        time.Time
	Error     string
}

// NewWatch returns a watch that has seen nothing.
func NewWatch() *Watch {
	return &Watch{held: map[string]heldJob{}, heard: map[PulledKind]time.Time{}}
}

func (w *Watch) note(change func()) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changes++
	change()
}

func (w *Watch) noteCallers() { w.note(func() {}) }

func (w *Watch) noteHandOver(claims attempt.Claims, t attempt.RemoteToken) {
	w.note(func() { w.held[t.Secret] = heldJob{claims, t} })
}

// noteClaimEnd takes a worker that has hung up for one that has stopped.
func (w *Watch) noteClaimEnd(kind PulledKind, hungUp bool) {
	w.note(func() {
		if hungUp {
			delete(w.heard, kind)
		} else {
			w.heard[kind] = time.Now()
		}
	})
}

func (w *Watch) noteFinish(kind PulledKind) (done func()) {
	w.note(func() { w.finishing++ })
	return func() {
		w.note(func() {
			w.finishing--
			w.heard[kind] = time.Now()
		})
	}
}

func (w *Watch) noteFailure(failure Failure) {
	w.note(func() {
		if len(w.failures) < maxFailures {
			w.failures = append(w.failures, failure)
		}
	})
}

// Changes counts all that has been noted. Quiet is false while a result is being recorded.
func (w *Watch) Changes() (count uint64, quiet bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changes, w.finishing == 0
}

// Held returns a job that a worker holds, if there is one. It asks the log, since a job can also be taken back.
func (w *Watch) Held(ctx context.Context) (_ attempt.RemoteToken, found bool, err error) {
	w.mu.Lock()
	jobs := slices.Collect(maps.Values(w.held))
	w.mu.Unlock()
	for _, job := range jobs {
		if leased, err := job.claims.IsLeased(ctx, job.token); leased || err != nil {
			return job.token, leased, err
		}
		w.note(func() { delete(w.held, job.token.Secret) })
	}
	return attempt.RemoteToken{}, false, nil
}

// HeardAt returns the real time at which a worker of the kind last had an answer, or zero if it is not expected back.
func (w *Watch) HeardAt(kind PulledKind) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.heard[kind]
}

// TakeFailures returns the failures since the last call, oldest first.
func (w *Watch) TakeFailures() []Failure {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.failures
	w.failures = nil
	return taken
}

func (w *Worker) pulledKind(name string) PulledKind { return PulledKind{w.Namespace.Name, name} }

func (w *Worker) onFailure(a action.Action, problem string) {
	w.Watch.noteFailure(Failure{Kind: a.Kind, Key: a.Key, Attempt: a.Attempt, At: w.Clock.Now(), Error: problem})
}

// Demand is how a kind whose workers pull stands in one process.
type Demand struct {
	Kind PulledKind
	// Due says that actions waited for a worker at the last [Worker.Rest], and Claiming that a claim waits for an action.
	Due, Claiming bool
}

// Demands lists the kinds that this process lets workers pull.
func (w *Worker) Demands() (demands []Demand) {
	for _, q := range w.queues() {
		if q.callers != nil {
			due := q.lane.HadBacklog() || q.serving.Load() > 0
			demands = append(demands, Demand{Kind: w.pulledKind(q.kind.name), Due: due, Claiming: !q.callers.idle()})
		}
	}
	return demands
}

// LetsPull reports whether workers may pull a kind from this process.
func (w *Worker) LetsPull(kind string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.kinds[kind] != nil && w.kinds[kind].policy.Pulled
}
