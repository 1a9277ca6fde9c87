package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

func TestMain(m *testing.M) {
	// The parallel tests mostly wait for leases, elections and time-outs, so more run at once
	// than there are cores. Those that are busy run alone, or they would cause such time-outs.
	testkit.MainWithParallel(m, 12)
}

func fakeTime() *clock.Fake {
	return clock.NewFake(time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC))
}

func realTime() *clock.System { return clock.NewSystem(time.Now) }

// process stands for one replica of a service: a scheduler with a kind named "job".
type process struct {
	*scheduler.Scheduler
	t       *testing.T
	jobs    *scheduler.Kind[string]
	options engine.Options
	log     *logbook
	metrics *sdkmetric.ManualReader
}

func open(t *testing.T, js jetstream.JetStream, clk clock.Clock, config scheduler.Config) *process {
	t.Helper()
	return testkit.Must(tryOpen(t.Context(), t, js, clk, config))(t)
}

func tryOpen(ctx context.Context, t *testing.T, js jetstream.JetStream, clk clock.Clock, config scheduler.Config) (_ *process, err error) {
	p := &process{t: t, options: engine.Options{Clock: clk, SyncDelay: time.Millisecond}, log: &logbook{}, metrics: sdkmetric.NewManualReader()}
	if config.MeterProvider == nil {
		config.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(p.metrics))
	}
	config.Logger = slog.New(slog.NewMultiHandler(slog.NewTextHandler(p.log, nil), testkit.Logger(t).Handler()))
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	if p.Scheduler, err = testkit.Open(ctx, p.options, js, config); err != nil {
		return nil, err
	}
	p.jobs, err = scheduler.Define[string](p.Scheduler, "job")
	return p, err
}

// work handles the jobs until stop is called or the test ends.
func (p *process) work(handler scheduler.Handler[string], options ...scheduler.HandleOption) (stop func()) {
	p.t.Helper()
	testkit.Check(p.t, p.jobs.Handle(handler, options...))
	return testkit.Run(p.t, p.Run)
}

// schedule makes the key the payload, so that a run shows whether it got its own.
func (p *process) schedule(key string, when scheduler.When, options ...scheduler.ScheduleOption) action.Action {
	p.t.Helper()
	made := testkit.Must(p.jobs.Schedule(p.t.Context(), key, key, when, options...))(p.t)
	equal(p.t, "the outcome of scheduling "+key, made.Outcome, action.Scheduled)
	return made.Action
}

func (p *process) scheduleMany(prefix string, count int, after func(i int) time.Duration) (keys []string) {
	p.t.Helper()
	items := make([]scheduler.Item[string], count)
	for i := range items {
		key := fmt.Sprint(prefix, "-", i)
		keys, items[i] = append(keys, key), scheduler.Item[string]{Key: key, Payload: key, When: scheduler.After(after(i))}
	}
	ctx, cancel := context.WithTimeout(p.t.Context(), testkit.Patience)
	defer cancel()
	testkit.Must(p.jobs.ScheduleMany(ctx, items))(p.t)
	return keys
}

func allAfter(d time.Duration) func(int) time.Duration {
	return func(int) time.Duration { return d }
}

func (p *process) cancel(keys ...string) {
	p.t.Helper()
	for _, key := range keys {
		equal(p.t, "the outcome of cancelling "+key, testkit.Must(p.jobs.Cancel(p.t.Context(), key))(p.t).Outcome, action.Cancelled)
	}
}

func (p *process) await(a action.Action) action.Action {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), testkit.Patience)
	defer cancel()
	return testkit.Must(p.jobs.Await(ctx, a.Key, a.ID))(p.t)
}

func (p *process) timeline(key string) scheduler.Timeline {
	p.t.Helper()
	return testkit.Must(p.jobs.Timeline(p.t.Context(), key))(p.t)
}

func (p *process) countEvents(key string, eventType action.EventType) (n int) {
	p.t.Helper()
	for _, event := range p.timeline(key).Events {
		if event.Type == eventType {
			n++
		}
	}
	return n
}

// settle waits until a process that holds every shard has nothing to do before the time that it returns.
func (p *process) settle() time.Time {
	p.t.Helper()
	for began := time.Now(); ; {
		resting, until, err := engine.Of(p.Scheduler).Rest(p.t.Context())
		if resting {
			return until
		}
		if time.Since(began) > testkit.Patience {
			p.t.Fatalf("the scheduler does not come to rest (error: %v)", err)
		}
		testkit.Check(p.t, retry.Pause(p.t.Context(), min(time.Since(began)/8, 50*time.Millisecond)))
	}
}

// jump moves fake time in one step, and runs all that is then due.
func (p *process) jump(d time.Duration) {
	p.t.Helper()
	p.settle()
	p.options.Clock.(*clock.Fake).Set(p.Now().Add(d))
	p.settle()
}

// awaitCleaner waits until the log has no record of this age, by fake time.
func (p *process) awaitCleaner(age time.Duration) {
	p.t.Helper()
	log := testkit.Engine(p.Scheduler)
	for shard := range log.Shards() {
		testkit.Eventually(p.t, "the cleaner catches up", func() (clean bool) {
			clean = true
			testkit.Check(p.t, log.Scan(p.t.Context(), shard, 1, func(record eventlog.Record, err error) (bool, error) {
				clean = record.IsOwn() || p.Now().Sub(record.At) < age
				return record.IsOwn(), err
			}))
			return clean
		})
	}
}

// logbook keeps what a process has logged.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logbook) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.text.String(), text)
}

// tally is a handler that counts the runs of each key, and fails the test on one that is early or has another's payload.
type tally struct {
	t   *testing.T
	now func() time.Time

	mu   sync.Mutex
	runs map[string]int
}

func newTally(t *testing.T, now func() time.Time) *tally {
	return &tally{t: t, now: now, runs: map[string]int{}}
}

func (r *tally) handle(_ context.Context, job *scheduler.Job[string]) error {
	if early := job.DueAt.Sub(r.now()); early > 0 {
		r.t.Errorf("%s ran %s early", job.Key, early)
	}
	if !strings.HasPrefix(job.Payload, job.Key) {
		r.t.Errorf("%s ran with the payload %.40q", job.Key, job.Payload)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs[job.Key]++
	return nil
}

func (r *tally) keys() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.runs)
}

// await waits until this many keys have run, for as long as their number grows.
func (r *tally) await(count int) {
	r.t.Helper()
	for seen := r.keys(); seen < count; seen = r.keys() {
		testkit.Eventually(r.t, fmt.Sprintf("more than %d of %d keys run", seen, count), func() bool { return r.keys() > seen })
	}
}

// wantOnce checks that these keys, and no others, ran once each.
func (r *tally) wantOnce(keys ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range keys {
		if r.runs[key] != 1 {
			r.t.Fatalf("%s ran %d times, want once (%d of %d keys ran)", key, r.runs[key], len(r.runs), len(keys))
		}
	}
	if len(r.runs) != len(keys) {
		r.t.Fatalf("%d keys ran, want %d: %.200s", len(r.runs), len(keys), fmt.Sprint(slices.Sorted(maps.Keys(r.runs))))
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, err error, saying string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), saying) {
		t.Fatalf("got the error %v, want one that says %q", err, saying)
	}
}
