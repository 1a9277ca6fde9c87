package cleaner_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// story gives a key a parked action with progress, a waiting one that was moved, and one that will be forgotten.
func (p *process) story(key string) {
	p.t.Helper()
	traced := trace.ContextWithSpanContext(p.t.Context(), trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}}))
	testkit.Must(p.kind.Schedule(traced, key, "parked", scheduler.After(0), scheduler.ID("parked")))(p.t)
	p.execute(key, rules.Start{Claim: "c", Lease: time.Minute}, rules.Progress{Claim: "c", Lease: time.Minute, Data: []byte("half")},
		rules.Finish{Claim: "c", Ending: rules.EndPermanent, Error: "broken"})
	p.schedule(key, "replaced", year)
	p.pass(time.Second)
	p.schedule(key, "far", 2*year)
	testkit.Must(p.kind.Reschedule(p.t.Context(), key, scheduler.After(3*year), scheduler.ID("far")))(p.t)
}

// view is all that a user can read of a key.
func (p *process) view(key string) (view []any) {
	p.t.Helper()
	ctx := p.t.Context()
	last := testkit.Must(p.Store().Last(ctx, "k", key))(p.t)
	for _, a := range last.Actions {
		view = append(view, last.ScheduledSeq(a.ID), string(testkit.Must(p.Store().Payload(ctx, last, a.ID))(p.t)))
	}
	return append(view, testkit.Must(p.kind.Timeline(ctx, key))(p.t), heard(testkit.Must(p.Store().History(ctx, "k", key))(p.t), key))
}

func TestCarriesChangeNothingThatUsersSee(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.story("key")
	held := testkit.Must(p.Store().Last(t.Context(), "k", "key"))(t)
	p.pass(2 * retention)
	before := p.view("key")
	same(t, "the number of events that outlive the retention", len(testkit.Must(p.kind.Timeline(t.Context(), "key"))(t).Events), 6)

	p.run()
	for carry := range 3 {
		p.cutAll()
		same(t, fmt.Sprint("the key after carry ", carry+1), p.view("key"), before)
		same(t, "the payload by a record that was cut", string(testkit.Must(p.Store().Payload(t.Context(), held, "far"))(t)), `"far"`)
	}
	if _, err := p.Store().Payload(t.Context(), held, "replaced"); !errors.Is(err, eventstore.ErrNotFound) {
		t.Errorf("the payload of a forgotten action gave %v", err)
	}

	p.execute("key", rules.Retry{})
	last := p.execute("key", rules.Start{Claim: "again", Lease: year})
	attempt, _ := last.Timeline.Attempt("again")
	p.cutAll() // The worker's pointers are now to records that are gone.
	input := testkit.Must(history.Load(t.Context(), p.log, last, attempt))(t)
	same(t, "the input", []string{string(input.Payload), string(input.Progress), input.Scheduled.TraceParent},
		[]string{`"parked"`, "half", "00-01000000000000000000000000000000-0200000000000000-00"})
}

func TestEachReaderHearsEachRememberedEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.run()
	p.story("key")
	p.schedule("single", "only", year)
	all := p.tail(eventstore.Position{})
	forgotten := func(event string) bool { return strings.Contains(event, " replaced ") }
	caughtUp, behind := all[len(all)-1].Position(), all[1].Position()

	// These come after the cut's end, and before the carries.
	p.addGarbage(400 << 10)
	awaitCut := testkit.MarkLog(t, p.Scheduler)
	p.pass(retention / 2)
	testkit.Must(p.kind.Reschedule(t.Context(), "key", scheduler.After(4*year), scheduler.ID("far")))(t)
	testkit.Must(p.kind.Reschedule(t.Context(), "single", scheduler.After(4*year)))(t)
	later := p.tail(caughtUp)
	p.pass(retention * 3 / 4)
	awaitCut()

	for _, key := range []string{"key", "single"} {
		whole := slices.DeleteFunc(append(heard(all, key), heard(later, key)...), forgotten)
		same(t, "what a new reader hears", heard(p.tail(eventstore.Position{}), key), whole)
		same(t, "what one hears that had heard it all", heard(p.tail(caughtUp), key), heard(later, key))
		same(t, "what one hears that fell behind", heard(p.tail(behind), key), whole[len(heard(all[:2], key)):])

		fresh := p.tail(eventstore.Position{})
		for stop := range fresh {
			resumed := append(fresh[:stop+1:stop+1], p.tail(fresh[stop].Position())...)
			same(t, fmt.Sprint("what one hears that stops after record ", stop), heard(resumed, key), whole)
		}
	}
}

func TestAReaderThatFallsBehindTwiceHearsNothingTwice(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.run()
	p.schedule("a", "a", year)
	p.schedule("b", "b", year)
	p.cutAll()
	first := p.tail(eventstore.Position{})[:1]
	p.cutAll()
	records := append(first, p.tail(first[0].Position())...)
	same(t, "the number of events heard", []int{len(heard(records, "a")), len(heard(records, "b"))}, []int{1, 1})
}

func TestAGroupThatStartsAfterTheCutHearsTheScheduleWithItsPayload(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.run()
	p.schedule("key", "far", year)
	id := eventlog.RecordOf(p.tail(eventstore.Position{})[0]).EventID(0)
	p.cutAll()
	events := make(chan string, 10)
	testkit.Run(t, testkit.Must(projections.NewGroup(p.Store(), projections.GroupConfig{
		Name: "late", Handle: func(ctx context.Context, event *projections.Event) error {
			payload, err := event.Payload(ctx)
			events <- fmt.Sprint(event.ID, " ", event.Type, " ", string(payload))
			return err
		},
	}))(t).Run)
	same(t, "the first event", testkit.Receive(t, events), id+` TaskScheduled "far"`)
}

func TestOnlyTheLastCommandsOutliveTheRetention(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	p.schedule("key", "far", year)
	for i := range 100 {
		testkit.Must(p.kind.Reschedule(t.Context(), "key", scheduler.After(year+time.Duration(i)*time.Second)))(t)
	}
	p.pass(2 * retention)
	before := p.view("key")
	events := testkit.Must(p.kind.Timeline(t.Context(), "key"))(t).Events
	same(t, "the first event and their number", []any{events[0].Type, len(events)}, []any{action.TaskScheduled, 66})
	p.run()
	p.cutAll()
	same(t, "the key after a carry", p.view("key"), before)
}
