package scheduler_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// echo leaves a job's payload as its output, with a word before it that no payload has.
func echo(_ context.Context, j *job) error { return j.SetOutput("receipt " + j.Payload) }

func (p *probe) outputOf(a action.Action) string {
	p.t.Helper()
	last := testkit.Must(p.s.Store().Last(p.ctx(), "k", a.Key))(p.t)
	return string(testkit.Must(p.s.Store().Output(p.ctx(), last, a.ID))(p.t))
}

func newSiteOn(t *testing.T, config embedded.Config) *site {
	t.Helper()
	start := time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)
	return &site{t: t, broker: testkit.Broker(t, config), clock: clock.NewFake(start)}
}

// copiesOnDisk counts a text in the files of a data folder.
func copiesOnDisk(t *testing.T, dir, text string) (copies int) {
	t.Helper()
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			copies += bytes.Count(content, []byte(text))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The broker has just replaced it.
		}
		return err
	}))
	return copies
}

func TestOnlyTheAttemptThatSucceedsLeavesItsOutput(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	testkit.Check(t, k.s.Use(func(ctx context.Context, call *scheduler.Call) error {
		err := call.Next(ctx)
		if call.Key == "vetoed" && call.Attempt == 1 {
			return errHandler
		}
		return err
	}))
	ended := make(chan *job, 10)
	k.handle(func(_ context.Context, j *job) error {
		ended <- j
		switch {
		case j.Attempt > 1:
			return nil
		case j.Key == "failed":
			return errors.Join(j.SetOutput("first"), errHandler)
		case j.Key == "removed":
			return errors.Join(j.SetOutput("first"), j.SetOutput(nil))
		}
		return errors.Join(j.SetOutput("first"), j.SetOutput(json.RawMessage(`{ "id": 12345678901234567890, "s": "<é>" }`)))
	})
	want := map[string]string{"failed": "", "vetoed": "", "removed": "", "kept": `{"id":12345678901234567890,"s":"<é>"}`}
	var made []action.Action
	for key := range want {
		made = append(made, k.add(key, "", 0))
	}
	env.Advance(time.Minute)
	for _, a := range made {
		k.await(a, action.StateCompleted)
		equal(t, "the output of "+a.Key, k.outputOf(a), want[a.Key])
	}
	wantErrorText(t, (<-ended).SetOutput("late"), "the attempt has ended")
}

func TestABadOutputIsRefusedAtOnceAndItsHandlerIsNotRunAgain(t *testing.T) {
	t.Parallel()
	var j job
	largest := strings.Repeat("x", 16<<10-len(`""`))
	testkit.Check(t, j.SetOutput(largest))
	for problem, value := range map[string]any{
		"is 16385 bytes":      largest + "x",
		"cannot be written":   math.NaN(),
		"is not valid JSON":   json.RawMessage(`{`),
		"not valid UTF-8":     "\xff",
		"would lose its data": struct{ id string }{"a"},
		"nested more than 64": json.RawMessage(strings.Repeat("[", 65) + strings.Repeat("]", 65)),
	} {
		wantRefusal(t, j.SetOutput(value), "output", problem)
	}
	equal(t, "the output after the refusals", string(j.Output()), `"`+largest+`"`)

	env, k := onFakeTime(t)
	a := k.handle(echo).add("key", largest, 0)
	env.Advance(time.Hour)
	contains(t, "the error", k.await(a, action.StateFailed).LastError, "the limit is 16 KiB")
	equal(t, "the number of runs", len(k.runsOf("key")), 1)
}

func TestAnUndoReadsTheOutputAfterACut(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	read := make(chan string, 10)
	testkit.Check(t, k.HandleWithUndo(echo, func(_ context.Context, j *job) error {
		read <- string(j.Output())
		return j.SetOutput("undone")
	}))
	a := k.add("key", "1", 0)
	env.Advance(0)
	completed := testkit.Must(k.s.Store().Last(k.ctx(), "k", "key"))(t)
	testkit.Must(k.Compensate(k.ctx(), "key"))(t)
	env.Advance(0)
	equal(t, "what the undo read", testkit.Receive(t, read), `"receipt 1"`)
	contains(t, "the undo's error", k.stored(a).LastError, "an undo cannot set an output")

	awaitCut := testkit.MarkLog(t, k.s)
	env.Advance(year)
	awaitCut()
	stored := testkit.Must(testkit.Engine(k.s).IsStored(k.ctx(), completed.Shard, completed.Seq))(t)
	equal(t, "the completion's record is stored", stored, false)
	equal(t, "the output by that record", string(testkit.Must(k.s.Store().Output(k.ctx(), completed, a.ID))(t)), `"receipt 1"`)
	testkit.Must(k.Retry(k.ctx(), "key"))(t)
	env.Advance(0)
	equal(t, "what the undo read after the cut", testkit.Receive(t, read), `"receipt 1"`)
}

