package labels_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/attempt"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	clinic   = scheduler.Selector{Tenant: "clinic"}
	ofClinic = scheduler.Tenant("clinic")
	token    = attempt.Token{Kind: "k", Key: "key", Claim: "claim"}
)

// rig is a scheduler that does not run, so an operation takes no step unless the test has it taken.
type rig struct {
	*engine.Engine
	t         *testing.T
	scheduler *scheduler.Scheduler
	kind      *scheduler.Kind[string]
	clock     *clock.Fake
	claims    attempt.Claims
}

// withAction returns a rig on which the token's key has an action of the clinic that waits for a second.
func withAction(t *testing.T) *rig {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	fake := clock.NewFake(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
	s := testkit.Must(testkit.Open(t.Context(), engine.Options{Clock: fake}, js, scheduler.Config{Shards: 2}))(t)
	r := &rig{Engine: engine.Of(s), t: t, scheduler: s, clock: fake}
	r.kind = testkit.Must(scheduler.Define[string](s, token.Kind))(t)
	r.claims = attempt.Claims{Store: r.Log, Guard: r.Guard, Conn: js.Conn(), Lease: time.Minute}
	testkit.Must(r.kind.Schedule(t.Context(), token.Key, "x", scheduler.After(time.Second), ofClinic))(t)
	return r
}

func (r *rig) becomeDue() { r.clock.Set(r.clock.Now().Add(time.Second)) }

func (r *rig) claim() (eventlog.Record, error) {
	return r.claims.Claim(r.t.Context(), token, eventlog.Record{}, rules.Start{})
}

func (r *rig) get(id string) rules.Operation {
	r.t.Helper()
	return testkit.Must(r.Operations.Get(r.t.Context(), id))(r.t)
}

// upkeep does what is due on the timeline of an operation's label.
func (r *rig) upkeep(id string) {
	r.t.Helper()
	last := testkit.Must(r.Guard.ReadOperations(r.t.Context(), rules.LabelOf(id), 0))(r.t)
	testkit.Check(r.t, r.Operations.Upkeep(r.t.Context(), last))
}

func (r *rig) expectDone(id string, outcome action.Outcome) {
	r.t.Helper()
	op := r.get(id)
	want := rules.Counts{}.With(outcome, 1)
	if !op.Done() || !reflect.DeepEqual(op.Outcomes, want) {
		r.t.Errorf("done is %t with the outcomes %v, want it done with %v", op.Done(), op.Outcomes, want)
	}
}

func TestAStartThatGoesRoundTheGuardIsRefused(t *testing.T) {
	r := withAction(t)
	r.becomeDue()
	_, _, err := r.Log.Execute(t.Context(), token.Kind, token.Key, rules.Start{Claim: token.Claim, Lease: time.Minute})
	if !errors.Is(err, rules.ErrUnchecked) {
		t.Fatalf("the start got %v", err)
	}
	testkit.Must(r.claim())(t)
}

func TestAClaimStopsWhatNoStepHasReachedAndTheStepCountsIt(t *testing.T) {
	r := withAction(t)
	op := testkit.Must(r.scheduler.CancelAll(t.Context(), clinic))(t)
	r.becomeDue()
	if _, err := r.claim(); !errors.Is(err, rules.ErrNothingDue) {
		t.Fatalf("the claim got %v", err)
	}
	r.upkeep(op.ID)
	r.expectDone(op.ID, action.Cancelled)
}

func TestAKeepAmongManyDoesNotGiveWayToWhatIsAboutToBeCancelled(t *testing.T) {
	r := withAction(t)
	testkit.Must(r.scheduler.CancelAll(t.Context(), clinic))(t)
	keep := scheduler.Item[string]{
		Key: token.Key, When: scheduler.After(time.Hour),
		Options: []scheduler.ScheduleOption{ofClinic, scheduler.Mode(action.ModeKeep)},
	}
	results := testkit.Must(r.kind.ScheduleMany(t.Context(), []scheduler.Item[string]{keep}))(t)
	if results[0].Outcome != action.Scheduled {
		t.Errorf("the keep got %s", results[0].Outcome)
	}
}

func TestAnEraseAllThatWaitsIsHurriedByWhateverErasesTheKey(t *testing.T) {
	for name, erase := range map[string]func(r *rig, last eventlog.Record){
		"upkeep": func(r *rig, last eventlog.Record) { testkit.Check(r.t, r.Operations.Upkeep(r.t.Context(), last)) },
		"a user": func(r *rig, _ eventlog.Record) { testkit.Must(r.kind.Erase(r.t.Context(), token.Key))(r.t) },
	} {
		t.Run(name, func(t *testing.T) {
			r := withAction(t)
			r.becomeDue()
			claimed := testkit.Must(r.claim())(t)
			op := testkit.Must(r.scheduler.EraseAll(t.Context(), clinic))(t)
			r.upkeep(op.ID)
			if waiting := r.get(op.ID); waiting.Done() || !waiting.WakeAt.After(r.Now()) {
				t.Fatalf("the erase-all does not wait for the handler: %+v", waiting)
			}

			finished := testkit.Must(r.claims.Finish(t.Context(), token, claimed, rules.Finish{Ending: rules.EndSuccess}))(t)
			erase(r, finished)
			r.upkeep(op.ID)
			r.expectDone(op.ID, action.Erased)
		})
	}
}
