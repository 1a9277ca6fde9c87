package scheduler_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDir); dir != "" {
		runVictim(dir, embedded.Sync(os.Getenv(victimSync)))
	}
	testkit.Main(m)
}

const (
	day  = 24 * time.Hour
	year = 365 * day
	// longLease outlasts every jump of a fake clock that is made while a handler blocks.
	longLease = day
)

var (
	errHandler = errors.New("the handler says no")
	silent     = slog.New(slog.DiscardHandler)
)

type job = scheduler.Job[string]

// onFakeTime returns a running scheduler, and a kind on it that has no handler yet.
func onFakeTime(t *testing.T, defaults ...scheduler.KindOption) (*schedulertest.Env, *probe) {
	t.Helper()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 2, Lease: longLease, Logger: silent}})
	return env, define(t, env.Scheduler(), "k", defaults...)
}

// site is a broker and a fake clock, for tests that start and stop schedulers themselves.
type site struct {
	t      *testing.T
	broker *embedded.Broker
	clock  *clock.Fake
}

func newSite(t *testing.T) *site {
	t.Helper()
	return &site{t: t, broker: testkit.Broker(t, embedded.Config{}), clock: clock.NewFake(time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC))}
}

// open stands for one more process. Its scheduler is not yet in Run.
func (s *site) open(config scheduler.Config) *probe {
	s.t.Helper()
	config.Shards, config.Lease, config.Logger = 2, cmp.Or(config.Lease, longLease), cmp.Or(config.Logger, testkit.Logger(s.t))
	ctx, options := s.t.Context(), engine.Options{Clock: s.clock}
	return define(s.t, testkit.Must(testkit.Open(ctx, options, s.broker.JetStream(), config))(s.t), "k")
}

func (s *site) jump(d time.Duration) { s.clock.Set(s.clock.Now().Add(d)) }

// probe is a kind that notes every run, and fails the test on an unexpected answer.
type probe struct {
	*scheduler.Kind[string]
	t *testing.T
	s *scheduler.Scheduler

	mu   sync.Mutex
	runs map[string][]run
}

type run struct {
	action.Action
	payload string
	at      time.Time
}

func define(t *testing.T, s *scheduler.Scheduler, name string, defaults ...scheduler.KindOption) *probe {
	t.Helper()
	return &probe{Kind: testkit.Must(scheduler.Define[string](s, name, defaults...))(t), t: t, s: s, runs: map[string][]run{}}
}

func succeed(context.Context, *job) error { return nil }
func fail(context.Context, *job) error    { return errHandler }

func (p *probe) handle(handler scheduler.Handler[string], options ...scheduler.HandleOption) *probe {
	p.t.Helper()
	testkit.Check(p.t, p.Handle(func(ctx context.Context, j *job) error {
		p.mu.Lock()
		p.runs[j.Key] = append(p.runs[j.Key], run{Action: j.Action, payload: j.Payload, at: p.s.Now()})
		p.mu.Unlock()
		return handler(ctx, j)
	}, options...))
	return p
}

func (p *probe) start() (stop func()) { return testkit.Run(p.t, p.s.Run) }

// ctx bounds a call by the tests' patience, which is longer than the default deadline.
func (p *probe) ctx() context.Context {
	ctx, cancel := context.WithTimeout(p.t.Context(), testkit.Patience)
	p.t.Cleanup(cancel)
	return ctx
}

func (p *probe) schedule(want action.Outcome, key, payload string, when scheduler.When, options ...scheduler.ScheduleOption) scheduler.ScheduleResult {
	p.t.Helper()
	result := testkit.Must(p.Schedule(p.ctx(), key, payload, when, options...))(p.t)
	equal(p.t, "the outcome of scheduling "+strconv.Quote(key), result.Outcome, want)
	return result
}

func (p *probe) add(key, payload string, delay time.Duration, options ...scheduler.ScheduleOption) action.Action {
	p.t.Helper()
	return p.schedule(action.Scheduled, key, payload, scheduler.After(delay), options...).Action
}

// addMany schedules the keys prefix0, prefix1 and so on, each with the prefix as its payload.
func (p *probe) addMany(prefix string, n int, when func(i int) scheduler.When) []action.Action {
	p.t.Helper()
	items := make([]scheduler.Item[string], n)
	for i := range items {
		items[i] = scheduler.Item[string]{Key: prefix + strconv.Itoa(i), Payload: prefix, When: when(i)}
	}
	made := make([]action.Action, n)
	for i, result := range testkit.Must(p.ScheduleMany(p.ctx(), items))(p.t) {
		equal(p.t, "the outcome of "+items[i].Key, result.Outcome, action.Scheduled)
		made[i] = result.Action
	}
	return made
}

