package scheduler_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestScheduleReturnsTheActionThatTheHandlerGets(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	var businessKey string
	k.handle(func(_ context.Context, j *job) error {
		businessKey = j.BusinessKey()
		return nil
	})
	clicked := env.Now().Add(-time.Minute)
	made := k.add("res-42", "hold", 15*time.Minute, scheduler.IssuedAt(clicked))
	want := action.Action{ID: made.ID, Kind: "k", Key: "res-42", State: action.StateWaiting, IssuedAt: clicked, DueAt: clicked.Add(15 * time.Minute)}
	want.Version = env.Now().UnixMicro()
	equal(t, "the action", made, want)
	equal(t, "the id's version", testkit.Must(uuid.Parse(made.ID))(t).Version(), 7)

	env.Advance(time.Hour)
	k.await(made, action.StateCompleted)
	want.State, want.Attempt = action.StateStarted, 1
	equalSlices(t, "the runs", k.runsOf("res-42"), []run{{Action: want, payload: "hold", at: want.DueAt}})
	equal(t, "the business key", businessKey, "k:res-42:2030-01-01T12:14:00Z")
}

func TestARepeatedScheduleNeverRunsAgain(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	due := env.Now().Add(time.Minute)
	repeats := map[string]scheduler.ScheduleOption{"by id": scheduler.ID("r1"), "by stamp": scheduler.IssuedAt(env.Now())}
	ids := map[string]string{}
	for key, option := range repeats {
		ids[key] = k.add(key, "original", time.Minute, option).ID
		k.add("cancelled "+key, "original", time.Minute, option)
		k.cancel(action.Cancelled, "cancelled "+key)
	}
	for _, wait := range []time.Duration{time.Second, time.Hour, 6 * day} {
		env.Advance(wait)
		for key, option := range repeats {
			equal(t, "the id", k.schedule(action.Duplicate, key, "repeat", scheduler.After(time.Minute), option).Action.ID, ids[key])
			k.schedule(action.Cancelled, "cancelled "+key, "repeat", scheduler.After(time.Minute), option)
		}
	}
	k.schedule(action.Duplicate, "by id", "same business key", scheduler.At(due), scheduler.ID("r2"))
	env.Advance(time.Hour)
	for key := range repeats {
		k.wantRuns(key, "original")
		k.wantRuns("cancelled " + key)
	}
}

func TestModes(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	id := func(a action.Action) string { return a.ID + " " + string(a.State) }
	add, keep := scheduler.Mode(action.ModeAdd), scheduler.Mode(action.ModeKeep)
	for _, key := range []string{"replace", "add", "keep"} {
		k.add(key, "a", time.Hour, add, scheduler.ID("a"))
		k.add(key, "b", 2*time.Hour, add, scheduler.ID("b"))
	}
	replaced := k.schedule(action.Scheduled, "replace", "c", scheduler.After(3*time.Hour)).Replaced
	equalSlices(t, "replaced", each(replaced, id), []string{"a cancelled", "b cancelled"})
	replaced = k.schedule(action.Scheduled, "add", "c", scheduler.After(time.Hour), add).Replaced
	equalSlices(t, "replaced at the same fire time", each(replaced, id), []string{"a cancelled"})
	equal(t, "the action kept", id(k.schedule(action.Duplicate, "keep", "c", scheduler.After(time.Minute), keep).Action), "a waiting")
	k.schedule(action.Cancelled, "replace", "overtaken", scheduler.After(time.Hour), scheduler.IssuedAt(env.Now().Add(-time.Second)))

	env.Advance(day)
	k.add("keep", "d", time.Minute, keep)
	env.Advance(time.Minute)
	k.wantRuns("replace", "c")
	k.wantRuns("add", "c", "b")
	k.wantRuns("keep", "a", "b", "d")
}

func TestABusyKeyShowsNoConflict(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	processes := []*probe{site.open(scheduler.Config{}), site.open(scheduler.Config{})}
	k := processes[0].handle(succeed)
	stop := k.start()
	var callers sync.WaitGroup
	var mu sync.Mutex
	unreplaced := 0
	for caller := range 20 {
		callers.Go(func() {
			for range 50 {
				result, err := processes[caller%2].Schedule(k.ctx(), "doc", "draft", scheduler.After(time.Minute))
				if err != nil || result.Outcome != action.Scheduled {
					t.Errorf("a replace got %q, %v", result.Outcome, err)
					return
				}
				mu.Lock()
				unreplaced += 1 - len(result.Replaced)
				mu.Unlock()
			}
		})
	}
	callers.Wait()
	equal(t, "the number of drafts that no schedule replaced", unreplaced, 1)
	final := k.add("doc", "final", time.Minute)
	site.jump(time.Minute)
	k.await(final, action.StateCompleted)
	stop()
	k.wantRuns("doc", "final")
}

