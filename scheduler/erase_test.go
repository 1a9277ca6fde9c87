package scheduler_test

import (
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var otherPatient = scheduler.Tags("patient:8")

func (p *probe) awaitOverwritten(kind, key string) {
	p.t.Helper()
	testkit.Eventually(p.t, "the key is overwritten", func() bool {
		return testkit.Must(testkit.Engine(p.s).Last(p.ctx(), kind, key))(p.t).OverwriteAt.IsZero()
	})
}

func TestEraseAllKeepsAnotherPatientsActionsOnTheSameKey(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{}).handle(succeed)
	k.add("slot-9", "secret", time.Hour, tagged)
	k.cancel(action.Cancelled, "slot-9", scheduler.Reason("secret reason"))
	// Together these payloads do not fit in one message.
	var want []string
	for i, letter := range []string{"a", "b", "c", "d", "e"} {
		want = append(want, strings.Repeat(letter, 250<<10))
		k.add("slot-9", want[i], time.Duration(i+2)*time.Hour, otherPatient, adding, scheduler.ID(letter))
	}
	testkit.Must(k.Reschedule(k.ctx(), "slot-9", scheduler.After(10*time.Hour), scheduler.ID("e")))(t)

	k.finish(k.eraseAll(patient), outcomes{action.Erased: 1, action.Spared: 5})
	k.wantNotInLog(site, "secret", patient.Tag)
	scheduled := "TaskScheduled"
	k.wantHistory("slot-9", scheduled, scheduled, scheduled, scheduled, scheduled, "TaskRescheduled", "TimelineErased:erase_all")
	equal(t, "the number listed", len(k.list(scheduler.Query{Selector: scheduler.Selector{Tag: "patient:8"}})), 5)

	k.start()
	site.jump(day)
	k.await(action.Action{Key: "slot-9", ID: "e"}, action.StateCompleted)
	k.wantRuns("slot-9", want...)
}

func TestEraseAllLeavesAnotherPatientsHandlerAndSeriesRunning(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	do := newGate()
	k.handle(do.block)
	k.schedule(action.Scheduled, "slot-9", "hourly", scheduler.Every(time.Hour), otherPatient)
	k.add("slot-9", "secret", time.Minute, tagged, adding)
	running := k.add("slot-9", "running", 0, otherPatient, adding)
	testkit.Receive(t, do.entered)

	k.finish(k.eraseAll(patient), outcomes{action.Erased: 1, action.Spared: 2})
	do.open()
	k.await(running, action.StateCompleted)
	env.Advance(2 * time.Hour)
	k.wantRuns("slot-9", "running", "hourly", "hourly")
}

func TestEraseAllTakesItsTagFromTheHistoryOfADebouncedAction(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	debouncing := scheduler.Mode(action.ModeDebounce)
	k.add("slot-9", "secret", time.Hour, tagged, debouncing)
	site.jump(time.Second)
	k.add("slot-9", "kept", time.Hour, otherPatient, debouncing)

	k.finish(k.eraseAll(patient), outcomes{action.Erased: 1, action.Spared: 1})
	k.wantNotInLog(site, "secret", patient.Tag)
	k.wantHistory("slot-9", "TaskScheduled", "TaskDebounced", "TimelineErased:erase_all")
}

func TestKeptPayloadsAreCarriedByAnEraseThatIsFinishedLater(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{}).handle(succeed)
	// These are more records than a call overwrites.
	for range 130 {
		k.add("busy", "secret", time.Hour, scheduler.Mode(action.ModeDebounce))
	}
	stamp := scheduler.IssuedAt(site.clock.Now())
	site.jump(time.Second)
	later := k.add("busy", "later", 2*time.Hour, adding)

	result := testkit.Must(k.Erase(k.ctx(), "busy", stamp))(t)
	equalSlices(t, "what is kept", result.Spared, []action.Action{later})
	k.start()
	site.jump(time.Minute)
	k.awaitOverwritten("k", "busy")
	k.wantNotInLog(site, "secret")
	site.jump(day)
	k.await(later, action.StateCompleted)
	k.wantRuns("busy", "later")
}

func TestErasingAnUnknownKeyStoresNoKey(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{}).handle(succeed)
	const key = "jane@example.com"
	before := scheduler.IssuedAt(site.clock.Now())
	for range 2 {
		equal(t, "the erase", testkit.Must(k.Erase(k.ctx(), key))(t).Outcome, action.NotFound)
	}
	k.schedule(action.Stale, key, "x", scheduler.After(time.Hour), before)
	k.start()
	site.jump(time.Minute)
	k.awaitOverwritten("k", key)
	k.wantNotInLog(site, key)

	for shard := range 2 {
		equal(t, "whether a tail has a record", testkit.Must(history.HasAfter(k.ctx(), testkit.Engine(k.s), shard, 0))(t), false)
	}

	k.await(k.add(key, "new", 0), action.StateCompleted)
	equal(t, "the key of the run", k.runsOf(key)[0].Key, key)
}

func TestEraseAllTakesTheReasonsOfEarlierCancelAlls(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	k.add("a", "x", time.Hour, tagged)
	cancel := k.cancelAll(patient, scheduler.Reason("secret diagnosis"))
	k.finish(cancel, outcomes{action.Cancelled: 1})
	site.jump(time.Second)
	k.finish(k.eraseAll(patient), outcomes{action.Erased: 1})
	k.finish(k.cancelAll(patient, scheduler.Reason("secret and late"), scheduler.IssuedAt(cancel.IssuedAt.Add(1))), outcomes{})
	k.wantNotInLog(site, "secret")
	k.wantOperation(cancel, true, outcomes{action.Cancelled: 1})
}
