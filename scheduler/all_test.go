package scheduler_test

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

type outcomes = map[action.Outcome]int

var (
	patient = scheduler.Selector{Tag: "patient:7"}
	tagged  = scheduler.Tags(patient.Tag)
	adding  = scheduler.Mode(action.ModeAdd)
)

func (p *probe) cancelAll(selector scheduler.Selector, options ...scheduler.CancelOption) scheduler.Operation {
	p.t.Helper()
	return testkit.Must(p.s.CancelAll(p.ctx(), selector, options...))(p.t)
}

func (p *probe) eraseAll(selector scheduler.Selector, options ...scheduler.StampOption) scheduler.Operation {
	p.t.Helper()
	return testkit.Must(p.s.EraseAll(p.ctx(), selector, options...))(p.t)
}

func (p *probe) wantOperation(op scheduler.Operation, done bool, want outcomes) {
	p.t.Helper()
	if got := testkit.Must(p.s.Operation(p.ctx(), op.ID))(p.t); got.Done != done || !maps.Equal(got.Outcomes, want) {
		p.t.Fatalf("the operation is %+v, want done %t and %v", got, done, want)
	}
}

func (p *probe) finish(op scheduler.Operation, want outcomes) {
	p.t.Helper()
	testkit.Must(p.s.AwaitOperation(p.ctx(), op.ID))(p.t)
	p.wantOperation(op, true, want)
}

func (p *probe) addTagged(prefix string, n int, tag func(i int) string) {
	p.t.Helper()
	items := make([]scheduler.Item[string], n)
	for i := range items {
		items[i] = scheduler.Item[string]{Key: prefix + strconv.Itoa(i), Payload: prefix, When: scheduler.After(year), Options: []scheduler.ScheduleOption{scheduler.Tags(tag(i))}}
	}
	testkit.Must(p.ScheduleMany(p.ctx(), items))(p.t)
}

func setTo(text string) func(*string) error {
	return func(payload *string) error {
		*payload = text
		return nil
	}
}

func patientTag(int) string { return patient.Tag }

// wantNotInLog looks at every stored record, also at those that readers skip.
func (p *probe) wantNotInLog(site *site, texts ...string) {
	p.t.Helper()
	for shard := range 2 {
		stream := testkit.Must(site.broker.JetStream().Stream(p.ctx(), "UNLESS_default_LOG_"+strconv.Itoa(shard)))(p.t)
		for seq := range stream.CachedInfo().State.LastSeq {
			msg, err := stream.GetMsg(p.ctx(), seq+1)
			for _, text := range texts {
				if err == nil && strings.Contains(fmt.Sprint(msg.Header)+testkit.RecordText(msg.Data), text) {
					p.t.Errorf("the log still has %q: %s", text, msg.Data)
				}
			}
		}
	}
}

func TestCancelAllCoversTheMatchesThatCameBeforeItAndNothingElse(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	other := define(t, env.Scheduler(), "other").handle(succeed)
	k.handle(succeed).add("ran", "ran", 0, tagged)
	env.Advance(time.Second)
	k.add("mixed", "tagged", time.Hour, tagged, adding)
	k.add("mixed", "untagged", 2*time.Hour, adding)
	k.add("tenant", "a tenant of that name", time.Hour, scheduler.Tenant(patient.Tag))
	other.add("kind", "x", time.Hour, tagged)
	k.schedule(action.Scheduled, "series", "x", scheduler.Every(time.Hour), tagged)
	k.add("debounced", "first", time.Hour, tagged, scheduler.Mode(action.ModeDebounce))

	op := k.cancelAll(patient, scheduler.Reason("moved away"))
	k.add("after", "after", time.Hour, tagged)
	k.add("mixed", "late and untagged", 3*time.Hour, adding, scheduler.IssuedAt(env.Now().Add(-time.Second)))
	env.Advance(0)
	k.wantOperation(op, true, outcomes{action.Cancelled: 4, action.AlreadyEnded: 1})
	k.add("debounced", "second", time.Hour, tagged, scheduler.Mode(action.ModeDebounce))
	env.Advance(4 * time.Hour)
	k.wantRuns("mixed", "untagged", "late and untagged")
	k.wantRuns("tenant", "a tenant of that name")
	k.wantRuns("after", "after")
	k.wantRuns("debounced", "second")
	k.wantRuns("series")
	other.wantRuns("kind")
	other.wantHistory("kind", "TaskScheduled", "TaskCancelled:moved away")
	equal(t, "the series' state", k.timeline("series").Series.State, action.SeriesStateEnded)
}

