package scheduler_test

import (
	"context"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// nextMorning returns 08:00 of the next day in Tokyo, whose clocks do not change.
func nextMorning(now time.Time) time.Time { return now.Truncate(day).Add(2*day - time.Hour) }

func TestAKindsWindowCountsInTheZoneOfEachSchedule(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t, scheduler.Window("08:00-20:00"), scheduler.Mode(action.ModeAdd))
	p.handle(succeed)
	morning, tokyo := nextMorning(env.Now()), scheduler.WindowZone("Asia/Tokyo")

	wantRefusal(t, errorOf(p.Schedule(p.ctx(), "key", "", scheduler.After(0))), "tz", "is needed with a window")
	second := p.schedule(action.Scheduled, "key", "second", scheduler.At(morning.Add(-time.Hour)), tokyo).Action
	first := p.schedule(action.Scheduled, "key", "first", scheduler.At(morning.Add(-2*time.Hour)), tokyo).Action
	p.schedule(action.Scheduled, "any hour", "", scheduler.At(morning.Add(-time.Hour)), scheduler.Window(""))
	p.schedule(action.Scheduled, "series", "", scheduler.Every(year))
	if !first.DueAt.Equal(morning) || first.BusinessKey() == second.BusinessKey() {
		t.Fatalf("got %+v and %+v, want two business keys at %s", first, second, morning)
	}

	env.Advance(morning.Sub(env.Now()))
	p.wantRunsAt("any hour", morning, -time.Hour)
	p.wantRunsAt("key", morning, 0, 0)
	p.wantRuns("key", "first", "second")
}

func TestABacklogAndARetryWaitForTheWindow(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t, scheduler.Window("08:00-20:00"), scheduler.WindowZone("Asia/Tokyo"))
	morning := nextMorning(env.Now())
	p.handle(func(_ context.Context, j *job) error {
		if j.Attempt == 1 {
			return errHandler
		}
		return nil
	}, scheduler.Backoff(15*time.Hour, 15*time.Hour))
	a := p.schedule(action.Scheduled, "key", "", scheduler.At(morning.Add(11*time.Hour))).Action

	env.Jump(morning.Add(13 * time.Hour).Sub(env.Now()))
	env.Advance(0)
	equal(t, "the next attempt", p.stored(a).NextAt, morning.Add(day).UTC())
	env.Advance(3 * day)
	p.wantRunsAt("key", morning, day, 2*day)
}

func TestAClosedWindowUsesNoTurnOfARate(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	evening := nextMorning(env.Now()).Add(12 * time.Hour)
	p.handle(succeed, scheduler.Rate(1, time.Hour))
	for _, key := range []string{"a", "b", "c"} {
		p.schedule(action.Scheduled, key, "", scheduler.At(evening.Add(-time.Minute)),
			scheduler.Window("08:00-20:00"), scheduler.WindowZone("Asia/Tokyo"))
	}
	env.Jump(evening.Sub(env.Now()))
	env.Advance(0)
	testkit.Must(p.Schedule(p.ctx(), "urgent", "", scheduler.After(0)))(t)
	env.Advance(time.Minute)
	p.wantRunsAt("urgent", evening, 0)
}
