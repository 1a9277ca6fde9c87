package recipes

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/scheduler"
)

func TestExtendedHold(t *testing.T) {
	ctx, env, released := start(t)
	s := env.Scheduler()
	var expiries sync.Map // stands for the table of holds
	releaseIfExpiryIs := func(key string, expected time.Time) error {
		if expiries.CompareAndDelete(key, expected.UnixNano()) {
			released.add(key)
		}
		return nil
	}

	type Hold struct{ ExpiresAt time.Time }
	expire := must(scheduler.Define[Hold](s, "expire", scheduler.Grace(5*time.Second)))
	check(expire.Handle(func(_ context.Context, job *scheduler.Job[Hold]) error {
		return releaseIfExpiryIs(job.Key, job.Payload.ExpiresAt)
	}))
	holdUntil := func(key string, expiry time.Time) {
		must(expire.Schedule(ctx, key, Hold{ExpiresAt: expiry}, scheduler.At(expiry)))
	}

	// The trap: this handler does not compare the expiry.
	unguarded := must(scheduler.Define[string](s, "unguarded", scheduler.Grace(5*time.Second)))
	check(unguarded.Handle(released.handle))
	holdBoth := func() {
		expiry := env.Now().Add(15 * time.Minute)
		expiries.Store("guarded", expiry.UnixNano())
		holdUntil("guarded", expiry)
		must(unguarded.Schedule(ctx, "res-2", "unguarded", scheduler.At(expiry)))
	}

	holdBoth()
	env.Advance(10 * time.Minute)
	holdBoth()
	env.Advance(15*time.Minute + 2*time.Second)
	released.expect(t)
	holdBoth() // after the fire time, within the grace
	env.Advance(time.Minute)
	released.expect(t, "unguarded")
	env.Advance(15 * time.Minute)
	released.expect(t, "guarded", "unguarded")
}
