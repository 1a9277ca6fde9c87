package operation_test

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

const retention = 7 * 24 * time.Hour

var epoch = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// operations is the timeline of one label's operations, with its clock.
type operations struct {
	t        *testing.T
	now      time.Time
	label    rules.Label
	timeline rules.Timeline
}

func newOperations(t *testing.T) *operations {
	label, err := rules.Select("", action.NewTags("sale"), "")
	if err != nil {
		t.Fatal(err)
	}
	timeline := rules.Timeline{Kind: rules.OperationsKind, Key: string(label)}
	return &operations{t: t, now: epoch, label: label, timeline: timeline}
}

func (o *operations) try(command operation.Command) (operation.Decision, error) {
	decision, err := operation.Decide(o.timeline.Operations, command, o.now, retention)
	if err != nil {
		return decision, err
	}
	stored, err := rules.Decide(o.timeline, decision.SetOperations, o.now, retention)
	o.timeline = stored.Timeline
	return decision, err
}

func (o *operations) do(command operation.Command) operation.Decision {
	o.t.Helper()
	decision, err := o.try(command)
	if err != nil {
		o.t.Fatalf("%+v: %v", command, err)
	}
	return decision
}

// cancelAll returns a command whose stamp is this long after the epoch.
func (o *operations) cancelAll(stamp time.Duration) operation.Begin {
	begin := operation.Begin{Label: o.label}
	begin.IssuedAt = epoch.Add(stamp)
	return begin
}

func (o *operations) eraseAll(stamp time.Duration) operation.Begin {
	begin := o.cancelAll(stamp)
	begin.Erase = true
	return begin
}

func (o *operations) begin(command operation.Begin) (id string) {
	o.t.Helper()
	return o.do(command).ID
}

// complete begins an operation, and ends its walk in one step.
func (o *operations) complete(command operation.Begin) (id string) {
	o.t.Helper()
	id = o.begin(command)
	o.do(operation.FinishStep{ID: id, Step: 1})
	return id
}

func (o *operations) get(id string) *rules.Operation {
	o.t.Helper()
	found := operation.Find(o.timeline.Operations, id)
	if found == nil {
		o.t.Fatalf("there is no operation %s", id)
	}
	return found
}

