package scheduler_test

import (
	"context"
	"flag"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

var seriesAge = flag.Int("series-age", 100_000, "how many times the old series has run before BenchmarkOldSeries measures it")

// seriesRig is a broker of its own on fake time, on which one series at a time has an occurrence each second.
type seriesRig struct {
	b    *testing.B
	env  *schedulertest.Env
	kind *scheduler.Kind[string]
	ran  chan struct{}
	// took and stored add up what the measured runs have cost.
	took   time.Duration
	stored uint64
}

func newSeriesRig(b *testing.B) *seriesRig {
	// All history stays, which is the worst case for an old series.
	config := scheduler.Config{Shards: 1, Lease: longLease, Retention: year}
	r := &seriesRig{b: b, env: schedulertest.New(b, schedulertest.Config{Scheduler: config}), ran: make(chan struct{}, 1)}
	r.kind = testkit.Must(scheduler.Define[string](r.env.Scheduler(), "k"))(b)
	testkit.Check(b, r.kind.Handle(func(ctx context.Context, _ *job) error {
		select {
		case r.ran <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}))
	return r
}

func (r *seriesRig) declare(key string) {
	testkit.Must(r.kind.Schedule(r.b.Context(), key, "payload", scheduler.Every(time.Second, scheduler.CatchUp(action.CatchUpAll))))(r.b)
}

// run makes so many occurrences due at once, and waits for their handlers.
func (r *seriesRig) run(occurrences int) {
	r.env.Jump(time.Duration(occurrences) * time.Second)
	for range occurrences {
		testkit.Receive(r.b, r.ran)
	}
}

// logSize returns the bytes of the log, and how many records have left it.
func (r *seriesRig) logSize() (bytes, removed uint64) {
	r.env.Advance(0)
	state := testkit.Must(engine.Of(r.env.Scheduler()).Namespace.LogInfo(r.b.Context(), 0))(r.b).State
	return state.Bytes, state.LastSeq - state.Msgs
}

func (r *seriesRig) measure(runs int) {
	before, removedBefore := r.logSize()
	began := time.Now()
	for range runs {
		r.run(1)
	}
	r.took += time.Since(began)
	after, removed := r.logSize()
	if removed != removedBefore {
		r.b.Fatalf("%d records left the log, so its growth is not what the runs stored", removed-removedBefore)
	}
	r.stored += after - before
}

// BenchmarkOldSeries compares the runs of a series that has run -series-age times with the first runs of new ones.
// The two take turns, so that a change in the machine's speed meets both.
func BenchmarkOldSeries(b *testing.B) {
	const mostOverdue, runsPerTurn = 500, 200
	old, young := newSeriesRig(b), newSeriesRig(b)
	old.declare("key-old")
	for left := *seriesAge; left > 0; left -= mostOverdue {
		old.run(min(left, mostOverdue))
	}
	runs := 0
	for b.Loop() {
		key := "key-" + strconv.Itoa(100+runs/runsPerTurn)
		young.declare(key)
		young.measure(runsPerTurn)
		testkit.Must(young.kind.Cancel(b.Context(), key))(b)
		old.measure(runsPerTurn)
		runs += runsPerTurn
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(young.took.Seconds()*1e6/float64(runs), "new-µs/run")
	b.ReportMetric(float64(young.stored)/float64(runs), "new-bytes/run")
	b.ReportMetric(float64(old.took)/float64(young.took), "old/new-time")
	b.ReportMetric(float64(old.stored)/float64(young.stored), "old/new-bytes")
}