func allAfter(d time.Duration) func(int) scheduler.When {
	return func(int) scheduler.When { return scheduler.After(d) }
}

func (p *probe) cancel(want action.Outcome, key string, options ...scheduler.CancelOption) scheduler.CancelResult {
	p.t.Helper()
	result := testkit.Must(p.Cancel(p.ctx(), key, options...))(p.t)
	equal(p.t, "the outcome of cancelling "+strconv.Quote(key), result.Outcome, want)
	return result
}

func (p *probe) await(a action.Action, want action.State) action.Action {
	p.t.Helper()
	final := testkit.Must(p.Await(p.ctx(), a.Key, a.ID))(p.t)
	equal(p.t, "the final state of "+strconv.Quote(a.Key), final.State, want)
	return final
}

// awaitRetry returns an action once the given attempt has failed and another is to follow.
func (p *probe) awaitRetry(a action.Action, attempt int) (found action.Action) {
	p.t.Helper()
	testkit.Check(p.t, engine.Of(p.s).Listeners.Watch(p.ctx(), p.Name(), a.Key, func(last *eventlog.Record) (bool, error) {
		found, _ = last.Timeline.Action(a.ID)
		return found.State == action.StateRetrying && found.Attempt == attempt, nil
	}))
	return found
}

func (p *probe) timeline(key string) scheduler.Timeline {
	p.t.Helper()
	return testkit.Must(p.Timeline(p.ctx(), key))(p.t)
}

// stored returns an action as it stands now.
func (p *probe) stored(a action.Action) action.Action {
	p.t.Helper()
	found, ok := testkit.Must(p.s.Store().Last(p.ctx(), p.Name(), a.Key))(p.t).Action(a.ID)
	if !ok {
		p.t.Fatalf("action %q of key %q is not remembered", a.ID, a.Key)
	}
	return found
}

// wantHistory takes events as "Type" or "Type:reason". It leaves out the renewals of leases.
func (p *probe) wantHistory(key string, want ...string) {
	p.t.Helper()
	var got []string
	for _, e := range p.timeline(key).Events {
		if e.Type != action.TaskProgressed {
			got = append(got, strings.TrimSuffix(string(e.Type)+":"+e.Reason, ":"))
		}
	}
	equalSlices(p.t, "the history of "+strconv.Quote(key), got, want)
}

func (p *probe) runsOf(key string) []run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.runs[key])
}

// starts returns when each run of any key began, in order.
func (p *probe) starts() (times []time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, runs := range p.runs {
		for _, r := range runs {
			times = append(times, r.at)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func (p *probe) wantRuns(key string, payloads ...string) {
	p.t.Helper()
	equalSlices(p.t, "the payloads run for "+strconv.Quote(key), each(p.runsOf(key), func(r run) string { return r.payload }), payloads)
}

func (p *probe) wantRunsAt(key string, start time.Time, offsets ...time.Duration) {
	p.t.Helper()
	equalSlices(p.t, "the times of the runs of "+strconv.Quote(key), each(p.runsOf(key), func(r run) time.Duration { return r.at.Sub(start) }), offsets)
}

// gate is a handler that blocks until it is opened or its context ends.
type gate struct {
	entered chan *job
	opened  chan struct{}
}

func newGate() gate { return gate{entered: make(chan *job, 1000), opened: make(chan struct{})} }

func (g gate) open() { close(g.opened) }

func (g gate) block(ctx context.Context, j *job) error {
	g.entered <- j
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func each[T, U any](values []T, pick func(T) U) (picked []U) {
	for _, value := range values {
		picked = append(picked, pick(value))
	}
	return picked
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

func equalSlices[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%s is %q, which lacks %q", what, text, part)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v", err, want)
	}
}

// wantRefusal wants an input error about the field, whose text has the detail.
func wantRefusal(t *testing.T, err error, field, detail string) {
	t.Helper()
	refusal, ok := errors.AsType[*action.InputError](err)
	if !ok || refusal.Field != field || !strings.Contains(err.Error(), field) || !strings.Contains(err.Error(), detail) {
		t.Errorf("the error is %v, want an input error about %q that says %q", err, field, detail)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantErrorText(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("the error is %v, want one that says %q", err, part)
	}
}
