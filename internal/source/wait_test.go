package source_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/source"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// runOtherKind shows that the process is working, with an action of a kind that has no source.
func (p *process) runOtherKind() {
	p.t.Helper()
	other := testkit.Must(scheduler.Define[string](p.Scheduler, "other"))(p.t)
	testkit.Check(p.t, other.Handle(func(context.Context, *scheduler.Job[string]) error { return nil }))
	id := testkit.Must(other.Schedule(p.t.Context(), "key", "", scheduler.After(0)))(p.t).Action.ID
	equal(p.t, "the other kind", testkit.Must(other.Await(p.t.Context(), "key", id))(p.t).State, action.StateCompleted)
}

// slowly returns a source that reads nothing until release is called.
func slowly(t *testing.T) (spec source.Spec, reading <-chan struct{}, release func()) {
	begun, released := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	spec = orders()
	spec.Translate = func(m source.Message) source.Event {
		begin()
		select {
		case <-released:
		case <-t.Context().Done():
		}
		return translate(m)
	}
	return spec, begun, func() { close(released) }
}

func TestOrdersThatAreReadAnHourLateCloseOnlyIfUnpaid(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.open(orders())
	placed, keys := numbered(300, nil)
	s.publish("order.placed", placed...)
	unrelated, _ := numbered(4000, nil)
	s.publish("order.viewed", unrelated...)
	s.pass(timeout - time.Millisecond)
	s.publish("order.paid", placed[:150]...)
	s.pass(time.Millisecond)
	s.publish("order.paid", placed[150])
	s.pass(time.Hour)

	p.work()
	p.settle()
	s.wantClosed(keys[150:]...)
}

func TestAWorkerWaitsForTheProcessThatReadsTheSource(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	spec, reading, release := slowly(t)
	reader, worker := s.open(spec), s.open(orders())
	for _, key := range []string{"paid", "unpaid"} {
		testkit.Must(worker.closing.Schedule(t.Context(), key, "", scheduler.After(timeout)))(t)
	}
	testkit.Run(t, reader.Run)
	s.publish("order.paid", order{Key: "paid"})
	testkit.Receive(t, reading)
	s.pass(time.Hour)

	worker.work()
	worker.runOtherKind()
	s.wantClosed()
	release()
	worker.settle(reader)
	s.wantClosed("unpaid")
}

func TestAnOverdueSeriesWaitsForTheCancelThatEndedIt(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	spec, _, release := slowly(t)
	p := s.open(spec)
	for _, key := range []string{"ended", "going"} {
		testkit.Must(p.closing.Schedule(t.Context(), key, "", scheduler.Every(time.Hour, scheduler.CatchUp(action.CatchUpLatest))))(t)
	}
	s.publish("order.paid", order{Key: "ended"})
	s.pass(10 * time.Hour)
	p.work()
	p.runOtherKind()
	release()
	p.settle()
	s.wantClosed("going")
	equal(t, "the occurrences that ran", s.closed["going"], 1)
}

func TestAKindWaitsWhileItsStreamIsMissing(t *testing.T) {
	t.Parallel()
	s := emptyShop(t, embedded.Config{})
	p := s.open(orders())
	testkit.Must(p.closing.Schedule(t.Context(), "unpaid", "", scheduler.After(0)))(t)
	p.work()
	p.runOtherKind()
	p.awaitTrouble("source orders of kind close: the actions that it can cancel wait until it has been read: there is no stream ORDERS")
	p.settle()
	s.wantClosed()

	s.makeStream(jetstream.StreamConfig{})
	s.publish("order.placed", order{Key: "first", At: opening.Add(-timeout)})
	testkit.Eventually(t, "both orders close", func() bool { return len(s.closedOrders()) == 2 })
	testkit.Eventually(t, "health returns", func() bool { return p.Health(t.Context()) == nil })
}

func TestRemovingASourceEndsTheWaitForIt(t *testing.T) {
	t.Parallel()
	s := emptyShop(t, embedded.Config{})
	p := s.open(orders())
	testkit.Must(p.closing.Schedule(t.Context(), "unpaid", "", scheduler.After(0)))(t)
	p.work()
	p.settle()
	s.wantClosed()
	testkit.Must(p.engine.Sources.Prepare(t.Context(), nil))(t)()
	p.settle()
	s.wantClosed("unpaid")
	testkit.Eventually(t, "health returns", func() bool { return p.Health(t.Context()) == nil })
}

