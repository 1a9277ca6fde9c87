package recipes

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestDigest(t *testing.T) {
	ctx, env, sent := start(t)
	s := env.Scheduler()
	mailTo := func(user string, texts []string) error {
		sent.add(user + ": " + strings.Join(texts, ", "))
		return nil
	}

	notify := must(scheduler.Define[string](s, "notify", scheduler.Mode(action.ModeDigest), scheduler.MaxWait(time.Hour)))
	check(notify.HandleDigest(func(_ context.Context, job *scheduler.Job[[]string]) error {
		return mailTo(job.Key, job.Payload)
	}))
	commented := func(user, comment, text string, writtenAt time.Time) {
		stamp := scheduler.IssuedAt(writtenAt) // So a deletion wins even if it gets here first.
		must(notify.Schedule(ctx, user, text, scheduler.After(10*time.Minute), scheduler.ItemID(comment), stamp))
	}
	deleted := func(user, comment string) (mailed bool) {
		return must(notify.Cancel(ctx, user, scheduler.ItemID(comment))).WillRun()
	}

	deleted("ann", "comment-Oops")
	commented("ann", "comment-Oops", "Oops", s.Now().Add(-time.Second))
	for _, text := range []string{"Nice", "Spam", "Thanks"} {
		commented("ann", "comment-"+text, text, s.Now())
		env.Advance(5 * time.Minute)
	}
	equal(t, deleted("ann", "comment-Spam"), false)
	sent.expect(t)
	env.Advance(6 * time.Minute)
	sent.expect(t, "ann: Nice, Thanks")
	equal(t, deleted("ann", "comment-Nice"), true)

	// Comments that never pause for ten minutes are mailed after an hour.
	for _, text := range strings.Fields("a b c d e f g") {
		commented("bo", text, text, s.Now())
		env.Advance(9 * time.Minute)
	}
	sent.expect(t, "bo: a, b, c, d, e, f, g")
}
