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
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/faketime"
	"github.com/unless/unless/scheduler"
)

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
	time      *engine.FakeTime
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
		config.Start = faketime.DefaultStart()
	}
	e := &Env{t: t, time: engine.NewFakeTime(config.Start, time.Time{})}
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
func (e *Env) Now() time.Time { return e.time.Now() }

// Advance moves the clock forward by d. It stops at each moment when something
// falls due, retries included, runs it, and returns once the handlers are idle.
// Advance(0) runs what is due now. It fails the test if a handler blocks for 30 seconds.
//
// It also waits for the jobs of workers that pull. Due actions that no worker
// has claimed within a few seconds of real time are left waiting.
func (e *Env) Advance(d time.Duration) {
	e.t.Helper()
	if d < 0 {
		e.t.Fatalf("schedulertest: cannot advance by %s", d)
	}
	e.checkYear(e.Now().Add(d))
	unclaimed, err := e.world().Advance(context.Background(), e.Now().Add(d))
	if err != nil {
		e.t.Fatalf("schedulertest: %v", err)
	}
	if len(unclaimed) > 0 {
		e.t.Logf("schedulertest: due actions of the kinds %v are left waiting, as no worker pulls them", unclaimed)
	}
}

// Jump moves the clock by d in one step, and does not wait. Use it while a
// handler is blocked on purpose, or to play a process that was suspended. A
// jump past the scheduler's Lease may cost a blocked handler its attempt.
func (e *Env) Jump(d time.Duration) {
	e.t.Helper()
	e.checkYear(e.Now().Add(d))
	e.time.Set(e.Now().Add(d))
}

func (e *Env) checkYear(at time.Time) {
	e.t.Helper()
	if err := faketime.CheckYear(at); err != nil {
		e.t.Fatalf("schedulertest: %v", err)
	}
}

func (e *Env) check(doing string, err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatalf("schedulertest: %s: %v", doing, err)
	}
}
