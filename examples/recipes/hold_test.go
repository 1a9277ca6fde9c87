package recipes

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestExtendedHold(t *testing.T) {
	ctx, env, released := start(t)
	expire := must(scheduler.Define[string](env.Scheduler(), "expire"))
	check(expire.Handle(released.handle))

	hold := func(reservation, seat string) {
		must(expire.Schedule(ctx, reservation, seat, scheduler.After(15*time.Minute)))
	}
	extend := func(reservation string) (extended bool) {
		return must(expire.Reschedule(ctx, reservation, scheduler.After(15*time.Minute))).Outcome == action.Rescheduled
	}

	hold("res-1", "F7")
	hold("res-2", "F8")
	hold("res-3", "F9")
	env.Advance(10 * time.Minute)
	equal(t, extend("res-1"), true)

	// A hold that is paid for, or has expired, does not come back.
	must(expire.Cancel(ctx, "res-3"))
	equal(t, extend("res-3"), false)
	env.Advance(10 * time.Minute)
	released.expect(t, "F8")
	equal(t, extend("res-2"), false)
	env.Advance(time.Hour)
	released.expect(t, "F7")
}
