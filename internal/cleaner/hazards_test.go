package cleaner_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func (p *process) payload(key, id string) string {
	p.t.Helper()
	return string(testkit.Must(p.Store().Payload(p.t.Context(), testkit.Must(p.Store().Last(p.t.Context(), "k", key))(p.t), id))(p.t))
}

// behind returns a process whose clock stays where it is now.
func (p *process) behind() *process {
	return (&process{t: p.t, js: p.js, clock: clock.NewFake(p.clock.Now())}).open(p.js, scheduler.Config{}, 0)
}

func TestAnUndoThatIsAskedForJustAsItsPayloadExpiresKeepsThatPayload(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.schedule("key", "done", 0)
	p.execute("key", rules.Start{Claim: "c", Lease: time.Minute, Undoable: true}, rules.Finish{Claim: "c", Ending: rules.EndSuccess})
	slow := p.behind()
	var outcome action.Outcome
	var once sync.Once
	stop := p.open(intercepted{p.js, func(read *jetstream.RawStreamMsg) *jetstream.RawStreamMsg {
		// The cleaner has just read that the action is over.
		if strings.Contains(testkit.RecordText(read.Data), `"key":"key"`) {
			once.Do(func() { outcome = testkit.Must(slow.kind.Compensate(t.Context(), "key"))(t).Outcome })
		}
		return read
	}}, scheduler.Config{}, time.Millisecond).run()
	p.cutAll()
	stop()
	same(t, "the outcome and the payload", []any{outcome, p.payload("key", "done")}, []any{action.Compensating, `"done"`})
}

func TestNoUndoCanBeAskedForOnceTheFloorHasPassedItsPayload(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.schedule("key", "done", 0)
	p.execute("key", rules.Start{Claim: "c", Lease: time.Minute, Undoable: true}, rules.Finish{Claim: "c", Ending: rules.EndSuccess})
	slow := p.behind()
	p.open(p.js, scheduler.Config{}, year).run()
	p.addGarbage(100 << 10)
	p.pass(2 * retention)
	testkit.Eventually(t, "the floor is raised", func() bool { return p.floor() > 3 })
	same(t, "the first sequence, while the carries may not be on disk", p.state().FirstSeq, 1)
	same(t, "the outcome", testkit.Must(slow.kind.Compensate(t.Context(), "key"))(t).Outcome, action.NotFound)
}

// Here they have never gone, which looks the same as if a crash had brought them back.
func TestRecordsBelowTheFloorCountAsGone(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	// With an id of its own, it would leave a tombstone.
	testkit.Must(p.kind.Schedule(t.Context(), "key", "cancelled", scheduler.After(3*retention)))(t)
	testkit.Must(p.kind.Cancel(t.Context(), "key"))(t)
	stop := p.open(p.js, scheduler.Config{}, year).run()
	p.pass(2 * retention)
	testkit.Eventually(t, "the floor is raised", func() bool { return p.floor() > 2 })
	stop()
	testkit.Check(t, p.stream().DeleteMsg(t.Context(), 2))

	fresh := p.open(p.js, scheduler.Config{}, time.Millisecond)
	same(t, "the key", testkit.Must(fresh.kind.Timeline(t.Context(), "key"))(t), scheduler.Timeline{})
	same(t, "what a new reader hears", heard(fresh.tail(eventstore.Position{}), "key"), nil)
	p.pass(2 * retention)
	if _, _, err := fresh.log.Execute(t.Context(), "k", "key", rules.Start{Claim: "c", Lease: time.Minute}); !errors.Is(err, rules.ErrNothingDue) {
		t.Fatalf("a claim gave %v", err)
	}
	fresh.run()
	fresh.cutAll()
	same(t, "the key after the next cut", testkit.Must(fresh.kind.Timeline(t.Context(), "key"))(t), scheduler.Timeline{})
}

func TestAStaleReadLosesNothing(t *testing.T) {
	t.Parallel()
	for name, stale := range map[string]func(p *process) *jetstream.RawStreamMsg{
		"not found": func(*process) *jetstream.RawStreamMsg { return nil },
		"an older record": func(p *process) *jetstream.RawStreamMsg {
			return testkit.Must(p.stream().GetMsg(p.t.Context(), 2))(p.t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProcess(t, embedded.Config{})
			p.schedule("key", "over", year)
			testkit.Must(p.kind.Cancel(t.Context(), "key"))(t)
			p.schedule("key", "far", year)
			answer := stale(p)
			var lies atomic.Int64
			p.open(intercepted{p.js, func(read *jetstream.RawStreamMsg) *jetstream.RawStreamMsg {
				if strings.Contains(testkit.RecordText(read.Data), `"key":"key"`) && lies.Add(1) <= 3 {
					return answer
				}
				return read
			}}, scheduler.Config{}, time.Millisecond).run()
			p.cutAll()
			same(t, "whether it was asked again, and the payload", []any{lies.Load() > 3, p.payload("key", "far")}, []any{true, `"far"`})
		})
	}
}

