package scheduler_test

import (
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/cleaner"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAnOperationOutlastsItsRetentionUntilLateSchedulesAreDealtWith(t *testing.T) {
	t.Parallel()
	for _, meanwhile := range []string{"nothing", "another operation", "a repeat", "a cut", "upkeep"} {
		t.Run(meanwhile, func(t *testing.T) {
			t.Parallel()
			site := newSite(t)
			js, options := site.broker.JetStream(), engine.Options{Clock: site.clock, SyncDelay: time.Millisecond}
			k := define(t, testkit.Must(testkit.Open(t.Context(), options, js, scheduler.Config{Shards: 2, Retention: time.Hour}))(t), "k").handle(succeed)
			clinic, ofClinic := scheduler.Selector{Tenant: "clinic"}, scheduler.Tenant("clinic")
			log, label := eventlog.Of(k.s.Store()), testkit.Must(rules.Select(clinic.Tenant, action.Tags{}, ""))(t)
			operations := func() eventlog.Record {
				return testkit.Must(engine.Of(k.s).Guard.ReadOperations(k.ctx(), label, 0))(t)
			}
			before := scheduler.IssuedAt(site.clock.Now())
			site.jump(time.Second)
			op := k.cancelAll(clinic)
			k.finish(op, outcomes{})
			k.add("due", "x", time.Minute, ofClinic, before)
			k.add("far", "x", year, ofClinic, before)
			k.schedule(action.Scheduled, "series", "x", scheduler.Every(year), ofClinic, before)

			site.jump(70 * day)
			wantError(t, errorOf(k.s.Operation(k.ctx(), op.ID)), scheduler.ErrNotFound)
			k.schedule(action.Stale, "after the retention", "x", scheduler.After(year), ofClinic, before)
			spared := k.add("spared", "x", year, ofClinic, scheduler.IssuedAt(site.clock.Now()))
			switch meanwhile {
			case "another operation":
				k.finish(k.cancelAll(scheduler.Selector{Tenant: clinic.Tenant, Kind: "other"}), outcomes{})
			case "a repeat":
				k.finish(k.cancelAll(clinic, scheduler.IssuedAt(op.IssuedAt)), outcomes{action.Cancelled: 3})
			case "a cut":
				e := testkit.Engine(k.s)
				awaitCut := testkit.MarkLog(t, k.s)
				site.jump(70 * day)
				stop := testkit.Run(t, cleaner.New(cleaner.Config{
					Namespace: e.Namespace(), Conn: js.Conn(), Control: testkit.Must(js.KeyValue(k.ctx(), "UNLESS_default_CONTROL"))(t),
					Store: log, Guard: engine.Of(k.s).Guard, Clock: site.clock, SyncDelay: time.Millisecond,
				}).Run)
				awaitCut()
				stop()
			case "upkeep":
				for range 2 {
					testkit.Check(t, engine.Of(k.s).Operations.Upkeep(k.ctx(), operations()))
					site.jump(day)
				}
			}

			k.start()
			testkit.Eventually(t, "the operations leave the log", func() bool {
				site.jump(10 * time.Second)
				return len(operations().Timeline.Operations) == 0
			})
			for _, key := range []string{"due", "far", "series"} {
				equal(t, "whether "+key+" may still start", slices.ContainsFunc(k.timeline(key).Actions, func(a action.Action) bool { return !a.State.Settled() }), false)
				k.wantRuns(key)
			}
			equal(t, "the later action", k.stored(spared).State, action.StateWaiting)
		})
	}
}

func TestKeepDoesNotGiveWayToAnActionThatIsAboutToBeCancelled(t *testing.T) {
	t.Parallel()
	k := newSite(t).open(scheduler.Config{})
	keeping := scheduler.Mode(action.ModeKeep)
	k.add("digest", "old", time.Hour, tagged, keeping)
	op := k.cancelAll(patient) // No process is running, so it has not begun.
	made := k.add("digest", "new", 2*time.Hour, tagged, keeping)
	k.schedule(action.Duplicate, "digest", "newer", scheduler.After(3*time.Hour), tagged, keeping)
	k.finish(op, outcomes{action.Cancelled: 1})
	equal(t, "the new action", k.stored(made).State, action.StateWaiting)
}
