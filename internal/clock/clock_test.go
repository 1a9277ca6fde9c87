package clock_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/unless/unless/internal/clock"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnAlarmIsNeitherEarlyNorLateWhenTheWallClockJumps(t *testing.T) {
	// The alarm is for an hour from the start, and the jump comes after 10 minutes.
	// The clock is corrected at once, as a scheduler does on seeing a jump, unless the broker is away.
	for name, c := range map[string]struct {
		jump, correction time.Duration
		brokerAway       bool
		ringsAfter       time.Duration
	}{
		"no jump":                        {0, 0, false, time.Hour},
		"set forward wrongly":            {2 * time.Hour, -2 * time.Hour, false, time.Hour},
		"set forward, and not confirmed": {2 * time.Hour, 0, true, time.Hour},
		"set back wrongly":               {-2 * time.Hour, 2 * time.Hour, false, time.Hour},
		"set back rightly":               {-5 * time.Minute, 0, false, 65 * time.Minute},
		"suspended for a while":          {30 * time.Minute, 0, false, 30 * time.Minute},
		"suspended past the alarm":       {2 * time.Hour, 0, false, 10 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var offset atomic.Int64
				system := clock.NewSystem(func() time.Time { return time.Now().Add(time.Duration(offset.Load())) })
				start, rung := time.Now(), make(chan time.Duration, 2)
				defer system.At(start.Add(time.Hour), func() { rung <- time.Since(start) })()

				time.Sleep(10*time.Minute + time.Millisecond)
				offset.Store(int64(c.jump))
				if system.Jumped() != (c.jump != 0) {
					t.Errorf("Jumped says %t", system.Jumped())
				}
				if !c.brokerAway {
					if system.Correct(c.correction, clock.Reading{Wall: system.Uncorrected(), Monotonic: time.Now()}); system.Jumped() {
						t.Error("the jump outlasts the correction")
					}
				}
				if after := <-rung; after < c.ringsAfter || after > c.ringsAfter+time.Second {
					t.Errorf("rang after %s, want %s", after, c.ringsAfter)
				}
				if time.Sleep(time.Minute); len(rung) > 0 {
					t.Error("rang twice")
				}
			})
		})
	}
}

func TestSleepEndsAtItsTimeOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system, start := clock.NewSystem(time.Now), time.Now()
		system.At(start.Add(time.Second), func() { t.Error("a stopped alarm rang") })()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := clock.Sleep(ctx, system, start.Add(2500*time.Millisecond)); err != nil || time.Since(start) != 2500*time.Millisecond {
			t.Errorf("woke after %s with %v", time.Since(start), err)
		}
		if err := clock.Sleep(ctx, system, start.AddDate(500, 0, 0)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFakeClockRingsEachAlarmOnceWhenItIsReached(t *testing.T) {
	start, rings := time.Unix(1000, 0), ""
	fake := clock.NewFake(start)
	fake.At(start, func() { rings += "now " })
	fake.At(start.Add(time.Second), func() { rings += "later " })
	fake.At(start.Add(time.Second), func() { rings += "stopped " })()
	for _, move := range []time.Duration{-time.Hour, time.Second - 1, time.Second, time.Hour} {
		rings += "| "
		fake.Set(start.Add(move))
	}
	if want := "now | | | later | "; rings != want {
		t.Fatalf("got %q, want %q", rings, want)
	}
}