func TestACancelThatWinsTheRaceWithACarryStands(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.schedule("key", "far", year)
	var once sync.Once
	p.open(intercepted{p.js, func(read *jetstream.RawStreamMsg) *jetstream.RawStreamMsg {
		if strings.Contains(testkit.RecordText(read.Data), `"key":"key"`) {
			once.Do(func() { testkit.Must(p.kind.Cancel(t.Context(), "key"))(t) })
		}
		return read
	}}, scheduler.Config{}, time.Millisecond).run()
	p.cutAll()
	timeline := testkit.Must(p.kind.Timeline(t.Context(), "key"))(t)
	same(t, "the state, the number of events and the payload", []any{timeline.Actions[0].State, len(timeline.Events), p.payload("key", "far")},
		[]any{action.StateCancelled, 2, `"far"`})
}

func TestALongerRetentionBringsNothingBack(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	stamp := scheduler.IssuedAt(p.Now())
	p.schedule("cut", "a", year, stamp)
	testkit.Must(p.kind.Cancel(t.Context(), "cut"))(t)
	stop := p.run()
	p.cutAll()
	stop()
	p.schedule("hidden", "a", year)
	testkit.Must(p.kind.Cancel(t.Context(), "hidden"))(t)
	p.pass(2 * retention)

	testkit.Check(t, p.SetRetention(t.Context(), year))
	for _, p := range []*process{p, p.open(p.js, scheduler.Config{}, 0)} {
		same(t, "the hidden key", testkit.Must(p.kind.Timeline(t.Context(), "hidden"))(t), scheduler.Timeline{})
		same(t, "the outcome of a replay", testkit.Must(p.kind.Schedule(t.Context(), "cut", "", scheduler.After(year), stamp))(t).Outcome, action.Stale)
	}
}

func TestAPurgeSparesALogThatWasRestoredMeanwhile(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	for range 5 {
		p.addGarbage(1)
	}
	floor := testkit.Must(p.log.RaiseFloor(t.Context(), 0, eventlog.Floor{}, 11))(t)
	config := p.stream().CachedInfo().Config
	testkit.Check(t, p.js.DeleteStream(t.Context(), config.Name))
	testkit.Must(p.js.CreateStream(t.Context(), config))(t)
	// First the log is shorter than the cut, and then it has grown past it.
	for round := range 2 {
		for i := range 8 {
			p.schedule(fmt.Sprint(round, i), "far", year)
		}
		if err := p.log.Purge(t.Context(), 0, floor.Seq, floor.Record); !errors.Is(err, eventlog.ErrAheadOfLog) {
			t.Fatalf("the purge gave %v", err)
		}
		same(t, "the number of records", p.state().Msgs, 8*(round+1))
	}
}

func TestACutThatDoesNotPayWaitsForGarbageOrForTheBound(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	var lookups atomic.Int64
	p.open(intercepted{p.js, func(read *jetstream.RawStreamMsg) *jetstream.RawStreamMsg {
		lookups.Add(1)
		return read
	}}, scheduler.Config{}, time.Millisecond).run()
	const far = 50
	for i := range far {
		p.schedule(fmt.Sprint(i), "far", 10*year)
	}
	p.addGarbage(10 << 10)
	awaitCut, end := testkit.MarkLog(t, p.Scheduler), p.state().LastSeq
	// The second look shows that the first came to its end.
	for range 2 {
		before := lookups.Load()
		testkit.Eventually(t, "the cleaner looks at the actions", func() bool {
			p.pass(time.Minute)
			return lookups.Load() >= before+far
		})
	}
	same(t, "the end of the log and the floor", []uint64{p.state().LastSeq, p.floor()}, []uint64{end, 0})
	p.pass(61 * 24 * time.Hour)
	awaitCut()
	same(t, "a payload", p.payload("7", "far"), `"far"`)
}

