package testkit

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
)

// LogKind is the kind of the timelines that a [LogWorld] writes.
const LogKind = "k"

// LogWorld is a namespace of one shard on a fake clock, for tests of the log and of what is built on it. Nothing runs in it.
type LogWorld struct {
	T     testing.TB
	JS    jetstream.JetStream
	Clock *clock.Fake
}

// NewLogWorld starts its broker.
func NewLogWorld(t testing.TB, sync embedded.Sync) *LogWorld {
	t.Helper()
	return &LogWorld{
		T:     t,
		JS:    Broker(t, embedded.Config{Sync: sync}).JetStream(),
		Clock: clock.NewFake(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)),
	}
}

// Process opens one more process, with its own cache.
func (w *LogWorld) Process() *engine.Engine {
	w.T.Helper()
	config := scheduler.Config{Shards: 1, Logger: Logger(w.T)}
	return engine.Of(Must(Open(w.T.Context(), engine.Options{Clock: w.Clock}, w.JS, config))(w.T))
}

// Store returns the log of one more process.
func (w *LogWorld) Store() *eventlog.Store {
	w.T.Helper()
	return w.Process().Log
}

// Stream returns the shard's stream.
func (w *LogWorld) Stream() jetstream.Stream {
	w.T.Helper()
	return Must(w.JS.Stream(w.T.Context(), "UNLESS_default_LOG_0"))(w.T)
}

// Schedule returns a command that has its id as its payload.
func (w *LogWorld) Schedule(id string, mode action.Mode, delay time.Duration) rules.Schedule {
	stamp := rules.Stamp{IssuedAt: w.Clock.Now(), Unstamped: true}
	return rules.Schedule{ID: id, Stamp: stamp, When: rules.After(delay), Mode: mode, Payload: []byte(id)}
}

// Execute gives a command, which must be recorded.
func (w *LogWorld) Execute(log *eventlog.Store, key string, command rules.Command) eventlog.Record {
	w.T.Helper()
	record, _, err := log.Execute(w.T.Context(), LogKind, key, command)
	Check(w.T, err)
	return record
}