func TestReplacingARunningActionQueuesBehindIt(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	g := newGate()
	k.handle(g.block)
	k.add("key", "old", 0)
	running := testkit.Receive(t, g.entered)
	env.Jump(time.Second)
	equal(t, "the number replaced", len(k.schedule(action.Scheduled, "key", "new", scheduler.After(0)).Replaced), 0)
	k.add("other", "", 0)
	equal(t, "the next key to start", testkit.Receive(t, g.entered).Key, "other")
	g.open()
	env.Advance(0)
	equal(t, "the running payload", running.Payload, "old")
	k.wantRuns("key", "old", "new")
	k.wantHistory("key", "TaskScheduled", "TaskStarted", "TaskScheduled", "TaskCompleted", "TaskStarted", "TaskCompleted")
}

func TestAReplayOfAnyOldReplaceRunsNothing(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	const replaces, remembered = 40, 16
	start := env.Now().Add(-time.Minute)
	send := func(want action.Outcome, n int) action.Action {
		t.Helper()
		return k.schedule(want, "doc", strconv.Itoa(n), scheduler.After(time.Hour), scheduler.IssuedAt(start.Add(time.Duration(n)*time.Second))).Action
	}
	for n := range replaces {
		send(action.Scheduled, n)
	}
	for n := range replaces - 1 {
		if n < replaces-1-remembered {
			equal(t, "the action of a stale schedule", send(action.Stale, n), action.Action{})
		} else {
			send(action.Cancelled, n)
		}
	}
	env.Advance(2 * time.Hour)
	send(action.Stale, 0)
	send(action.Duplicate, replaces-1)
	k.schedule(action.Stale, "ancient", "", scheduler.After(0), scheduler.IssuedAt(env.Now().Add(-8*day)))
	env.Advance(2 * time.Hour)
	k.wantRuns("doc", "39")
	k.wantRuns("ancient")
}

func TestAKindsDefaultsApplyUnlessACallSaysOtherwise(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t, scheduler.Mode(action.ModeKeep), scheduler.Grace(time.Second), scheduler.StartWithin(time.Minute))
	k.add("key", "", time.Hour, scheduler.Mode(action.ModeAdd), scheduler.Grace(0), scheduler.StartWithin(0))
	k.schedule(action.Duplicate, "key", "", scheduler.After(2*time.Hour))
	defaulted := k.add("defaulted", "", time.Hour)
	equal(t, "the grace", defaulted.NextAt.Sub(defaulted.DueAt), time.Second)
	equal(t, "the start without a grace", k.timeline("key").Actions[0].NextAt, time.Time{})

	env.Advance(day)
	k.await(defaulted, action.StateMissed)
	k.wantHistory("key", "TaskScheduled")
}

func TestScheduleManyAnswersEachItemInItsPlace(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed)
	k.cancel(action.Registered, "sealed", scheduler.Seal())
	item := func(key, payload string, options ...scheduler.ScheduleOption) scheduler.Item[string] {
		return scheduler.Item[string]{Key: key, Payload: payload, When: scheduler.After(time.Minute), Options: options}
	}
	items := []scheduler.Item[string]{
		item("once", "first", scheduler.ID("x")), item("", "no key"), item("once", "second", scheduler.ID("x")), item("sealed", ""),
		item("old", "", scheduler.IssuedAt(env.Now().Add(-year))), {Key: "no time"},
	}
	want := []action.Outcome{action.Scheduled, "", action.Duplicate, action.Cancelled, action.Stale, ""}
	for n := range 50 {
		items, want = append(items, item("doc", strconv.Itoa(n))), append(want, action.Scheduled)
	}

	results, err := k.ScheduleMany(t.Context(), items)
	wantRefusal(t, err, "key", "2 of 56 items failed, first item 1")
	equalSlices(t, "the outcomes", each(results, func(r scheduler.ItemResult) action.Outcome { return r.Outcome }), want)
	wantRefusal(t, results[5].Err, "at", "a fire time is needed")
	env.Advance(time.Hour)
	k.wantRuns("once", "first")
	k.wantRuns("doc", "49")
	equal(t, "the number of runs", len(k.starts()), 2)
	equal(t, "the number of results of no items", len(testkit.Must(k.ScheduleMany(t.Context(), nil))(t)), 0)
}