func TestOperationsAreToldApartByStampFlagsAndArrival(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	other := define(t, k.s, "other")
	clinic := scheduler.Selector{Tenant: "clinic", Kind: "k"}
	spared := other.add("a", "x", time.Hour, scheduler.Tenant("clinic"))
	k.add("a", "x", time.Hour, scheduler.Tenant("clinic"))
	first := k.cancelAll(clinic)
	k.finish(first, outcomes{action.Cancelled: 1})
	later := k.add("b", "x", time.Hour, scheduler.Tenant("clinic"))

	repeat := k.cancelAll(clinic, scheduler.IssuedAt(first.IssuedAt))
	equal(t, "the repeat's id", repeat.ID, first.ID)
	k.finish(repeat, outcomes{action.Cancelled: 1})
	equal(t, "the later action", k.stored(later).State, action.StateWaiting)
	k.finish(k.cancelAll(clinic), outcomes{action.Cancelled: 2})
	equal(t, "the other kind's action", other.stored(spared).State, action.StateWaiting)
	equal(t, "whether force makes another", k.cancelAll(clinic, scheduler.IssuedAt(first.IssuedAt), scheduler.Force()).ID != first.ID, true)

	site.jump(30 * day)
	wantError(t, errorOf(k.s.Operation(k.ctx(), first.ID)), scheduler.ErrNotFound)
	wantError(t, errorOf(k.s.AwaitOperation(k.ctx(), "* >")), scheduler.ErrNotFound)
}

func TestBadSelectorsAreRefused(t *testing.T) {
	t.Parallel()
	k := newSite(t).open(scheduler.Config{})
	wantRefusal(t, errorOf(k.s.CancelAll(k.ctx(), scheduler.Selector{Kind: "k"})), "tag", "empty selector")
	wantRefusal(t, errorOf(k.s.EraseAll(k.ctx(), scheduler.Selector{Tag: "a", Tenant: "b"})), "tag", "one of them")
	wantRefusal(t, errorOf(k.s.EraseAll(k.ctx(), scheduler.Selector{Tag: "a", Kind: "$all"})), "kind", "may hold only")
	wantRefusal(t, errorOf(k.s.EraseAll(k.ctx(), patient, scheduler.ID("a"))), "id", "one action")
	wantRefusal(t, errorOf(k.s.CancelAll(k.ctx(), patient, scheduler.Seal())), "seal", "one key")
	wantRefusal(t, errorOf(k.s.CancelAll(k.ctx(), patient, scheduler.IssuedAt(time.Time{}))), "issued_at", "zero time")
	wantRefusal(t, errorOf(k.s.List(k.ctx(), scheduler.Query{})), "tag", "empty selector")
	wantRefusal(t, errorOf(k.s.List(k.ctx(), scheduler.Query{Selector: patient, Cursor: "9-0-0-0."})), "cursor", "earlier page")
	wantRefusal(t, errorOf(k.s.List(k.ctx(), scheduler.Query{Selector: patient, States: []action.State{"pending"}})), "state", "waiting")
}

func TestALateScheduleNeverStarts(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{}).handle(succeed)
	before := scheduler.IssuedAt(site.clock.Now())
	site.jump(time.Second)
	// These are more than the label keeps, so the first is merged into a later one.
	first := k.cancelAll(patient)
	k.finish(first, outcomes{})
	for range 40 {
		site.jump(time.Second)
		k.finish(k.cancelAll(patient), outcomes{})
	}
	wantError(t, errorOf(k.s.Operation(k.ctx(), first.ID)), scheduler.ErrNotFound)

	due, far := k.add("due", "x", 1500*time.Millisecond, tagged, before), k.add("far", "x", year, tagged, before)
	tooLate := k.add("too late", "x", 0, tagged, before)
	k.schedule(action.Scheduled, "series", "x", scheduler.Every(year), tagged, before)
	k.start()
	k.await(due, action.StateCancelled)
	k.await(far, action.StateCancelled)
	k.await(tooLate, action.StateCompleted)
	testkit.Eventually(t, "the series ends", func() bool { return k.timeline("series").Series.State == action.SeriesStateEnded })
	k.wantRuns("due")
}

