package recipes

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestUnsend(t *testing.T) {
	ctx, env, sent := start(t)
	send := must(scheduler.Define[string](env.Scheduler(), "send"))
	check(send.Handle(sent.handle))

	submit := func(mail, text string, clicked time.Time) action.Outcome {
		return must(send.Schedule(ctx, mail, text, scheduler.After(10*time.Second), scheduler.IssuedAt(clicked))).Outcome
	}
	undo := func(mail string, clicked time.Time) (takenBack bool) {
		return !must(send.Cancel(ctx, mail, scheduler.IssuedAt(clicked))).WillRun()
	}
	edit := func(mail, text string) action.Outcome {
		return must(send.Update(ctx, mail, func(old *string) error { *old = text; return nil })).Outcome
	}
	sendNow := func(mail string) action.Outcome {
		return must(send.Reschedule(ctx, mail, scheduler.After(0))).Outcome
	}

	submit("mail-1", "Lnuch?", env.Now())
	submit("mail-2", "I quit!", env.Now())
	env.Advance(time.Second)
	equal(t, undo("mail-2", env.Now()), true)
	equal(t, edit("mail-1", "Lunch?"), action.Updated)
	equal(t, sendNow("mail-1"), action.Rescheduled)
	env.Advance(time.Second)
	sent.expect(t, "Lunch?")
	equal(t, undo("mail-1", env.Now()), false)
	equal(t, edit("mail-1", "Dinner?"), action.TooLate)
	env.Advance(time.Minute)
	sent.expect(t)

	// In contrast, an edit by scheduling again sends a second mail.
	equal(t, submit("mail-1", "Dinner?", env.Now()), action.Scheduled)
	env.Advance(time.Minute)
	sent.expect(t, "Dinner?")
}
