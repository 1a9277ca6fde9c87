// Package testkit has what the project's tests share: a real broker, running
// schedulers, and waits that are bounded.
package testkit

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/scheduler"
)

// Patience bounds every wait. It is long, so that only a fault reaches it, and never a busy machine.
const Patience = time.Minute

// Must returns the value, and fails the test on an error: testkit.Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Logger writes to the test's output.
func Logger(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Broker starts an embedded broker, by default on a new folder and without a sync
// for each write. It is closed when the test ends.
func Broker(t testing.TB, config embedded.Config) *embedded.Broker {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	config.Sync, config.Logger = cmp.Or(config.Sync, embedded.SyncInterval), cmp.Or(config.Logger, Logger(t))
	broker := Must(embedded.Start(t.Context(), config))(t)
	t.Cleanup(func() { Check(t, broker.Close()) })
	return broker
}

// Scheduler opens a scheduler that logs to the test.
func Scheduler(t testing.TB, js jetstream.JetStream, config scheduler.Config) *scheduler.Scheduler {
	t.Helper()
	config.Logger = cmp.Or(config.Logger, Logger(t))
	return Must(scheduler.New(t.Context(), js, config))(t)
}

// Open is [scheduler.New] with the options that only tests have.
func Open(ctx context.Context, options engine.Options, js jetstream.JetStream, config scheduler.Config) (*scheduler.Scheduler, error) {
	opened, err := engine.Open(ctx, js, engine.Config(config), options)
	if err != nil {
		return nil, err
	}
	return engine.Attach(new(scheduler.Scheduler), opened), nil
}

// Engine returns the whole of a scheduler's store, of which users get only the reads.
func Engine(s *scheduler.Scheduler) *eventlog.Store { return eventlog.Of(s.Store()) }

// MarkLog notes where the log ends. The function that it returns waits until all up to there has been cut.
func MarkLog(t testing.TB, s *scheduler.Scheduler) (awaitCut func()) {
	t.Helper()
	state := func(shard int) jetstream.StreamState {
		return Must(Engine(s).Namespace().LogInfo(t.Context(), shard))(t).State
	}
	ends := make([]uint64, s.Store().Shards())
	for shard := range ends {
		ends[shard] = state(shard).LastSeq
	}
	return func() {
		t.Helper()
		for shard, end := range ends {
			Eventually(t, "the log is cut", func() bool { return end == 0 || state(shard).FirstSeq > end })
		}
	}
}

// Run runs a loop, such as a scheduler's Run, until stop is called or the test
// ends. Both wait for the loop to return, and fail the test on its error.
func Run(t testing.TB, loop func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	returned := make(chan error, 1)
	go func() { returned <- loop(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-returned; err != nil {
			t.Errorf("the loop returned: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Receive returns the next value from a channel.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("no %T came within %s", value, Patience)
	}
	return value
}

// Eventually waits for a condition that gives no signal.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(Patience); !holds(); <-ticker.C {
		if time.Now().After(deadline) {
			t.Fatalf("not within %s: %s", Patience, what)
		}
	}
}
