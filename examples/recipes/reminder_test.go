package recipes

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestReminderIsNeverLate(t *testing.T) {
	ctx, env, sent := start(t)
	s, begins := env.Scheduler(), env.Now().Add(2*time.Hour)
	sendText := sent.failUntil(env, begins)

	remind := must(scheduler.Define[string](s, "remind", scheduler.GiveUpAfter(45*time.Minute)))
	check(remind.Handle(sendText))
	made := must(remind.Schedule(ctx, "visit-1", "See you in an hour", scheduler.At(begins.Add(-time.Hour))))

	// In contrast, StartWithin does not limit retries.
	late := must(scheduler.Define[string](s, "late", scheduler.StartWithin(45*time.Minute)))
	check(late.Handle(sendText))
	must(late.Schedule(ctx, "visit-2", "late", scheduler.At(begins.Add(-time.Hour))))

	env.Advance(6 * time.Hour)
	sent.expect(t, "late")
	equal(t, must(remind.Await(ctx, "visit-1", made.Action.ID)).State, action.StateAborted)
	must(remind.Schedule(ctx, "visit-3", "in time", scheduler.After(time.Hour)))
	env.Advance(2 * time.Hour)
	sent.expect(t, "in time")
}