func TestRacingAndInterruptedCallersCountEachActionOnce(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	const n = 2100
	k.addTagged("a", n, patientTag)
	// An update puts a key in the index again, where a later step meets it.
	for i := range 20 {
		testkit.Must(k.Update(k.ctx(), "a"+strconv.Itoa(i), setTo("updated")))(t)
	}
	site.jump(2 * year)
	op := k.cancelAll(patient, scheduler.Force())

	interrupted, stop := context.WithCancel(k.ctx())
	sub := testkit.Must(site.broker.JetStream().Conn().SubscribeSync("unless.default.log.*.k.*"))(t)
	var callers sync.WaitGroup
	callers.Go(func() { _, _ = k.s.AwaitOperation(interrupted, op.ID) })
	for range 100 {
		testkit.Must(sub.NextMsg(testkit.Patience))(t)
	}
	stop()
	testkit.Check(t, sub.Unsubscribe())
	callers.Wait()
	for range 2 {
		rival := site.open(scheduler.Config{})
		callers.Go(func() { _, _ = rival.s.AwaitOperation(rival.ctx(), op.ID) })
	}
	callers.Wait()
	k.wantOperation(op, true, outcomes{action.Cancelled: n})
}

func TestEraseAllErasesKeysOnlyOnce(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{})
	k.add("whole", "secret", time.Hour, tagged, adding)
	k.add("whole", "secret too", 2*time.Hour, tagged, adding)
	forgotten := k.add("busy", "secret", time.Hour, tagged)
	for range 20 {
		k.add("busy", "x", time.Hour)
	}
	wantError(t, errorOf3(k.Get(k.ctx(), "busy", forgotten.ID)), scheduler.ErrNotFound)
	kept := k.add("kept", "x", time.Hour, scheduler.Tags("patient:8"))

	op := k.eraseAll(patient)
	k.finish(op, outcomes{action.Erased: 2, action.Spared: 1})
	k.wantNotInLog(site, "secret", patient.Tag)
	again := k.add("whole", "new", time.Hour, tagged)
	k.finish(k.eraseAll(patient, scheduler.IssuedAt(op.IssuedAt)), outcomes{action.Erased: 2, action.Spared: 1})
	equal(t, "the later action", k.stored(again).State, action.StateWaiting)
	equal(t, "the other patient's action", k.stored(kept).State, action.StateWaiting)

	k.add("late", "secret", year, tagged, scheduler.IssuedAt(op.IssuedAt))
	k.start()
	testkit.Eventually(t, "the late schedule is erased", func() bool { return len(k.timeline("late").Actions) == 0 })
	site.jump(time.Minute)
	k.awaitOverwritten("k", "late")
	k.wantNotInLog(site, "secret")
	equal(t, "the later action", k.stored(again).State, action.StateWaiting)
}

func errorOf3[A, B any](_ A, _ B, err error) error { return err }

func TestEraseAllWaitsForTheHandlerAndItsUndo(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	do, undo := newGate(), newGate()
	testkit.Check(t, k.HandleWithUndo(do.block, undo.block))
	k.add("running", "first", 0, tagged, adding)
	k.add("running", "x", time.Hour, tagged, adding)
	k.add("idle", "x", time.Hour, tagged)
	testkit.Receive(t, do.entered)

	op := k.eraseAll(patient)
	equal(t, "the undo's payload", testkit.Receive(t, undo.entered).Payload, "first")
	testkit.Eventually(t, "both keys are counted", func() bool { return len(testkit.Must(k.s.Operation(k.ctx(), op.ID))(t).Outcomes) == 2 })
	k.wantOperation(op, false, outcomes{action.Erased: 1, action.Stopping: 1})
	undo.open()
	env.Advance(0)
	k.wantOperation(op, true, outcomes{action.Erased: 2})
	k.wantHistory("running", "TimelineErased:erase_all")
}

