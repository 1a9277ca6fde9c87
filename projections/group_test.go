package projections_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

// listener keeps the first delivery of each event, and counts them all.
type listener struct {
	mu         sync.Mutex
	events     []*projections.Event
	deliveries int
}

func (l *listener) handle(_ context.Context, event *projections.Event) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deliveries++
	if !slices.ContainsFunc(l.events, func(e *projections.Event) bool { return e.ID == event.ID }) {
		l.events = append(l.events, event)
	}
	return nil
}

func (l *listener) heard() []*projections.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.events)
}

func (l *listener) await(t *testing.T, n int) []*projections.Event {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(n, " events are heard"), func() bool { return len(l.heard()) >= n })
	return l.heard()
}

func (l *listener) typesOf(key string) (types []action.EventType) {
	for _, event := range l.heard() {
		if event.Key == key {
			types = append(types, event.Type)
		}
	}
	return types
}

func join(t *testing.T, store *eventstore.Store, config projections.GroupConfig) (stop func()) {
	return testkit.Run(t, testkit.Must(projections.NewGroup(store, config))(t).Run)
}

func TestEachGroupHearsItsKindsAndTypes(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	store := env.Scheduler().Store()
	var planner, ledger listener
	join(t, store, projections.GroupConfig{Name: "planner", Types: []action.EventType{action.TaskScheduled}, Handle: planner.handle})
	join(t, store, projections.GroupConfig{
		Name: "ledger", Kinds: []string{"settle"}, Types: []action.EventType{action.TaskCompleted}, Handle: ledger.handle,
	})
	for i, name := range []string{"remind", "settle"} {
		kind := define(t, env.Scheduler(), name)
		testkit.Check(t, kind.Handle(succeed))
		scheduleKeys(t, kind, "", 12, time.Duration(i+1)*time.Minute)
	}
	planner.await(t, 24)
	env.Advance(5 * time.Minute)

	for _, event := range ledger.await(t, 12) {
		payload := testkit.Must(event.Payload(t.Context()))(t)
		if event.Kind != "settle" || event.Type != action.TaskCompleted || event.Action.State != action.StateCompleted || string(payload) != event.Key {
			t.Errorf("the ledger heard %s of %s %s, in state %s with payload %s", event.Type, event.Kind, event.Key, event.Action.State, payload)
		}
	}
	if n := len(planner.heard()); n != 24 {
		t.Errorf("the planner heard %d events, want 24", n)
	}
}

func TestRegisteredCancelIsHeardWhenItMatches(t *testing.T) {
	t.Parallel()
	env, ctx := newEnv(t), t.Context()
	kind := define(t, env.Scheduler(), "send")
	var client listener
	join(t, env.Scheduler().Store(), projections.GroupConfig{Name: "client", Types: []action.EventType{action.TaskCancelled}, Handle: client.handle})

	sentAt, undoneAt := env.Now().Add(-2*time.Second), env.Now().Add(-time.Second)
	cancel := testkit.Must(kind.Cancel(ctx, "mail", scheduler.ID("x1"), scheduler.IssuedAt(undoneAt), scheduler.Reason("undo")))(t)
	if cancel.Outcome != action.Registered {
		t.Fatalf("the cancel is %s", cancel.Outcome)
	}
	testkit.Must(kind.Schedule(ctx, "mail", 0, scheduler.After(time.Minute), scheduler.ID("x1"), scheduler.IssuedAt(sentAt)))(t)
	if e := client.await(t, 1)[0]; e.Key != "mail" || e.ActionID != "x1" || !e.IssuedAt.Equal(undoneAt) || e.Reason != "undo" {
		t.Errorf("heard %+v; want x1 cancelled with the cancel's stamp and reason", e.Event)
	}
}

func TestFailedEventsAreRetriedInOrder(t *testing.T) {
	t.Parallel()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Logger: slog.New(slog.DiscardHandler)}})
	kind := define(t, env.Scheduler(), "job")
	testkit.Check(t, kind.Handle(succeed))
	scheduleKeys(t, kind, "", 6, time.Minute)
	scheduleKeys(t, kind, "", 6, 2*time.Minute)
	env.Advance(time.Hour)

	var l listener
	var tried sync.Map
	join(t, env.Scheduler().Store(), projections.GroupConfig{Name: "g", Handle: func(ctx context.Context, event *projections.Event) error {
		switch _, again := tried.LoadOrStore(event.ID, true); {
		case again:
			return l.handle(ctx, event)
		case event.Type == action.TaskCancelled:
			panic("a bug")
		default:
			return errors.New("the service is down")
		}
	}})
	l.await(t, 6*5)
	want := []action.EventType{action.TaskScheduled, action.TaskScheduled, action.TaskCancelled, action.TaskStarted, action.TaskCompleted}
	for key := range 6 {
		if got := l.typesOf(strconv.Itoa(key)); !slices.Equal(got, want) {
			t.Errorf("key %d: heard %v, want %v", key, got, want)
		}
	}
}

