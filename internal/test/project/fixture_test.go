package project

import (
	"archive/zip"
	"context"
	"database/sql"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	_ "modernc.org/sqlite"

	"github.com/unless/unless/action"
	"github.com/unless/unless/compensate"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

// The fixture is a data folder and an SQLite database of format 1. It is never rewritten: a new format gets a new one.
const format1 = "testdata/format1.zip"

var writeFixture = flag.String("write-fixture", "", "write a fixture with this code to this new file, and test that one")

const day = 24 * time.Hour

var fixtureStart = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// site is a service on a data folder, on fake time. Every key names the state in which the fixture has it.
type site struct {
	t                  *testing.T
	dir                string
	options            engine.Options
	clock              *clock.Fake
	broker             *embedded.Broker
	db                 *sql.DB
	s                  *scheduler.Scheduler
	plain, undo, steps *scheduler.Kind[string]
	held               *scheduler.Kind[string]
	// encoded is the kind plain with the codec, where plain itself has none.
	encoded *scheduler.Kind[string]
	inbox   *sqltx.Inbox[*sql.Tx]
	outbox  *sqltx.Outbox[*sql.Tx]
}

func openSite(t *testing.T, dir string, now time.Time, codec encryption.Codec) *site {
	w := &site{t: t, dir: dir, clock: clock.NewFake(now), broker: testkit.Broker(t, embedded.Config{Dir: filepath.Join(dir, "broker")})}
	w.options = engine.Options{Clock: w.clock}
	config := scheduler.Config{Namespace: "Shop", Logger: testkit.Logger(t), ShutdownTimeout: time.Millisecond, Codec: codec}
	w.s = testkit.Must(testkit.Open(t.Context(), w.options, w.broker.JetStream(), config))(t)
	define := func(name string) *scheduler.Kind[string] { return testkit.Must(scheduler.Define[string](w.s, name))(t) }
	w.plain, w.undo, w.steps, w.held = define("plain"), define("undo"), define("steps"), define("Held")
	w.db = testkit.Must(sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_txlock=immediate&_pragma=busy_timeout(60000)"))(t)
	t.Cleanup(func() { testkit.Check(t, w.db.Close()) })
	w.inbox = testkit.Must(sqltx.NewInbox(t.Context(), w.s, sqltx.SQLite(w.db), sqltx.InboxConfig{}))(t)
	w.outbox = testkit.Must(sqltx.NewOutbox(t.Context(), w.s, sqltx.SQLite(w.db), sqltx.OutboxConfig{}))(t)
	return w
}

// handle has every handler, undo and step call do, with a word for what it is, and its payload or output.
func (w *site) handle(do func(ctx context.Context, what, key, text string) error) {
	as := func(what string) scheduler.Handler[string] {
		return func(ctx context.Context, job *scheduler.Job[string]) error {
			return do(ctx, what, job.Key, job.Payload)
		}
	}
	testkit.Check(w.t, errors.Join(
		w.plain.Handle(as("run")), w.held.Handle(as("run")), w.undo.HandleWithUndo(as("run"), as("undo")),
		compensate.HandleSteps(w.steps, []compensate.Step[string]{
			{Name: "first", Do: func(ctx context.Context, job *compensate.Job[string]) (any, error) {
				return "saved output", do(ctx, "first", job.Key, job.Payload)
			}},
			{Name: "second", Do: func(ctx context.Context, job *compensate.Job[string]) (any, error) {
				output, err := compensate.Output[string](job, "first")
				return nil, errors.Join(err, do(ctx, "second", job.Key, output))
			}},
		}),
	))
}

func (w *site) advance(d time.Duration) {
	target := w.clock.Now().Add(d)
	for reached := false; !reached; {
		var next time.Time
		testkit.Eventually(w.t, "the scheduler rests", func() (resting bool) {
			resting, next, _ = engine.Of(w.s).Rest(w.t.Context())
			return resting
		})
		reached = w.clock.Now().Equal(target)
		w.clock.Set(clock.Sooner(next, target))
	}
}

func (w *site) schedule(kind *scheduler.Kind[string], key string, after time.Duration, options ...scheduler.ScheduleOption) action.Outcome {
	return testkit.Must(kind.Schedule(w.t.Context(), key, "for "+key, scheduler.After(after), options...))(w.t).Outcome
}

func (w *site) state(kind *scheduler.Kind[string], key string) action.State {
	timeline := testkit.Must(kind.Timeline(w.t.Context(), key))(w.t)
	if len(timeline.Actions) != 1 || timeline.Events[0].Type != action.TaskScheduled {
		w.t.Fatalf("key %s has %+v", key, timeline)
	}
	return timeline.Actions[0].State
}

func (w *site) kindFor(state action.State) *scheduler.Kind[string] {
	if state == action.StateCompensating || state == action.StateCompensated || state == action.StateCompensationFailed {
		return w.undo
	}
	return w.plain
}

func makeFixture(t *testing.T, path string) {
	dir, ctx := t.TempDir(), t.Context()
	w := openSite(t, dir, fixtureStart, nil)
	started := make(chan struct{})
	w.handle(func(ctx context.Context, what, key, _ string) error {
		switch what + " " + key {
		case "run started":
			close(started)
			<-ctx.Done()
			return ctx.Err()
		case "run retrying", "undo compensating", "second half-done":
			return errors.New("not now")
		case "run failed", "run aborted", "undo compensation_failed":
			return scheduler.Permanent(errors.New("never"))
		}
		return nil
	})
	stopped := make(chan error)
	go func() { stopped <- w.s.Run(ctx) }()

	testkit.Check(t, w.held.Pause(ctx))
	for _, state := range action.States()[2:] {
		if state != action.StateMissed && state != action.StateCancelled {
			w.schedule(w.kindFor(state), string(state), 0)
		}
	}
	w.schedule(w.plain, "missed", -time.Hour, scheduler.StartWithin(time.Minute))
	for key, after := range map[string]time.Duration{"waiting": 5 * time.Minute, "in a month": 30 * day, "in two years": 730 * day, "cancelled": day, "erased": day} {
		w.schedule(w.plain, key, after)
	}
	w.schedule(w.steps, "half-done", 0)
	w.schedule(w.held, "paused", 0)
	w.advance(0)
	testkit.Must(w.plain.Cancel(ctx, "cancelled", scheduler.Reason("changed my mind")))(t)
	testkit.Must(w.plain.Cancel(ctx, "aborted", scheduler.Force()))(t)
	testkit.Must(w.plain.Cancel(ctx, "sealed", scheduler.Seal()))(t)
	testkit.Must(w.plain.Cancel(ctx, "overtaken", scheduler.ID("slow")))(t)
	testkit.Must(w.plain.Erase(ctx, "erased"))(t)
	for _, key := range []string{"compensating", "compensated", "compensation_failed"} {
		testkit.Must(w.undo.Compensate(ctx, key))(t)
	}
	w.advance(time.Minute)

	bound := testkit.Must(sqltx.Bind(w.outbox, w.plain))(t)
	testkit.Must(w.inbox.Once(ctx, "effect", func(ctx context.Context, tx *sql.Tx) error {
		testkit.Must(bound.Schedule(ctx, tx, "relayed", "for relayed", scheduler.After(time.Hour)))(t)
		testkit.Must(bound.Schedule(ctx, tx, "taken back", "for taken back", scheduler.After(time.Hour)))(t)
		_, err := bound.Cancel(ctx, tx, "taken back")
		return err
	}))(t)
	w.schedule(w.plain, "started", 0)
	testkit.Receive(t, started)
	w.close()
	_ = testkit.Receive(t, stopped)
	w.archive(path)
}

// close closes the site's connections under it, as in a crash.
func (w *site) close() { testkit.Check(w.t, errors.Join(w.broker.Close(), w.db.Close())) }

// archive writes the folder of a closed site to a new file.
func (w *site) archive(path string) {
	t := w.t
	file := testkit.Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))(t)
	archive := zip.NewWriter(file)
	testkit.Check(t, errors.Join(archive.AddFS(os.DirFS(w.dir)), archive.Close(), file.Close()))
}

