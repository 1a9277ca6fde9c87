package recipes

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestMovedAppointment(t *testing.T) {
	ctx, env, sent := start(t)
	remind := must(scheduler.Define[string](env.Scheduler(), "remind"))
	check(remind.Handle(sent.handle))

	bookOrMove := func(visit, text string, begins, changed time.Time) action.Outcome {
		dayBefore := scheduler.At(begins.Add(-24 * time.Hour))
		return must(remind.Schedule(ctx, visit, text, dayBefore, scheduler.IssuedAt(changed))).Outcome
	}

	old, moved := env.Now().Add(48*time.Hour), env.Now().Add(72*time.Hour)
	bookOrMove("visit-1", "old", old, env.Now())
	bookOrMove("visit-2", "old", old, env.Now())
	env.Advance(time.Hour)
	equal(t, bookOrMove("visit-1", "moved", moved, env.Now()), action.Scheduled)

	// In contrast, the cancel also covers the schedule that shares its stamp.
	must(remind.Cancel(ctx, "visit-2", scheduler.IssuedAt(env.Now())))
	equal(t, bookOrMove("visit-2", "lost", moved, env.Now()), action.Cancelled)
	env.Advance(72 * time.Hour)
	sent.expect(t, "moved")
}
