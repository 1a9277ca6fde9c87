package dispatcher_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/dispatcher"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/timers/hint"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// rig is a namespace on a real broker. Its workers do nothing but hand their grants to the test.
type rig struct {
	t       *testing.T
	url     string
	stream  due.Stream
	control jetstream.KeyValue
	clock   *clock.Fake
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	server := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	ns, h, err := broker.Open(t.Context(), server.JetStream(), "default", broker.Settings{Shards: 1}, testkit.Logger(t))
	testkit.Check(t, err)
	return &rig{
		t: t, url: server.URL(), stream: due.Stream{Namespace: ns, JS: h.JS, Due: h.Due}, control: h.Control,
		clock: clock.NewFake(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)),
	}
}

func (r *rig) dispatch() (stop func()) {
	noLease := func(context.Context, hint.Hint) (time.Time, error) { return time.Time{}, nil }
	return testkit.Run(r.t, dispatcher.Dispatcher{Stream: r.stream, Clock: r.clock, Control: r.control, Shards: 1, LeaseUntil: noLease}.Run)
}

// put makes hints due, whose sequences are their numbers.
func (r *rig) put(kind string, first, count int, tenantOf func(n int) hint.Tenant) {
	var hints []hint.Hint
	for n := first; n < first+count; n++ {
		hints = append(hints, hint.Hint{Name: fmt.Sprintf("%s.%022d", kind, n), Seq: uint64(n), Tenant: tenantOf(n)})
	}
	testkit.Check(r.t, r.stream.Put(r.t.Context(), hints))
}

func noTenant(int) hint.Tenant    { return 0 }
func ownTenant(n int) hint.Tenant { return hint.Tenant(math.MaxUint64 - uint64(n)) }

func (r *rig) awaitMessages(want uint64) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprintf("DUE has %d messages", want), func() bool {
		return testkit.Must(r.stream.Due.Info(r.t.Context()))(r.t).State.Msgs == want
	})
}

type worker struct {
	t      *testing.T
	conn   *nats.Conn
	client *dispatcher.Client
	lane   *dispatcher.Lane
	free   atomic.Int64
	grants chan *dispatcher.Grant
}

// work starts a worker on a connection of its own.
func (r *rig) work(kind string, slots int, limits dispatcher.Limits) *worker {
	w := &worker{t: r.t, conn: testkit.Must(nats.Connect(r.url))(r.t), grants: make(chan *dispatcher.Grant, slots)}
	r.t.Cleanup(w.conn.Close)
	stream := r.stream
	stream.JS = testkit.Must(jetstream.New(w.conn))(r.t)
	w.free.Store(int64(slots))
	w.client = dispatcher.NewClient(stream, r.clock)
	w.lane = w.client.NewLane(kind, limits, w)
	w.lane.Open()
	testkit.Run(r.t, func(ctx context.Context) error { return w.client.Run(ctx, ctx) })
	return w
}

func (w *worker) Free() int { return int(w.free.Load()) }

func (w *worker) Serve(g *dispatcher.Grant) bool {
	if w.free.Load() == 0 {
		return false
	}
	w.free.Add(-1)
	w.grants <- g
	return true
}

func (w *worker) take() *dispatcher.Grant {
	w.t.Helper()
	return testkit.Receive(w.t, w.grants)
}

func (w *worker) finish(g *dispatcher.Grant) {
	g.Done()
	w.free.Add(1)
	w.lane.Changed()
}

// drain finishes so many grants, and returns their hints' numbers.
func (w *worker) drain(count int) (numbers []uint64) {
	w.t.Helper()
	for range count {
		g := w.take()
		numbers = append(numbers, g.Hint.Seq)
		w.finish(g)
	}
	return numbers
}

// wantWaiting lets the dispatcher give all that it will, and counts the grants that the test has not taken.
func (w *worker) wantWaiting(want int) {
	w.t.Helper()
	testkit.Eventually(w.t, "the dispatcher rests", func() bool {
		resting, _, err := w.client.Rest(w.t.Context())
		testkit.Check(w.t, err)
		return resting
	})
	if got := len(w.grants); got != want {
		w.t.Fatalf("the worker has %d more grants, want %d", got, want)
	}
}

func wantInOrder(t *testing.T, numbers []uint64, first int) {
	t.Helper()
	for i, n := range numbers {
		if n != uint64(first+i) {
			t.Fatalf("grant %d is of hint %d, want %d", i, n, first+i)
		}
	}
}

func TestABacklogIsGrantedOnceAndInOrderFromBeforeAndAfterTheStart(t *testing.T) {
	for name, tenantOf := range map[string]func(int) hint.Tenant{"one tenant": noTenant, "more tenants than fit in memory": ownTenant} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put("k", 0, 1500, tenantOf)
			r.dispatch()
			w := r.work("k", 16, dispatcher.Limits{})
			wantInOrder(t, w.drain(100), 0)
			r.put("k", 1500, 1500, tenantOf)
			wantInOrder(t, w.drain(2900), 100)
			w.wantWaiting(0)
			r.awaitMessages(0)
		})
	}
}

func TestAKindThatIsStuckOrUnhandledHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.dispatch()
	stuck, w := r.work("stuck", 1, dispatcher.Limits{}), r.work("k", 1, dispatcher.Limits{})
	w.wantWaiting(0)
	r.put("stuck", 0, 1000, ownTenant)
	r.put("unhandled", 0, 1000, ownTenant)
	r.put("k", 0, 1, noTenant)
	w.drain(1)
	r.awaitMessages(2000)

	wantInOrder(t, stuck.drain(1000), 0)
	wantInOrder(t, r.work("unhandled", 8, dispatcher.Limits{}).drain(1000), 0)
}

func TestANewDispatcherGrantsWhatWasNotDone(t *testing.T) {
	r := newRig(t)
	stop := r.dispatch()
	w := r.work("k", 1, dispatcher.Limits{})
	r.put("k", 0, 3, ownTenant)
	w.drain(1)
	w.wantWaiting(1)
	stop()
	w.take()

	r.dispatch()
	wantInOrder(t, r.work("k", 1, dispatcher.Limits{}).drain(2), 1)
}

func TestTheGrantsOfAWorkerThatIsGoneGoToAnother(t *testing.T) {
	r := newRig(t)
	r.dispatch()
	gone := r.work("k", 2, dispatcher.Limits{})
	r.put("k", 0, 1, noTenant)
	gone.take()
	gone.conn.Close()
	r.put("k", 1, 1, noTenant)
	numbers := r.work("k", 1, dispatcher.Limits{}).drain(2)
	slices.Sort(numbers)
	wantInOrder(t, numbers, 0)
}

func TestTheStrictestWorkersLimitHoldsForAll(t *testing.T) {
	r := newRig(t)
	r.dispatch()
	lax, strict := r.work("k", 5, dispatcher.Limits{FleetConcurrency: 4}), r.work("k", 0, dispatcher.Limits{FleetConcurrency: 2})
	lax.wantWaiting(0)
	strict.wantWaiting(0)
	r.put("k", 0, 9, noTenant)
	lax.wantWaiting(2)
}

func TestAllPlacesOfAKindWithALongNameAreStoredAndOutlastTheirDispatcher(t *testing.T) {
	const places, firstNumber = 4096, 1 << 40
	r, kind := newRig(t), strings.Repeat("k", 64)
	stop := r.dispatch()
	w := r.work(kind, places+1, dispatcher.Limits{FleetConcurrency: places})
	r.put(kind, firstNumber, places+1, func(int) hint.Tenant { return math.MaxUint64 })
	w.wantWaiting(places)
	testkit.Check(t, r.stream.Namespace.Health.Err())
	stop()

	r.dispatch()
	w.wantWaiting(places)
	w.finish(w.take())
	w.wantWaiting(places)
}

func TestAHintThatWaitsForARateIsNotGivenTwiceToItsWorker(t *testing.T) {
	r := newRig(t)
	stop := r.dispatch()
	w := r.work("k", 4, dispatcher.Limits{KindInterval: time.Hour})
	r.put("k", 0, 2, noTenant)
	first := w.take()
	w.wantWaiting(0)
	stop()

	r.dispatch()
	w.wantWaiting(0)
	w.finish(first)
	wantInOrder(t, w.drain(1), 1)
	r.awaitMessages(0)
}

func TestATenantsWaitOutlastsTheDispatcher(t *testing.T) {
	r := newRig(t)
	r.put("k", 0, 2, ownTenant)
	until := r.clock.Now().Add(time.Hour)
	testkit.Check(t, r.stream.PutWait(t.Context(), "k", ownTenant(0), r.clock.Now(), until))
	r.dispatch()
	w := r.work("k", 2, dispatcher.Limits{})
	wantInOrder(t, w.drain(1), 1)
	w.wantWaiting(0)
	r.awaitMessages(2)

	r.clock.Set(until)
	wantInOrder(t, w.drain(1), 0)
}

func TestABusyTenantAndTheEndOfItsWaitOutlastTheDispatcher(t *testing.T) {
	r := newRig(t)
	r.put("k", 0, 2, ownTenant)
	now := r.clock.Now()
	for i := range 2 {
		testkit.Check(t, r.stream.PutBusy(t.Context(), "k", ownTenant(i), now, now.Add(time.Hour)))
	}
	testkit.Check(t, r.stream.PutBusy(t.Context(), "k", ownTenant(0), now, now.Add(time.Minute)))
	testkit.Must(r.stream.EndBusy(t.Context(), "k", ownTenant(1), now))(t)
	busy := testkit.Must(r.stream.BusyTenants(t.Context(), "k"))(t)
	if len(busy) != 1 || !busy[ownTenant(0)].Equal(now.Add(time.Hour)) {
		t.Errorf("got the waits %v, want only the first tenant's, of an hour", busy)
	}

	r.dispatch()
	w := r.work("k", 2, dispatcher.Limits{})
	wantInOrder(t, w.drain(1), 1)
	w.wantWaiting(0)
	testkit.Must(r.stream.EndBusy(t.Context(), "k", ownTenant(0), now))(t)
	wantInOrder(t, w.drain(1), 0)
}