func TestGroupResumesAtTheEventThatItHadNotHandled(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	kind := define(t, site.Scheduler, "job")
	scheduleKeys(t, kind, "handled", 5, time.Hour)
	scheduleKeys(t, kind, "stuck", 1, time.Hour)
	var l listener
	stuck := make(chan struct{})
	stop := join(t, site.Store(), projections.GroupConfig{Name: "g", Handle: func(ctx context.Context, event *projections.Event) error {
		if event.Key != "stuck0" {
			return l.handle(ctx, event)
		}
		close(stuck)
		<-ctx.Done()
		return ctx.Err()
	}})
	testkit.Receive(t, stuck)
	stop()
	scheduleKeys(t, kind, "meanwhile", 5, time.Hour)
	site.whileStopped(func() {})

	stop = join(t, site.Store(), projections.GroupConfig{Name: "g", Handle: l.handle})
	events := l.await(t, 11)
	stop()
	if events[5].Key != "stuck0" || l.deliveries != 11 {
		t.Errorf("resumed at %s, with %d deliveries in all; want stuck0 and 11", events[5].Key, l.deliveries)
	}
}

func TestMembersShareTheWorkAndTakeItOver(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	kind := define(t, env.Scheduler(), "job")
	var all listener
	var members [2]listener
	var stops [2]func()
	for i := range members {
		stops[i] = join(t, env.Scheduler().Store(), projections.GroupConfig{Name: "g", Handle: func(ctx context.Context, event *projections.Event) error {
			return errors.Join(members[i].handle(ctx, event), all.handle(ctx, event))
		}})
	}
	keys := 0
	testkit.Eventually(t, "each member alone hears a part of one burst", func() bool {
		before := [2]int{len(members[0].heard()), len(members[1].heard())}
		scheduleKeys(t, kind, fmt.Sprint(keys, "-"), 16, time.Minute)
		keys += 16
		all.await(t, keys)
		first, second := len(members[0].heard())-before[0], len(members[1].heard())-before[1]
		if first > 0 && second > 0 && first+second == 16 {
			return true
		}
		<-time.After(100 * time.Millisecond) // Leases move in real time, and give no signal.
		return false
	})

	stops[0]()
	before := len(members[1].heard())
	scheduleKeys(t, kind, "after", 16, time.Minute)
	members[1].await(t, before+16)
	all.await(t, keys+16)
}

func TestGroupDownForLongerThanTheRetentionMissesWhatWasRemoved(t *testing.T) {
	t.Parallel()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Retention: retention, Shards: 1}})
	kind := define(t, env.Scheduler(), "job")
	testkit.Check(t, kind.Handle(succeed))
	var l listener
	config := projections.GroupConfig{Name: "g", Handle: l.handle}
	stop := join(t, env.Scheduler().Store(), config)
	scheduleKeys(t, kind, "old", 1, time.Minute)
	l.await(t, 1)
	stop()

	scheduleKeys(t, kind, "live", 1, 10*retention)
	scheduleKeys(t, kind, "recent", 1, 3*retention)
	awaitCut := testkit.MarkLog(t, env.Scheduler())
	env.Advance(time.Minute)
	// Without records that no one needs, a cut would not pay.
	for range 100 {
		testkit.Must(kind.Retry(t.Context(), "unknown"))(t)
	}
	env.Advance(3*retention - time.Minute)
	awaitCut()
	gaps := make(chan *eventstore.GapError, 10)
	config.HandleGap = func(_ context.Context, gap *eventstore.GapError) error {
		gaps <- gap
		return nil
	}
	join(t, env.Scheduler().Store(), config)
	_ = testkit.Receive(t, gaps)
	l.await(t, 5)
	for key, want := range map[string]int{"old0": 1, "live0": 1, "recent0": 3} {
		if got := l.typesOf(key); len(got) != want {
			t.Errorf("%s: heard %v, want %d events", key, got, want)
		}
	}
}

func TestGroupAheadOfARestoredLogLosesNothing(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	restore := site.backUpLog()
	scheduleKeys(t, define(t, site.Scheduler, "job"), "lost", 3, time.Hour)
	var l listener
	stop := join(t, site.Store(), projections.GroupConfig{Name: "g", Handle: l.handle})
	l.await(t, 3)
	stop()

	restore()
	scheduleKeys(t, define(t, site.Scheduler, "job"), "new", 5, time.Hour)
	join(t, site.Store(), projections.GroupConfig{Name: "g", Handle: l.handle})
	l.await(t, 8)
}

func TestRunEndsWhenTheConnectionIsClosed(t *testing.T) {
	t.Parallel()
	site, ctx := newSite(t), bounded(t)
	scheduleKeys(t, define(t, site.Scheduler, "job"), "k", 1, time.Hour)
	var l listener
	group := testkit.Must(projections.NewGroup(site.Store(), projections.GroupConfig{Name: "g", Handle: l.handle}))(t)
	stats := testkit.Must(projections.NewStats(site.Store(), projections.StatsConfig{}))(t)
	returned := make(chan error, 2)
	go func() { returned <- group.Run(ctx) }()
	go func() { returned <- stats.Run(ctx) }()
	l.await(t, 1)
	readKind(t, stats, "job")

	site.broker.JetStream().Conn().Close()
	for range 2 {
		if err := testkit.Receive(t, returned); !errors.Is(err, nats.ErrConnectionClosed) {
			t.Errorf("Run returned %v", err)
		}
	}
}
