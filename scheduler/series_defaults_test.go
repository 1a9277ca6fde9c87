package scheduler_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestEveryOccurrenceRunsAfterAPauseOfItsKind(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.handle(succeed)
	p.schedule(action.Scheduled, "key", "old", scheduler.Every(time.Hour))
	testkit.Check(t, p.Pause(p.ctx()))
	env.Advance(3*time.Hour + time.Minute)
	p.schedule(action.Scheduled, "key", "new", scheduler.Every(time.Hour))
	env.Advance(2 * time.Hour)
	testkit.Check(t, p.Resume(p.ctx()))
	env.Advance(time.Second)
	p.wantRuns("key", "old", "old", "old", "new", "new")
}

func TestASeriesGoesOnAtItsNextFireTimeAfterFailures(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	back := env.Now().Add(19 * time.Second)
	p.handle(func(context.Context, *scheduler.Job[string]) error {
		if env.Now().Before(back) {
			return errHandler
		}
		return nil
	})
	p.schedule(action.Scheduled, "key", "", scheduler.Every(2*time.Second))
	env.Advance(20 * time.Second)
	equal(t, "the next fire time", p.timeline("key").Series.NextDueAt, back.Add(3*time.Second))
}

func TestANewPayloadKeepsTheTimesAndANewSpellingChangesNothing(t *testing.T) {
	t.Parallel()
	env, _ := onFakeTime(t)
	bills := testkit.Must(scheduler.Define[json.RawMessage](env.Scheduler(), "bill"))(t)
	first := env.Now().AddDate(0, 1, 0)
	for _, step := range []struct {
		payload string
		want    action.Outcome
	}{
		{`{"cents":100,"plan":"a"}`, action.Scheduled},
		{`{"plan":"a","cents":100.0}`, action.Duplicate},
		{`{"plan":"a","cents":120}`, action.Scheduled},
	} {
		result := testkit.Must(bills.Schedule(t.Context(), "key", json.RawMessage(step.payload), scheduler.EveryMonths(1)))(t)
		equal(t, "the outcome of "+step.payload, result.Outcome, step.want)
		equal(t, "the fire time of "+step.payload, result.Action.DueAt, first)
		env.Advance(5 * day)
	}
}

func TestASeriesCountsInTheZoneOfItsStart(t *testing.T) {
	t.Parallel()
	second := func(when scheduler.When, zone *time.Location) string {
		return testkit.Must(scheduler.Preview(when, time.Unix(2e9, 0), 2))(t)[1].In(zone).Format("01-02 15:04")
	}
	berlin := testkit.Must(time.LoadLocation("Europe/Berlin"))(t)
	for _, zone := range []*time.Location{berlin, time.FixedZone("", 3600)} {
		from := scheduler.From(time.Date(2047, time.March, 1, 0, 0, 0, 0, zone))
		equal(t, "months", second(scheduler.EveryMonths(1, from), zone), "04-01 00:00")
		equal(t, "weeks", second(scheduler.Every(35*day, from), zone), "04-05 00:00")
		equal(t, "a rule", second(scheduler.Cron("0 9 1 * *", from), zone), "04-01 09:00")
		equal(t, "months in UTC", second(scheduler.EveryMonths(1, from, scheduler.TimeZone("UTC")), time.UTC), "03-28 23:00")
	}
}

func TestDroppingOverdueOccurrencesIsTrouble(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.schedule(action.Scheduled, "all", "", scheduler.Every(time.Second))
	p.schedule(action.Scheduled, "latest", "", scheduler.Every(time.Second, scheduler.CatchUp(action.CatchUpLatest)))
	testkit.Check(t, p.Pause(p.ctx()))
	env.Advance(1002 * time.Second)
	// Like a start, an update first catches the series up.
	keep := func(*string) error { return nil }
	testkit.Must(p.Update(p.ctx(), "latest", keep))(t)
	testkit.Check(t, p.s.Health(p.ctx()))
	testkit.Must(p.Update(p.ctx(), "all", keep))(t)
	wantErrorText(t, p.s.Health(p.ctx()), `key "all" was too far behind, so its occurrences from 2030-01-01T12:00:01Z to 2030-01-01T12:00:02Z`)
}
