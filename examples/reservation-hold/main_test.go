package main

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/unless/unless/examples/internal/demo/demotest"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestStory(t *testing.T) {
	t.Parallel()
	demotest.RunBothWays(t, []string{"-holds", "20"}, "is declined", "expire:7B:", "Released 20 holds in", "Answers of 429:")
}

func TestHoldIsReleasedAfterA429AndCannotBeConfirmedMeanwhile(t *testing.T) {
	t.Parallel()
	env, ctx := schedulertest.New(t, schedulertest.Config{}), t.Context()
	db := testkit.Must(openDatabase(t.TempDir()))(t)
	defer db.Close()
	api := &bookingAPI{limit: rate.NewLimiter(0, 0)}
	server := httptest.NewServer(api)
	defer server.Close()
	holds := testkit.Must(NewHolds(ctx, db, env.Scheduler(), &BookingClient{URL: server.URL}))(t)

	testkit.Must(holds.Hold(ctx, "7A", env.Now().Add(15*time.Minute)))(t)
	env.Advance(15 * time.Minute)
	if err := holds.Confirm(ctx, "7A"); api.refused.Load() != 1 || !errors.Is(err, ErrNotHeld) {
		t.Fatalf("after %d answers of 429, Confirm returned %v", api.refused.Load(), err)
	}
	api.limit.SetLimit(rate.Inf)
	env.Advance(time.Minute)
	if status := testkit.Must(holds.Status(ctx, "7A"))(t); status != "released" || api.accepted.Load() != 1 {
		t.Errorf("the hold is %s after %d releases", status, api.accepted.Load())
	}
}

func TestACrashDuringAPaymentHoldsTheSeatOnlyForTheLongestPayment(t *testing.T) {
	t.Parallel()
	env, ctx := schedulertest.New(t, schedulertest.Config{}), t.Context()
	db := testkit.Must(openDatabase(t.TempDir()))(t)
	defer db.Close()
	server := httptest.NewServer(newBookingAPI())
	defer server.Close()
	holds := testkit.Must(NewHolds(ctx, db, env.Scheduler(), &BookingClient{URL: server.URL}))(t)
	after := func(d time.Duration, want string) {
		t.Helper()
		env.Advance(d)
		if status := testkit.Must(holds.Status(ctx, "7A"))(t); status != want {
			t.Fatalf("the hold is %s, not %s", status, want)
		}
	}

	testkit.Must(holds.Hold(ctx, "7A", env.Now().Add(15*time.Minute)))(t)
	after(14*time.Minute, "held")
	dying, die := context.WithCancel(ctx)
	defer die()
	crash := func(context.Context) error {
		die()
		return dying.Err()
	}
	if holds.Pay(dying, "7A", crash) == nil {
		t.Fatal("the payment went through")
	}
	after(longestPayment+59*time.Second, "held")
	after(2*time.Second, "released")
	if err := holds.Pay(ctx, "7A", crash); !errors.Is(err, ErrNotHeld) {
		t.Errorf("a payment after the expiry returned %v", err)
	}
}

func TestBadCountIsAnError(t *testing.T) {
	t.Parallel()
	output, err := demotest.Command(t, "-holds", "0").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "-holds must be") {
		t.Errorf("the error is %v, with:\n%s", err, output)
	}
}