// Each load meets keys that are new, locked by the other load, or known only to the other process.
func TestOverlappingLoadsScheduleEachKeyOnce(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	here, elsewhere := site.open(scheduler.Config{}), site.open(scheduler.Config{})
	const keys = 1200
	var results [3][]scheduler.ItemResult
	var loads sync.WaitGroup
	for n, k := range []*probe{here, here, elsewhere} {
		items := make([]scheduler.Item[string], keys)
		for i := range items {
			items[i] = scheduler.Item[string]{
				Key: strconv.Itoa(i), When: scheduler.After(time.Duration(n+1) * time.Hour), Options: []scheduler.ScheduleOption{scheduler.Mode(action.ModeKeep)},
			}
		}
		ctx := k.ctx()
		loads.Go(func() {
			var err error
			if results[n], err = k.ScheduleMany(ctx, items); err != nil {
				t.Error(err)
			}
		})
	}
	loads.Wait()
	for i := range keys {
		answers := []scheduler.ItemResult{results[0][i], results[1][i], results[2][i]}
		outcomes := each(answers, func(r scheduler.ItemResult) action.Outcome { return r.Outcome })
		slices.Sort(outcomes)
		equalSlices(t, "the outcomes of key "+strconv.Itoa(i), outcomes, []action.Outcome{action.Duplicate, action.Duplicate, action.Scheduled})
		for _, answer := range answers {
			equal(t, "the action that stands", answer.Action.ID, answers[0].Action.ID)
		}
	}
}

func TestALoadAsksForRoomOnlyNowAndThen(t *testing.T) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{MaxBytes: 64 << 20, Sync: embedded.SyncInterval}).JetStream()
	k := define(t, testkit.Scheduler(t, js, scheduler.Config{}), "k")
	const items = 3800
	before := js.Conn().Stats().OutMsgs
	k.addMany("key", items, allAfter(time.Hour))
	if sent := js.Conn().Stats().OutMsgs - before; sent > items*3/2 {
		t.Errorf("%d items took %d messages", items, sent)
	}
}

// largePayload tells the test when it is encoded, which is when it begins to take up memory.
type largePayload struct{ onEncode func() }

func (p largePayload) MarshalJSON() ([]byte, error) {
	if p.onEncode != nil {
		p.onEncode()
	}
	return []byte(`"` + strings.Repeat("x", 250<<10) + `"`), nil
}

func TestALoadOfLargePayloadsGoesInParts(t *testing.T) {
	t.Parallel()
	p := newSite(t).open(scheduler.Config{})
	k := testkit.Must(scheduler.Define[largePayload](p.s, "large"))(t)
	items := make([]scheduler.Item[largePayload], 140)
	for i := range items {
		items[i] = scheduler.Item[largePayload]{Key: strconv.Itoa(i), When: scheduler.After(time.Hour)}
	}
	var first scheduler.Timeline
	var readErr error
	items[len(items)-1].Payload.onEncode = func() { first, readErr = k.Timeline(t.Context(), items[0].Key) }
	for i, result := range testkit.Must(k.ScheduleMany(p.ctx(), items))(t) {
		equal(t, "the outcome", result.Outcome, action.Scheduled)
		equal(t, "the key", result.Action.Key, items[i].Key)
	}
	testkit.Check(t, readErr)
	equal(t, "whether the first item was stored before the last was encoded", len(first.Actions) == 1, true)
}

func TestAnEndedContextWritesNothingAndSaysSo(t *testing.T) {
	t.Parallel()
	k := newSite(t).open(scheduler.Config{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	results, manyErr := k.ScheduleMany(ended, []scheduler.Item[string]{{Key: "key", When: scheduler.After(0)}})
	for _, err := range []error{manyErr, results[0].Err, errorOf(k.Schedule(ended, "key", "", scheduler.After(0))), errorOf(k.Cancel(ended, "key"))} {
		wantError(t, err, context.Canceled)
		if _, unknown := errors.AsType[*scheduler.UnknownOutcomeError](err); unknown {
			t.Errorf("nothing was sent, yet the error is %v", err)
		}
	}
	k.wantHistory("key")
}