func TestAGroupGetsEachOccurrencesOwnOutput(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(func(_ context.Context, j *job) error { return j.SetOutput(j.DueAt.Minute()) })
	k.schedule(action.Scheduled, "key", "payload", scheduler.Every(time.Minute))
	env.Advance(2 * time.Minute)

	heard := make(chan string, 100)
	hear := func(ctx context.Context, e *projections.Event) error {
		output, err := e.Output(ctx)
		if output != nil {
			heard <- string(e.Type) + " " + string(output)
		}
		return err
	}
	group := testkit.Must(projections.NewGroup(k.s.Store(), projections.GroupConfig{Name: "outputs", Handle: hear}))(t)
	testkit.Run(t, group.Run)
	equal(t, "the first", testkit.Receive(t, heard), "TaskCompleted 1")
	equal(t, "the second", testkit.Receive(t, heard), "TaskCompleted 2")
	k.wantRuns("key", "payload", "payload")
}

func TestAnOutputIsStoredOnceAndAnEraseTakesOrKeepsItWithItsAction(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	site := newSiteOn(t, embedded.Config{Dir: dir})
	k := site.open(scheduler.Config{}).handle(echo)
	k.start()
	erased := k.await(k.add("key", "erased", 0), action.StateCompleted)
	before := testkit.Must(k.s.Store().Last(k.ctx(), "k", "key"))(t)
	stamp := k.s.Now()
	site.jump(time.Second)
	kept := k.await(k.add("key", "kept", 0), action.StateCompleted)
	equal(t, "the copies after later records", copiesOnDisk(t, dir, "receipt erased"), 1)

	testkit.Must(k.Erase(k.ctx(), "key", scheduler.IssuedAt(stamp)))(t)
	equal(t, "the copies after the erase", copiesOnDisk(t, dir, "receipt erased"), 0)
	wantError(t, errorOf(k.s.Store().Output(k.ctx(), before, erased.ID)), eventstore.ErrNotFound)
	equal(t, "the output that was kept", k.outputOf(kept), `"receipt kept"`)

	testkit.Must(k.Erase(k.ctx(), "key"))(t)
	equal(t, "the copies after the second erase", copiesOnDisk(t, dir, "receipt"), 0)
}

func TestFullStorageCostsALargeOutputAndNotItsCompletion(t *testing.T) {
	t.Parallel()
	const limit = 8 << 20
	site := newSiteOn(t, embedded.Config{MaxBytes: limit, Sync: embedded.SyncInterval})
	gate := newGate()
	k := site.open(scheduler.Config{}).handle(func(ctx context.Context, j *job) error {
		return errors.Join(echo(ctx, j), gate.block(ctx, j))
	})
	k.start()
	large, small := k.add("large", strings.Repeat("x", 16_000), 0), k.add("small", "1", 0)
	testkit.Receive(t, gate.entered)
	testkit.Receive(t, gate.entered)

	js := site.broker.JetStream()
	testkit.Must(js.CreateStream(k.ctx(), jetstream.StreamConfig{Name: "OTHER"}))(t)
	for testkit.Must(js.AccountInfo(k.ctx()))(t).Store < limit*94/100 {
		testkit.Must(js.Publish(k.ctx(), "OTHER", make([]byte, limit/100)))(t)
	}
	testkit.Eventually(t, "storage is known to be full", func() bool {
		_, err := k.Reschedule(k.ctx(), "none", scheduler.After(time.Hour))
		return errors.Is(err, scheduler.ErrStorageFull)
	})
	gate.open()
	k.await(large, action.StateCompleted)
	k.wantHistory("large", "TaskScheduled", "TaskStarted", "TaskCompleted:output_no_room")
	equal(t, "the large output", k.outputOf(large), "")
	equal(t, "the small output", k.outputOf(k.await(small, action.StateCompleted)), `"receipt 1"`)
}