func TestGarbageIsReachedBehindLiveRecordsInStorageThatIsNearlyFull(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{MaxBytes: 4 << 20})
	payload, keys := strings.Repeat(".", 20<<10), 0
	fill := func(limit int, cancel bool) (err error) {
		for ; keys < limit && err == nil; keys++ {
			if _, err = p.kind.Schedule(t.Context(), fmt.Sprint(keys), payload, scheduler.After(year), scheduler.ID("a")); err == nil && cancel {
				testkit.Must(p.kind.Cancel(t.Context(), fmt.Sprint(keys)))(t)
			}
		}
		return err
	}
	const live = 120
	testkit.Check(t, fill(live, false))
	if err := fill(1000, true); !errors.Is(err, scheduler.ErrStorageFull) {
		t.Fatalf("filling gave %v", err)
	}
	awaitCut := testkit.MarkLog(t, p.Scheduler)
	p.open(p.js, scheduler.Config{}, 50*time.Millisecond).run()
	p.pass(2 * retention)
	awaitCut()
	for key := range live {
		same(t, "the size of a payload", len(p.payload(fmt.Sprint(key), "a")), len(payload)+2)
	}
	testkit.Check(t, p.Health(t.Context()))
}

func TestStorageThatIsQuiteFullIsStillCleaned(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	for range 100 {
		p.addGarbage(1)
	}
	config := p.stream().CachedInfo().Config
	config.MaxBytes = int64(p.state().Bytes)
	testkit.Must(p.js.UpdateStream(t.Context(), config))(t)
	awaitCut := testkit.MarkLog(t, p.Scheduler)
	p.run()
	p.pass(2 * retention)
	awaitCut()
}

func TestAPauseHoldsBackCutsAndOverwritingUntilItEnds(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	for _, d := range []time.Duration{-1, 25 * time.Hour} {
		if refusal, ok := errors.AsType[*action.InputError](p.PauseCleaning(t.Context(), d)); !ok || refusal.Field != "for" {
			t.Errorf("a pause of %s gave %v", d, refusal)
		}
	}
	p.addGarbage(100 << 10)
	p.schedule("key", "private", year)
	held := testkit.Must(p.Store().Last(t.Context(), "k", "key"))(t)
	testkit.Check(t, p.open(p.js, scheduler.Config{}, 0).PauseCleaning(t.Context(), 10*retention))
	same(t, "the outcome", testkit.Must(p.kind.Erase(t.Context(), "key"))(t).Outcome, action.Erased)
	if _, err := p.Store().Payload(t.Context(), held, "private"); !errors.Is(err, eventstore.ErrNotFound) {
		t.Errorf("the erased payload gave %v", err)
	}
	same(t, "the number of events that a new reader hears", len(heard(p.tail(eventstore.Position{}), "key")), 2)

	awaitCut := testkit.MarkLog(t, p.Scheduler)
	p.run()
	// Each of these is the erase looking whether it may go on.
	for range 3 {
		end := p.state().LastSeq
		p.pass(2 * retention)
		testkit.Eventually(t, "the erase is looked at", func() bool { return p.state().LastSeq > end })
	}
	same(t, "the floor and the number of records gone", []uint64{p.floor(), p.state().LastSeq - p.state().Msgs}, []uint64{0, 0})
	p.pass(5 * retention)
	awaitCut()
}

func TestADamagedTimelineIsNeitherCarriedNorCut(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.addGarbage(100 << 10)
	p.schedule("key", "far", year)
	p.addGarbage(100 << 10)
	p.pass(2 * retention)
	subject := testkit.Must(p.stream().GetMsg(t.Context(), 3))(t).Subject
	testkit.Must(p.js.Publish(t.Context(), subject, []byte{record.Format}))(t)
	p.run()
	testkit.Eventually(t, "health says why", func() bool { return errors.Is(p.Health(t.Context()), record.ErrDamaged) })
	testkit.Eventually(t, "what lies before it is cut", func() bool { return p.state().FirstSeq == 3 })
}

func TestTheExpiredRecordsOfADamagedTimelineAreNotCut(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.addGarbage(100 << 10)
	p.schedule("key", "far", year)
	p.execute("key", rules.Cancel{Stamp: rules.Stamp{IssuedAt: p.Now()}})
	testkit.AppendDamaged(t, p.js, p.log, "k", "key")
	p.pass(3 * retention)
	p.run()
	testkit.Eventually(t, "health says why", func() bool { return errors.Is(p.Health(t.Context()), record.ErrDamaged) })
	testkit.Eventually(t, "what lies before it is cut", func() bool { return p.state().FirstSeq >= 3 })
	same(t, "the floor", p.floor(), 3)
}