func (p *probe) list(query scheduler.Query) (listed []scheduler.ListedAction) {
	p.t.Helper()
	for {
		page := testkit.Must(p.s.List(p.ctx(), query))(p.t)
		if query.Limit > 0 && len(page.Actions) > query.Limit {
			p.t.Fatalf("a page has %d actions", len(page.Actions))
		}
		if listed, query.Cursor = append(listed, page.Actions...), page.NextCursor; query.Cursor == "" {
			return listed
		}
	}
}

func TestListGivesEachActionOnceWithItsPayload(t *testing.T) {
	t.Parallel()
	env, k := onFakeTime(t)
	k.handle(succeed).schedule(action.Scheduled, "series", "weekly", scheduler.Every(time.Minute), tagged)
	one := k.add("one", "old", time.Hour, tagged)
	k.add("one", "untagged", 2*time.Hour, adding)
	define(t, k.s, "other").add("a", "other", time.Hour, tagged)
	env.Advance(3 * time.Minute)
	testkit.Must(k.Update(k.ctx(), "one", setTo("new"), scheduler.ID(one.ID)))(t)

	tally := func(query scheduler.Query) string {
		counts := map[string]int{}
		for _, a := range k.list(query) {
			counts[string(a.State)+string(a.Payload)]++
		}
		return fmt.Sprint(counts)
	}
	for _, limit := range []int{0, 1, 3} {
		equal(t, "the list", tally(scheduler.Query{Selector: patient, Limit: limit}), `map[completed"weekly":3 waiting"new":1 waiting"other":1 waiting"weekly":1]`)
	}
	waiting := scheduler.Query{Selector: scheduler.Selector{Tag: patient.Tag, Kind: "k"}, States: []action.State{action.StateWaiting, action.StateFailed}}
	equal(t, "the filtered list", tally(waiting), `map[waiting"new":1 waiting"weekly":1]`)
	got, payload, err := k.Get(k.ctx(), "one", one.ID)
	testkit.Check(t, err)
	equal(t, "what Get gives", got.ID+payload, one.ID+"new")
}

func TestLookupsAreRightWhateverStateTheIndexIsIn(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	k := site.open(scheduler.Config{Logger: silent})
	js, want := site.broker.JetStream(), 0
	addAndList := func(when string) {
		k.addTagged(when, 150, patientTag)
		want += 150
		equal(t, "the number listed "+when, len(k.list(scheduler.Query{Selector: patient})), want)
	}
	index := func() {
		defer k.start()()
		testkit.Eventually(t, "both shards are indexed", func() bool {
			stream, err := js.Stream(k.ctx(), "UNLESS_default_LABELS")
			return err == nil && stream.CachedInfo().State.NumSubjects == 2
		})
	}
	addAndList("with no index")
	index()
	addAndList("with an index that is behind")
	testkit.Check(t, js.DeleteStream(k.ctx(), "UNLESS_default_LABELS"))
	addAndList("with the index deleted")
	index()
	addAndList("with the index rebuilt")
	testkit.Check(t, js.DeleteKeyValue(k.ctx(), "UNLESS_default_CHECKPOINTS"))
	addAndList("with no checkpoints")
}

func TestCutsKeepWhatIsLiveFindableAndTrimTheIndex(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	options := engine.Options{Clock: site.clock, SyncDelay: time.Millisecond}
	k := define(t, testkit.Must(testkit.Open(t.Context(), options, site.broker.JetStream(), scheduler.Config{Shards: 1, Retention: time.Hour}))(t), "k")
	k.start()
	index := testkit.Must(site.broker.JetStream().Stream(k.ctx(), "UNLESS_default_LABELS"))(t)
	subjects := func() uint64 { return testkit.Must(index.Info(k.ctx()))(t).State.NumSubjects }
	k.add("live", "x", year, tagged)
	k.add("gone", "x", year, scheduler.Tags("gone"))
	k.cancel(action.Cancelled, "gone")
	testkit.Eventually(t, "both tags are indexed", func() bool { return subjects() == 2 })
	for range 2 {
		awaitCut := testkit.MarkLog(t, k.s)
		site.jump(70 * day)
		awaitCut()
	}
	testkit.Eventually(t, "only the live tag is indexed", func() bool { return subjects() == 1 })
	equal(t, "the number listed", len(k.list(scheduler.Query{Selector: patient})), 1)
	k.finish(k.cancelAll(patient), outcomes{action.Cancelled: 1})
}
