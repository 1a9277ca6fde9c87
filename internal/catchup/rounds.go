package catchup

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/health"
)

// troubleLife outlasts a round that fails slowly. No round would clear the trouble once nothing waits.
const troubleLife = 30 * time.Second

// rounds runs one source's rounds, one at a time and only while someone waits.
type rounds struct {
	Source
	clock   clock.Clock
	health  *health.Tracker
	removed chan struct{}

	mu sync.Mutex
	// last is the last round that succeeded, current is under way, and next has waiters but has not begun.
	last, current, next *round
	running             bool
	// failure is the error of the last round, unless that was abandoned.
	failure error
	// waiting counts the waiters of each kind.
	waiting map[string]int
}

type round struct {
	// began is by the scheduler's clock, and beganReally by the monotonic one.
	began, beganReally time.Time
	waiters            int
	// stop is set once the round has begun.
	stop context.CancelFunc
	done chan struct{}
	err  error
}

func newRounds(source Source, clk clock.Clock, tracker *health.Tracker) *rounds {
	return &rounds{Source: source, clock: clk, health: tracker, removed: make(chan struct{}), waiting: map[string]int{}}
}

// await returns when a round began that has read past the time, or the zero time if the source is removed first.
func (r *rounds) await(ctx context.Context, kind string, past time.Time) (time.Time, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.beganAfter(r.last, past) {
		return r.last.began, nil
	}
	r.waiting[kind]++
	defer r.stopWaiting(kind)
	for {
		joined := r.current
		if !r.beganAfter(joined, past) {
			joined = r.nextRound(ctx)
		}
		if !r.awaitEnd(ctx, joined) {
			return time.Time{}, ctx.Err()
		}
		if joined.err == nil {
			return joined.began, nil
		}
	}
}

func (r *rounds) stopWaiting(kind string) {
	r.waiting[kind]--
	if r.waiting[kind] == 0 {
		delete(r.waiting, kind)
	}
}

// beganAfter also asks the monotonic clock, or a round would vouch for later times once the wall clock is set back.
func (r *rounds) beganAfter(earlier *round, past time.Time) bool {
	if earlier == nil || !earlier.began.After(past) {
		return false
	}
	return r.clock.Now().Sub(past) > time.Since(earlier.beganReally)
}

// nextRound returns the round that has yet to begin, and sees that it will.
func (r *rounds) nextRound(ctx context.Context) *round {
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
	}
	if !r.running {
		r.running = true
		go r.run(context.WithoutCancel(ctx))
	}
	return r.next
}

// awaitEnd lets go of the lock while it waits, and reports whether the round has ended.
func (r *rounds) awaitEnd(ctx context.Context, joined *round) (ended bool) {
	joined.waiters++
	r.mu.Unlock()
	select {
	case <-joined.done:
		ended = true
	case <-r.removed:
	case <-ctx.Done():
	}
	r.mu.Lock()
	joined.waiters--
	if joined.waiters == 0 && joined.stop != nil {
		joined.stop()
	}
	return ended
}

func (r *rounds) awaitOneRound(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.awaitEnd(ctx, r.nextRound(ctx))
}

func (r *rounds) run(ctx context.Context) {
	var backoff retry.Backoff
	for {
		waitedFor, begun := r.begin(ctx)
		if !begun {
			return
		}
		err := r.CatchUp(waitedFor)
		abandoned := err != nil && waitedFor.Err() != nil
		if !abandoned {
			r.report(ctx, err)
		}
		r.end(err, abandoned)
		if err == nil || abandoned {
			backoff = retry.Backoff{}
		} else {
			_ = backoff.Wait(ctx)
		}
	}
}

// begin returns a context that ends when the round's last waiter leaves.
func (r *rounds) begin(ctx context.Context) (_ context.Context, begun bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.next
	r.next = nil
	if next == nil || next.waiters == 0 {
		r.running = false
		return ctx, false
	}
	next.beganReally = time.Now()
	next.began = r.clock.Now()
	ctx, next.stop = context.WithCancel(ctx)
	r.current = next
	return ctx, true
}

func (r *rounds) end(err error, abandoned bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ended := r.current
	r.current = nil
	if err == nil {
		r.last = ended
	}
	r.failure = err
	if abandoned {
		r.failure = nil
	}
	ended.err = err
	ended.stop()
	close(ended.done)
}

func (r *rounds) report(ctx context.Context, err error) {
	if err != nil {
		err = fmt.Errorf("the actions that it can cancel wait until it has been read: %w", err)
	}
	r.health.ReportFor(ctx, troubleLife, health.Source, r.Name, err)
}

func (r *rounds) stalled(kind string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure == nil {
		return 0
	}
	return r.waiting[kind]
}

func (r *rounds) stallsAny() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure != nil && len(r.waiting) > 0
}

func (r *rounds) lastFailure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}
