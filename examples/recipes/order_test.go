package recipes

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestOrderTimeout(t *testing.T) {
	ctx, env, closed := start(t)
	timeout := must(scheduler.Define[string](env.Scheduler(), "timeout"))
	check(timeout.Handle(closed.handle))

	placed := func(order string, at time.Time) action.Outcome {
		return must(timeout.Schedule(ctx, order, order, scheduler.After(30*time.Minute), scheduler.IssuedAt(at))).Outcome
	}
	paid := func(order string, at time.Time) (refund bool) {
		return must(timeout.Cancel(ctx, order, scheduler.IssuedAt(at), scheduler.Seal())).WillRun()
	}

	began := env.Now()
	placed("unpaid", began)
	placed("paid", began)
	env.Advance(time.Minute)
	equal(t, paid("paid", env.Now()), false)
	equal(t, paid("overtaken", env.Now()), false)
	equal(t, placed("overtaken", began), action.Cancelled)
	must(timeout.Cancel(ctx, "unsealed", scheduler.IssuedAt(env.Now())))

	// In contrast, only a seal covers a schedule with a later stamp.
	env.Advance(time.Minute)
	equal(t, placed("paid", env.Now()), action.Cancelled)
	equal(t, placed("unsealed", env.Now()), action.Scheduled)
	env.Advance(time.Hour)
	closed.expect(t, "unpaid", "unsealed")
	equal(t, paid("unpaid", env.Now()), true)
}
