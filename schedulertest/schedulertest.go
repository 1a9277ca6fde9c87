// Package schedulertest runs the real engine on fake time, for testing code that schedules.
//
//	env := schedulertest.New(t, schedulertest.Config{})
//	expire, _ := scheduler.Define[Hold](env.Scheduler(), "expire")
//	expire.Handle(release)
//	expire.Schedule(ctx, "res-42", hold, scheduler.After(15*time.Minute))
//	env.Advance(30 * time.Minute) // release has run
package schedulertest

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/scheduler"
)

// Timers are kept in Unix nanoseconds, which end in 2262.
const firstYear, lastYear = 1970, 2261

// Config describes a test's world. Its zero value is ready for use.
type Config struct {
	// Start is where the clock begins. The default is noon UTC on 1 January 2030.
	Start time.Time
	// Scheduler is passed to [scheduler.New]. By default it logs to the test's output.
	Scheduler scheduler.Config
}

// Env is a running scheduler on a broker of its own, whose clock moves only when it is told to.
// Handler timeouts and the shutdown timeout stay in real time.
// Do not call AddScheduler, Stop or WaitFor while another goroutine is in one of them, or in Advance.
type Env struct {
	t         testing.TB
	clock     *clock.Fake
	broker    *embedded.Broker
	scheduler *scheduler.Scheduler

	// The rest is the schedulers and other parts that Advance waits for.
	running []running
	// namespaces has one scheduler of each namespace, which may have stopped.
	namespaces []*scheduler.Scheduler
	syncs      []func(context.Context) error
}

// New starts the broker and the scheduler, and stops them when the test ends.
func New(t testing.TB, config Config) *Env {
	t.Helper()
	if config.Start.IsZero() {
		config.Start = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	}
	e := &Env{t: t, clock: clock.NewFake(config.Start)}
	e.checkYear(config.Start)

	var err error
	e.broker, err = embedded.Start(t.Context(), embedded.Config{Dir: t.TempDir(), Sync: embedded.SyncInterval, Logger: e.loggerOr(config.Scheduler.Logger)})
	e.check("start the broker", err)
	t.Cleanup(func() { e.check("close the broker", e.broker.Close()) })
	e.scheduler = e.start(config.Scheduler)
	return e
}

// Scheduler returns the first scheduler, which is already in Run.
func (e *Env) Scheduler() *scheduler.Scheduler { return e.scheduler }

// JetStream returns the test's broker, for code that publishes or subscribes.
func (e *Env) JetStream() jetstream.JetStream { return e.broker.JetStream() }

// Now returns the fake time.
func (e *Env) Now() time.Time { return e.clock.Now() }

// Advance moves the clock forward by d. It stops at each moment when something
// falls due, retries included, runs it, and returns once the handlers are idle.
// Advance(0) runs what is due now. It fails the test if a handler blocks for 30 seconds.
func (e *Env) Advance(d time.Duration) {
	e.t.Helper()
	if d < 0 {
		e.t.Fatalf("schedulertest: cannot advance by %s", d)
	}
	e.checkYear(e.Now().Add(d))
	for target := e.Now().Add(d); ; {
		next := e.settle()
		if e.Now().Equal(target) {
			return
		}
		e.clock.Set(clock.Sooner(next, target))
	}
}

// Jump moves the clock by d in one step, and does not wait. Use it while a
// handler is blocked on purpose, or to play a process that was suspended. A
// jump past the scheduler's Lease may cost a blocked handler its attempt.
func (e *Env) Jump(d time.Duration) {
	e.t.Helper()
	e.checkYear(e.Now().Add(d))
	e.clock.Set(e.Now().Add(d))
}

func (e *Env) checkYear(at time.Time) {
	e.t.Helper()
	if year := at.UTC().Year(); year < firstYear || year > lastYear {
		e.t.Fatalf("schedulertest: the clock must stay between the years %d and %d, not %d", firstYear, lastYear, year)
	}
}

func (e *Env) check(doing string, err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatalf("schedulertest: %s: %v", doing, err)
	}
}