// openFixture opens a copy of an archive, at the time when it was written.
func openFixture(t *testing.T, path string, codec encryption.Codec) *site {
	dir, archive := t.TempDir(), testkit.Must(zip.OpenReader(path))(t)
	testkit.Check(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	return openSite(t, dir, fixtureStart.Add(time.Minute), codec)
}

// awaitEmptyLog is for when the last retention has ended.
func (w *site) awaitEmptyLog() {
	for shard := range w.s.Store().Shards() {
		testkit.Eventually(w.t, "no record is left after the last retention has ended", func() bool {
			return !testkit.Must(history.HasAfter(w.t.Context(), testkit.Engine(w.s), shard, 0))(w.t)
		})
	}
}

func TestFormat1OpensAndRunsToTheEnd(t *testing.T) {
	path, ctx := format1, t.Context()
	if *writeFixture != "" {
		path = *writeFixture
		makeFixture(t, path)
	}
	w := openFixture(t, path, nil)

	for _, state := range action.States() {
		if got := w.state(w.kindFor(state), string(state)); got != state {
			t.Errorf("the action that was %s is %s", state, got)
		}
	}
	remembered := []action.Outcome{
		w.schedule(w.plain, "sealed", day),
		w.schedule(w.plain, "overtaken", day, scheduler.ID("slow")),
		w.schedule(w.plain, "erased", day, scheduler.IssuedAt(fixtureStart)),
		w.schedule(w.plain, "completed", 0, scheduler.IssuedAt(fixtureStart)),
	}
	if want := []action.Outcome{action.Cancelled, action.Cancelled, action.Stale, action.Duplicate}; !slices.Equal(remembered, want) {
		t.Errorf("late schedules got %v, want %v", remembered, want)
	}
	if testkit.Must(w.inbox.Once(ctx, "effect", func(context.Context, *sql.Tx) error { return nil }))(t) {
		t.Error("the inbox forgot its key")
	}
	if relayed := testkit.Must(w.outbox.Relay(ctx))(t); relayed != (sqltx.RelayResult{Sent: 3}) {
		t.Errorf("relayed %+v", relayed)
	}

	var mu sync.Mutex
	var did []string
	w.handle(func(_ context.Context, what, key, text string) error {
		mu.Lock()
		defer mu.Unlock()
		did = append(did, what+" "+key+": "+text)
		return nil
	})
	expect := func(after time.Duration, want ...string) {
		t.Helper()
		w.advance(after)
		mu.Lock()
		defer mu.Unlock()
		if slices.Sort(did); !slices.Equal(did, want) {
			t.Errorf("by %s did %q, want %q", w.clock.Now(), did, want)
		}
		did = nil
	}
	testkit.Run(t, w.s.Run)
	expect(day, "run relayed: for relayed", "run retrying: for retrying", "run started: for started", "run waiting: for waiting",
		"second half-done: saved output", "undo compensating: for compensating")
	testkit.Must(w.plain.Retry(ctx, "failed"))(t)
	testkit.Must(w.undo.Retry(ctx, "compensation_failed"))(t)
	testkit.Check(t, w.held.Resume(ctx))
	expect(0, "run failed: for failed", "run paused: for paused", "undo compensation_failed: for compensation_failed")
	expect(30*day, "run in a month: for in a month")
	expect(720*day, "run in two years: for in two years")

	expect(30 * day)
	w.awaitEmptyLog()
}