func TestARecordFromTheFutureDoesNotStopTheCleaner(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	ahead := p.behind()
	ahead.pass(year)
	ahead.schedule("key", "far", year)
	p.run()
	p.cutAll()
	same(t, "its payload", p.payload("key", "far"), `"far"`)
}

func TestAKeyThatIsMovedWithoutAPauseIsStillCarried(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.schedule("key", "far", year)
	p.addGarbage(400 << 10)
	awaitCut := testkit.MarkLog(t, p.Scheduler)
	p.pass(2 * retention)
	for range 100 {
		p.execute("key", rules.Reschedule{When: rules.After(year)})
	}
	// The other process writes once for every ten records that the cleaner reads of the key's history.
	var reads atomic.Int64
	tap := testkit.Must(p.js.Conn().Subscribe("$JS.API.DIRECT.GET.UNLESS_default_LOG_0", func(*nats.Msg) {
		if reads.Add(1)%10 == 0 {
			_, _, _ = p.log.Execute(t.Context(), "k", "key", rules.Reschedule{When: rules.After(year)})
		}
	}))(t)
	defer func() { testkit.Check(t, tap.Unsubscribe()) }()
	p.open(p.js, scheduler.Config{}, time.Millisecond).run()
	awaitCut()
	same(t, "its payload", p.payload("key", "far"), `"far"`)
	// A cleaner that began again after each lost race would win in the end too, but only by luck. A history keeps 64 commands.
	if n := reads.Load(); n >= 2*64 {
		t.Errorf("the cleaner made %d reads, so it read the history more than once", n)
	}
}

func TestACachedRecordBelowTheFloorCountsAsGone(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	stale := p.open(p.js, scheduler.Config{}, year)
	for _, key := range []string{"key", "other"} {
		testkit.Must(stale.kind.Schedule(t.Context(), key, "cancelled", scheduler.After(3*retention)))(t)
		testkit.Must(p.kind.Cancel(t.Context(), key))(t)
	}
	stop := p.open(p.js, scheduler.Config{}, year).run()
	p.pass(2 * retention)
	testkit.Eventually(t, "the floor is raised", func() bool { return p.floor() > 4 })
	stop()
	testkit.Check(t, p.stream().DeleteMsg(t.Context(), 2))

	p.pass(2 * retention)
	testkit.Must(stale.kind.Timeline(t.Context(), "other"))(t) // This makes it remember the floor.
	if _, _, err := stale.log.Execute(t.Context(), "k", "key", rules.Start{Claim: "c", Lease: time.Minute}); !errors.Is(err, rules.ErrNothingDue) {
		t.Fatalf("a claim gave %v", err)
	}
}

func TestWhatACutLeavesOfAStretchIsReadAgainOnlyWhenTimeHasPassed(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.addGarbage(400 << 10)
	const each = 200 << 10
	const keys = eventlog.BlockBytes/each + 2
	for i := range keys {
		testkit.Must(p.kind.Schedule(t.Context(), fmt.Sprint("settled ", i), strings.Repeat(".", each), scheduler.After(year)))(t)
	}
	p.schedule("last", "waiting", year)
	p.pass(2 * retention)
	for i := range keys {
		testkit.Must(p.kind.Cancel(t.Context(), fmt.Sprint("settled ", i)))(t)
	}

	var lookups atomic.Uint64
	atTheEnd := make(chan [2]uint64, 1)
	awaitCut := testkit.MarkLog(t, p.Scheduler)
	reachEnd := sync.OnceFunc(func() {
		atTheEnd <- [2]uint64{lookups.Load(), p.floor()}
		// What the cleaner has just found is now out of date, though it has not finished looking.
		p.pass(2 * retention)
	})
	p.open(intercepted{p.js, func(read *jetstream.RawStreamMsg) *jetstream.RawStreamMsg {
		if body := testkit.RecordText(read.Data); strings.Contains(body, `"settled 0"`) {
			lookups.Add(1)
		} else if strings.Contains(body, `"last"`) {
			reachEnd()
		}
		return read
	}}, scheduler.Config{}, time.Millisecond).run()
	same(t, "the lookups of the first key that stays, and the floor", testkit.Receive(t, atTheEnd), [2]uint64{1, 5})
	awaitCut()
}