func TestASteadyFlowStarvesNoAction(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	spec := orders()
	// Each message that is read brings another, so the reader is never at the end of the stream.
	spec.Translate = func(m source.Message) source.Event {
		_, _ = s.js.Publish(t.Context(), "order.viewed", []byte("{}"))
		return translate(m)
	}
	p := s.open(spec)
	s.publish("order.placed", order{Key: "unpaid", At: opening.Add(-timeout)})
	p.work()
	testkit.Eventually(t, "the order closes", func() bool { return len(s.closedOrders()) == 1 })
}

func TestAFullKeyHoldsUpNeitherStartsNorCancels(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.open(orders())
	crowd, _ := numbered(66, func(i int, o *order) {
		o.Key, o.Mode, o.At = "crowded", action.ModeAdd, opening.Add(time.Duration(i)*time.Millisecond)
	})
	s.publish("order.placed", crowd...)
	s.publish("order.placed", order{Key: "paid"})
	s.publish("order.paid", order{Key: "paid"})
	p.work()
	p.settle()
	equal(t, "the events that wait for a retry", p.status().Retrying, 2)
	equal(t, "the refusal", p.status().Problem, "unless: key already has 64 unsettled actions, which is the limit")

	s.pass(time.Hour)
	testkit.Eventually(t, "nothing waits for a retry", func() bool { return p.status().Retrying == 0 })
	p.settle()
	s.wantClosed("crowded")
	equal(t, "the actions that ran", s.closed["crowded"], 66)
	equal(t, "the refusal", p.status().Problem, "")
}

func TestFullStorageHoldsUpNoStartAndLosesNoEvent(t *testing.T) {
	t.Parallel()
	s := emptyShop(t, embedded.Config{})
	s.makeStream(jetstream.StreamConfig{})
	log := jetstream.StreamConfig{
		Name: "UNLESS_default_LOG_0", Subjects: []string{"unless.default.log.0.>"}, Discard: jetstream.DiscardNew, MaxBytes: 8 << 20,
	}
	testkit.Must(s.js.CreateStream(t.Context(), log))(t)
	p := s.open(orders())
	placed, keys := numbered(100, func(_ int, o *order) { o.Padding = 100 << 10 })
	s.publish("order.placed", placed...)
	var unpaid []string
	for i := 0; i < len(placed); i += 2 {
		s.publish("order.paid", placed[i])
		unpaid = append(unpaid, keys[i+1])
	}
	s.pass(time.Hour)
	p.work()
	p.settle()
	if closed, waiting := len(s.closedOrders()), p.status().Retrying; closed == 0 || waiting == 0 {
		t.Fatalf("%d orders were closed, and %d events wait for a retry", closed, waiting)
	}

	log = testkit.Must(s.js.Stream(t.Context(), log.Name))(t).CachedInfo().Config
	log.MaxBytes = 1 << 30
	testkit.Must(s.js.UpdateStream(t.Context(), log))(t)
	testkit.Eventually(t, "nothing waits for a retry", func() bool { return p.status().Retrying == 0 })
	p.settle()
	s.wantClosed(unpaid...)
}

func TestPostedCommandsCannotStartAheadOfTheRestOfTheirRequest(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.open()
	post := func(subject, key string, ago time.Duration) source.Event {
		at := opening.Add(-ago).Format(time.RFC3339)
		return translate(source.Message{Subject: subject, Data: fmt.Appendf(nil, `{"Key": %q, "At": %q}`, key, at)})
	}
	results := p.engine.Sources.Post(t.Context(), []source.Event{
		post("order.placed", "paid", time.Hour), post("order.paid", "paid", 50*time.Minute),
		post("order.placed", "extended", 40*time.Minute), post("order.placed", "extended", 20*time.Minute),
		post("order.placed", "later", time.Minute), post("order.paid", "later", 0),
		post("order.placed", "", 0), translate(source.Message{Subject: "order.paid", Data: []byte("?")}),
	})
	var outcomes []action.Outcome
	for _, ofEvent := range results[:6] {
		outcomes = append(outcomes, ofEvent[0].Decision.Outcome)
	}
	equal(t, "the outcomes", fmt.Sprint(outcomes), "[cancelled registered cancelled scheduled scheduled cancelled]")
	equal(t, "whether an empty key is set aside", results[6][0].SetAside, true)
	status := p.status()
	equal(t, "what is set aside", fmt.Sprint(status.Source, " ", status.SetAside, " ", status.Recent[0].Cause), "http 2 its data is not JSON")
}

func TestACancelThatMissesItsActionByAMomentIsLogged(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.open(orders())
	s.publish("order.placed", order{Key: "skewed"}, order{Key: "placed again"})
	s.publish("order.paid", order{Key: "skewed", At: opening.Add(-time.Second)}, order{Key: "placed again", At: opening.Add(-time.Hour)})
	p.work()
	p.settle()
	equal(t, "the warnings", s.log.count("spared an action"), 1)
}