func (o *operations) expect(what string, got, want any) {
	o.t.Helper()
	if !reflect.DeepEqual(got, want) {
		o.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (o *operations) expectOvertaken(command operation.Command) {
	o.t.Helper()
	if _, err := o.try(command); !errors.Is(err, operation.ErrOvertaken) {
		o.t.Fatalf("%+v got %v, want it overtaken", command, err)
	}
}

func counted(outcome action.Outcome, n int) rules.Counts { return rules.Counts{}.With(outcome, n) }

func TestAStampedOperationThatIsRepeatedIsTheSameOne(t *testing.T) {
	o := newOperations(t)
	id := o.complete(o.cancelAll(0))
	o.now = epoch.Add(time.Hour)

	o.expect("the repeat's id", o.begin(o.cancelAll(0)), id)
	o.expect("operations", len(o.timeline.Operations), 1)
	o.expect("done", o.get(id).Done(), true)
	o.expect("the id's label", rules.LabelOf(id), o.label)
}

func TestOperationsThatDifferAreNoRepeats(t *testing.T) {
	o := newOperations(t)
	forced, ofKind, unstamped := o.cancelAll(0), o.cancelAll(0), o.cancelAll(0)
	forced.Force = true
	ofKind.Kind = "mail"
	unstamped.Unstamped = true

	commands := []operation.Begin{
		o.cancelAll(0), o.cancelAll(-time.Second), o.eraseAll(0), forced, ofKind, unstamped, unstamped,
	}
	for _, command := range commands {
		o.begin(command)
	}
	o.expect("operations", len(o.timeline.Operations), len(commands))
}

func TestAnOperationWithAStampOutOfBoundsIsRefused(t *testing.T) {
	o := newOperations(t)
	for _, stamp := range []time.Duration{time.Hour, -epoch.Sub(time.Unix(-1, 0))} {
		_, err := o.try(o.cancelAll(stamp))
		if _, refused := errors.AsType[*action.InputError](err); !refused {
			t.Errorf("a stamp of %s got %v", epoch.Add(stamp), err)
		}
	}
}

func TestEachStepOfAnOperationCountsOnce(t *testing.T) {
	o := newOperations(t)
	id := o.begin(o.cancelAll(0))
	next := rules.Cursor{Shard: 1, Seq: 7}
	first := operation.FinishStep{ID: id, Step: 1, Outcomes: counted(action.Cancelled, 2), Next: &next}

	o.do(first)
	o.expect("the cursor", o.get(id).Cursor, next)
	o.expect("done after the first step", o.get(id).Done(), false)
	o.expectOvertaken(first)
	o.expectOvertaken(operation.FinishStep{ID: id, Step: 3})
	o.expectOvertaken(operation.FinishStep{ID: "unknown", Step: 1})

	o.do(operation.FinishStep{ID: id, Step: 2, Outcomes: counted(action.Cancelled, 3).With(action.TooLate, 1)})
	o.expect("done after the last step", o.get(id).Done(), true)
	o.expect("outcomes", o.get(id).Outcomes, counted(action.Cancelled, 5).With(action.TooLate, 1))
	o.expectOvertaken(operation.FinishStep{ID: id, Step: 3})
}

func TestAnEraseAllReturnsToTheFirstKeyThatHadToWait(t *testing.T) {
	o := newOperations(t)
	id := o.begin(o.eraseAll(0))
	beforeWaiting := rules.Cursor{Seq: 10}
	o.do(operation.FinishStep{ID: id, Step: 1, Next: &beforeWaiting, Outcomes: counted(action.Erased, 4)})
	o.do(operation.FinishStep{ID: id, Step: 2, Next: &rules.Cursor{Seq: 20}, Waiting: true})
	o.do(operation.FinishStep{ID: id, Step: 3, Waiting: true, Outcomes: counted(action.Stopping, 2)})

	o.expect("done while keys wait", o.get(id).Done(), false)
	o.expect("the cursor", o.get(id).Cursor, beforeWaiting)
	o.expect("the next walk waits", o.get(id).WakeAt.After(o.now), true)

	o.do(operation.Hurry{ID: id})
	o.expect("the next walk, once a key is erased", o.get(id).WakeAt, o.now)
	o.expectOvertaken(operation.Hurry{ID: id})

	o.do(operation.FinishStep{ID: id, Step: 4})
	o.expect("outcomes", o.get(id).Outcomes, counted(action.Erased, 6))
	o.expectOvertaken(operation.Hurry{ID: id})
}

func TestAnEraseAllThatIsHurriedDuringAWalkWalksAgainAtOnce(t *testing.T) {
	o := newOperations(t)
	id := o.begin(o.eraseAll(0))
	o.do(operation.Hurry{ID: id})
	o.do(operation.FinishStep{ID: id, Step: 1, Waiting: true})
	o.expect("the next walk", o.get(id).WakeAt, o.now)
}

func TestAnEraseAllTakesTheReasonsOfTheCancelsThatItCovers(t *testing.T) {
	o := newOperations(t)
	cancel := func(kind string, stamp time.Duration) string {
		begin := o.cancelAll(stamp)
		begin.Kind = kind
		begin.Reason = "private"
		return o.begin(begin)
	}
	earlier := cancel("mail", -2*time.Second)
	later := cancel("mail", 0)
	otherKind := cancel("sms", -2*time.Second)
	erase := o.eraseAll(-time.Second)
	erase.Kind = "mail"
	o.begin(erase)
	arrivedLate := cancel("mail", -3*time.Second)

	o.expect("an earlier cancel's reason", o.get(earlier).Reason, "")
	o.expect("that of an earlier one that arrived late", o.get(arrivedLate).Reason, "")
	o.expect("a later cancel's reason", o.get(later).Reason, "private")
	o.expect("another kind's reason", o.get(otherKind).Reason, "private")
}

func TestFinishedOperationsAreMergedAndKeepTheEarliestStamp(t *testing.T) {
	o := newOperations(t)
	o.now = epoch.Add(time.Hour)
	unfinished := o.begin(o.cancelAll(-time.Second))
	erase := o.complete(o.eraseAll(-time.Second))
	for i := range 300 {
		o.complete(o.cancelAll(time.Duration(i) * time.Second))
	}

	o.expect("operations", len(o.timeline.Operations), 32)
	o.expect("the unfinished one is done", o.get(unfinished).Done(), false)
	o.expect("the erase-all is done", o.get(erase).Done(), true)
	o.expect("the first stamp of the oldest heir", o.timeline.Operations[2].FirstIssuedAt, epoch)
}

func TestALabelRefusesMoreOperationsThanItCanHold(t *testing.T) {
	o := newOperations(t)
	for i := range 256 {
		begin := o.cancelAll(0)
		begin.Kind = fmt.Sprint("kind", i)
		o.complete(begin)
	}
	_, err := o.try(o.cancelAll(0))
	if _, refused := errors.AsType[*action.InputError](err); !refused {
		t.Fatalf("one operation too many got %v", err)
	}
}
