package admission_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/admission"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// twoProcesses share a control bucket and a clock.
func twoProcesses(t *testing.T) (here, there *admission.Controller, clk *clock.Fake) {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	control := testkit.Must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "control"}))(t)
	clk, tracker := clock.NewFake(epoch), health.New(testkit.Logger(t))
	return &admission.Controller{Control: control, Clock: clk, Health: tracker}, &admission.Controller{Control: control, Clock: clk, Health: tracker}, clk
}

func open(t *testing.T, c *admission.Controller, kind string, limits admission.Limits) *admission.Gate {
	return testkit.Must(c.Add(kind, limits))(t).Open()
}

func wantAdmit(t *testing.T, g *admission.Gate, waited bool, want error, when string) {
	t.Helper()
	if _, err := g.Admit(t.Context(), waited); !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", when, err, want)
	}
}

// throttled takes a slot and starts a wait in it. It returns once the gate rests until the given time.
func throttled(t *testing.T, g *admission.Gate, clk clock.Clock, until time.Time, wait func(context.Context) error) <-chan error {
	t.Helper()
	g.Acquire() <- struct{}{}
	done := make(chan error, 1)
	go func() { done <- wait(t.Context()) }()
	testkit.Eventually(t, "the gate rests", func() bool {
		resting, got := g.Rest(clk.Now())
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
	for range 3 {
		select {
		case g.Acquire() <- struct{}{}:
		default:
		}
	}
	if resting, _ := g.Rest(epoch); g.Free() != 0 || g.Size() != 2 || resting || kind.Open().Free() != 2 {
		t.Fatalf("%d of %d slots are free, and %d of a new gate; resting is %t", g.Free(), g.Size(), kind.Open().Free(), resting)
	}
	g.Release()
	g.Release()
	if resting, until := g.Rest(epoch); g.Free() != 2 || !resting || !until.IsZero() {
		t.Fatalf("%d slots are free; resting is %t until %s", g.Free(), resting, until)
	}
}

func TestAPauseHoldsHereAtOnceAndElsewhereSoon(t *testing.T) {
	here, there, clk := twoProcesses(t)
	near, far := open(t, here, "k", admission.Limits{}), open(t, there, "k", admission.Limits{})
	wantAdmit(t, near, true, nil, "before the pause")
	wantAdmit(t, far, true, nil, "before the pause")

	testkit.Check(t, here.SetPaused(t.Context(), "k", true))
	wantAdmit(t, near, true, admission.ErrPaused, "in the process that paused")
	wantAdmit(t, near, false, nil, "straight from the broker")
	wantAdmit(t, open(t, here, "other", admission.Limits{}), true, nil, "for another kind")
	clk.Set(epoch.Add(100 * time.Millisecond))
	wantAdmit(t, far, true, admission.ErrPaused, "in another process")

	testkit.Check(t, here.SetPaused(t.Context(), "k", false))
	wantAdmit(t, near, true, nil, "after the resume")
}

func TestAPauseDuringTheWaitForTheRateHolds(t *testing.T) {
	here, there, clk := twoProcesses(t)
	g := open(t, here, "k", admission.Limits{Concurrency: 1, Interval: time.Second})
	wantAdmit(t, g, true, nil, "the first start")
	done := throttled(t, g, clk, epoch.Add(time.Second), func(ctx context.Context) error {
		_, err := g.Admit(ctx, true)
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
	start := testkit.Must(g.Admit(t.Context(), false))(t)
	testkit.Check(t, g.Confirm(t.Context(), start))

	clk.Set(epoch.Add(time.Second))
	wantAdmit(t, open(t, there, "b", limits), false, nil, "another kind's start")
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
