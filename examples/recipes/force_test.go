package recipes

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestForce(t *testing.T) {
	ctx, env, sent := start(t)
	offer := must(scheduler.Define[string](env.Scheduler(), "offer"))
	check(offer.Handle(sent.failUntil(env, env.Now().Add(2*time.Minute))))

	unsubscribe := func(user string) (maybeSent bool) {
		return must(offer.Cancel(ctx, user, scheduler.Force())).WillRun()
	}

	must(offer.Schedule(ctx, "user-1", "forced", scheduler.After(time.Minute)))
	must(offer.Schedule(ctx, "user-2", "plain", scheduler.After(time.Minute)))
	env.Advance(70 * time.Second)
	equal(t, unsubscribe("user-1"), true)
	must(offer.Schedule(ctx, "user-3", "waiting", scheduler.After(time.Minute)))
	equal(t, unsubscribe("user-3"), false)

	// In contrast, a plain cancel leaves the retries going.
	equal(t, must(offer.Cancel(ctx, "user-2")).Outcome, action.TooLate)
	env.Advance(time.Hour)
	sent.expect(t, "plain")
}
