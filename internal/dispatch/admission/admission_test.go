package admission_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// twoProcesses share a namespace and a clock.
func twoProcesses(t *testing.T) (here, there *admission.Controller, clk *clock.Fake) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	ns, h, err := broker.Open(t.Context(), js, "default", broker.Settings{Shards: 1}, testkit.Logger(t))
	testkit.Check(t, err)
	clk = clock.NewFake(epoch)
	controller := func() *admission.Controller {
		return &admission.Controller{Namespace: ns, Conn: h.Conn, Control: h.Control, Clock: clk}
	}
	return controller(), controller(), clk
}

func open(t *testing.T, c *admission.Controller, kind string, limits admission.Limits) *admission.Gate {
	return testkit.Must(c.Add(kind, limits))(t).Open()
}

func wantAdmit(t *testing.T, g *admission.Gate, want error, when string) {
	t.Helper()
	if _, err := g.Admit(t.Context()); !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", when, err, want)
	}
}

// throttled takes a slot and starts a wait in it. It returns once the gate rests until the given time.
func throttled(t *testing.T, g *admission.Gate, clk clock.Clock, until time.Time, wait func(context.Context) error) <-chan error {
	t.Helper()
	g.Take(func() {})
	done := make(chan error, 1)
	go func() { done <- wait(t.Context()) }()
	testkit.Eventually(t, "the gate rests", func() bool {
		resting, got := g.Rest(clk.Now(), 0)
		if len(done) > 0 {
			t.Fatalf("it did not wait, and gave %v", <-done)
		}
		return resting && got.Equal(until)
	})
	return done
}

func TestSlotsAreCountedForEachOpening(t *testing.T) {
	here, _, _ := twoProcesses(t)
	kind := testkit.Must(here.Add("k", admission.Limits{Concurrency: 2}))(t)
	g := kind.Open()
	var taken []*admission.Slot
	for range 3 {
		if slot, ok := g.Take(func() {}); ok {
			taken = append(taken, slot)
		}
	}
	if resting, _ := g.Rest(epoch, 0); g.Free() != 0 || len(taken) != 2 || resting || kind.Open().Free() != 2 {
		t.Fatalf("%d slots were taken and %d are free, and %d of a new gate; resting is %t", len(taken), g.Free(), kind.Open().Free(), resting)
	}
	for _, slot := range taken {
		slot.Close()
	}
	if resting, until := g.Rest(epoch, 0); g.Free() != 2 || !resting || !until.IsZero() {
		t.Fatalf("%d slots are free; resting is %t until %s", g.Free(), resting, until)
	}
}

func TestAPauseHoldsEverywhereOnceItHasReturned(t *testing.T) {
	here, there, _ := twoProcesses(t)
	near, far := open(t, here, "k", admission.Limits{}), open(t, there, "k", admission.Limits{})
	wantAdmit(t, near, nil, "before the pause")
	wantAdmit(t, far, nil, "before the pause")

	testkit.Check(t, here.SetPaused(t.Context(), "k", true))
	wantAdmit(t, near, admission.ErrPaused, "in the process that paused")
	wantAdmit(t, open(t, here, "other", admission.Limits{}), nil, "for another kind")
	wantAdmit(t, far, admission.ErrPaused, "in another process")

	testkit.Check(t, here.SetPaused(t.Context(), "k", false))
	testkit.Check(t, near.CheckPauseNow(t.Context()))
	wantAdmit(t, near, nil, "after the resume")
}

func TestAPauseDuringTheWaitForTheRateHolds(t *testing.T) {
	here, there, clk := twoProcesses(t)
	g := open(t, here, "k", admission.Limits{Concurrency: 1, Interval: time.Second})
	wantAdmit(t, g, nil, "the first start")
	done := throttled(t, g, clk, epoch.Add(time.Second), func(ctx context.Context) error {
		_, err := g.Admit(ctx)
		return err
	})
	testkit.Check(t, there.SetPaused(t.Context(), "k", true))
	clk.Set(epoch.Add(time.Second))
	if err := testkit.Receive(t, done); !errors.Is(err, admission.ErrPaused) {
		t.Fatalf("got %v", err)
	}
}

func TestASlowClaimWaitsForTheRateAgain(t *testing.T) {
	here, there, clk := twoProcesses(t)
	limits := admission.Limits{Concurrency: 1, SharedRate: "api", SharedInterval: time.Second}
	g := open(t, here, "a", limits)
	start := testkit.Must(g.Admit(t.Context()))(t)
	testkit.Check(t, g.Confirm(t.Context(), start))

	clk.Set(epoch.Add(time.Second))
	wantAdmit(t, open(t, there, "b", limits), nil, "another kind's start")
	done := throttled(t, g, clk, epoch.Add(2*time.Second), func(ctx context.Context) error { return g.Confirm(ctx, start) })
	clk.Set(epoch.Add(2 * time.Second))
	testkit.Check(t, testkit.Receive(t, done))
}

func TestASharedRateHasOneInterval(t *testing.T) {
	here, _, _ := twoProcesses(t)
	open(t, here, "a", admission.Limits{SharedRate: "api", SharedInterval: time.Second})
	_, err := here.Add("b", admission.Limits{SharedRate: "api", SharedInterval: time.Minute})
	if _, ok := errors.AsType[*action.InputError](err); !ok {
		t.Fatalf("got %v", err)
	}
}

// A reload ends the waits of a kind's old queue. An action that the queue has already claimed must still start.
func TestACallerThatGivesUpDoesNotFailThePauseCheckOfOthers(t *testing.T) {
	here, _, _ := twoProcesses(t)
	g := open(t, here, "job", admission.Limits{Concurrency: 2})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := g.CheckPause(ended); err == nil {
		t.Fatal("a check whose context had ended passed")
	}
	testkit.Check(t, g.CheckPause(t.Context()))
}
