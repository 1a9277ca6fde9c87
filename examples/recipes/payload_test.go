package recipes

import (
	"context"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestChangedPayload(t *testing.T) {
	ctx, env, sent := start(t)
	type oldInvite struct {
		Email string `json:"email"`
	}
	for _, kind := range []string{"invite", "renamed"} {
		old := must(scheduler.Define[oldInvite](env.Scheduler(), kind))
		must(old.Schedule(ctx, "party-1", oldInvite{Email: "old@example.com"}, scheduler.After(time.Hour)))
	}
	env.Stop(env.Scheduler())
	s := env.AddScheduler(scheduler.Config{})
	sendTo := func(emails []string) error {
		for _, email := range emails {
			sent.add(email)
		}
		return nil
	}

	type Invite struct {
		Emails []string `json:"emails,omitempty"`
		Email  string   `json:"email,omitempty"` // written by the previous release
	}
	invite := must(scheduler.Define[Invite](s, "invite"))
	check(invite.Handle(func(_ context.Context, job *scheduler.Job[Invite]) error {
		if job.Payload.Email != "" {
			return sendTo([]string{job.Payload.Email})
		}
		return sendTo(job.Payload.Emails)
	}))

	// Without the old field, the action waits for a release that has it.
	type renamedInvite struct {
		Emails []string `json:"emails"`
	}
	renamed := must(scheduler.Define[renamedInvite](s, "renamed"))
	check(renamed.Handle(func(_ context.Context, job *scheduler.Job[renamedInvite]) error { return sendTo(job.Payload.Emails) }))

	must(invite.Schedule(ctx, "party-2", Invite{Emails: []string{"new@example.com"}}, scheduler.After(time.Hour)))
	env.Advance(2 * time.Hour)
	sent.expect(t, "old@example.com", "new@example.com")
	equal(t, must(renamed.Timeline(ctx, "party-1")).Actions[0].State, action.StateRetrying)
}
