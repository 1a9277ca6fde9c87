package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// The manual shows the body of this function.
func declareReport(ctx context.Context, report *scheduler.Kind[string]) error {
	nightly := scheduler.Cron("30 2 * * *", scheduler.TimeZone("Europe/Berlin"))
	if _, err := report.Schedule(ctx, "clinic-7", "bookings", nightly); err != nil {
		return err
	}
	return nil
}

func TestASeriesRunsSkipsPausesAndEnds(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t, scheduler.Mode(action.ModeDebounce), scheduler.MaxWait(time.Minute))
	p.handle(succeed)
	const key, first = "clinic-7", 13*time.Hour + 30*time.Minute
	start := env.Now()
	testkit.Check(t, declareReport(p.ctx(), p.Kind))
	env.Advance(day)
	testkit.Check(t, declareReport(p.ctx(), p.Kind))
	skipped := testkit.Must(p.Skip(p.ctx(), key, time.Time{}))(t)
	equal(t, "the skip", fmt.Sprint(skipped.Outcome, skipped.At.Sub(start)), fmt.Sprint(action.Cancelled, first+day))
	env.Advance(2 * day)
	equal(t, "the pause", testkit.Must(p.PauseSeries(p.ctx(), key))(t).Series.State, action.SeriesStatePaused)
	env.Advance(2 * day)
	equal(t, "the next time", testkit.Must(p.ResumeSeries(p.ctx(), key))(t).Series.NextDueAt.Sub(start), first+5*day)
	env.Advance(day)
	equal(t, "the end", p.cancel(action.Cancelled, key).SeriesEnded, true)
	env.Advance(2 * day)
	p.wantRunsAt(key, start, first, first+2*day, first+5*day)
	p.wantRuns(key, "bookings", "bookings", "bookings")
	equal(t, "the state", p.timeline(key).Series.State, action.SeriesStateEnded)

	wantRefusal(t, errorOf(p.Schedule(p.ctx(), key, "", scheduler.Every(day), scheduler.Mode(action.ModeAdd))), "mode", "series")
	wantRefusal(t, errorOf(p.Schedule(p.ctx(), key, "", scheduler.Every(day), scheduler.ID("mine"))), "id", "series")
	wantRefusal(t, errorOf(p.Reschedule(p.ctx(), key, scheduler.Every(day))), "at", "series")
	p.add("other", "", time.Hour, scheduler.Mode(action.ModeAdd))
}

func TestJitterSpreadsStartsAndKeepsFireTimes(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.handle(succeed)
	due := env.Now().Add(time.Hour)
	p.addMany("key", 10, func(int) scheduler.When { return scheduler.Every(time.Hour, scheduler.Jitter(time.Minute)) })
	env.Advance(time.Hour + time.Minute)
	starts := slices.Compact(p.starts())
	if len(starts) != 10 || starts[0].Before(due) || !p.runsOf("key3")[0].DueAt.Equal(due) {
		t.Errorf("the starts are %v", starts)
	}
}

func TestPreviewGivesTheTimesOfASeries(t *testing.T) {
	t.Parallel()
	from := time.Date(2031, time.January, 31, 9, 0, 0, 0, time.UTC)
	days := func(when scheduler.When) []string {
		return each(testkit.Must(scheduler.Preview(when, from.Add(year), 3))(t), func(at time.Time) string { return at.Format("06-01-02") })
	}
	equalSlices(t, "months", days(scheduler.EveryMonths(1, scheduler.From(from))), []string{"31-01-31", "31-02-28", "31-03-31"})
	equalSlices(t, "days", days(scheduler.Every(day, scheduler.Until(from.Add(year+2*day)))), []string{"32-02-01", "32-02-02"})
	wantRefusal(t, errorOf(scheduler.Preview(scheduler.Every(day), from, 1001)), "count", "1000")
	wantRefusal(t, errorOf(scheduler.Preview(scheduler.At(from), from, 1)), "cron", "needed")
}

func TestSeriesAreListedInPages(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.addMany("key", 7, func(int) scheduler.When { return scheduler.Every(time.Hour) })
	p.schedule(action.Scheduled, "key0", "replaced", scheduler.Every(day))
	p.add("single", "", time.Hour)
	define(t, env.Scheduler(), "other").schedule(action.Scheduled, "x", "", scheduler.Every(day))
	var keys []string
	for query := (scheduler.SeriesQuery{Kind: "k", Limit: 2}); ; {
		page := testkit.Must(p.s.ListSeries(p.ctx(), query))(t)
		keys = append(keys, each(page.Series[:min(len(page.Series), 2)], func(s action.Series) string { return s.Key })...)
		if query.Cursor = page.NextCursor; query.Cursor == "" {
			break
		}
	}
	equal(t, "the keys", strings.Join(slices.Sorted(slices.Values(keys)), " "), "key0 key1 key2 key3 key4 key5 key6")
	wantRefusal(t, errorOf(p.s.ListSeries(p.ctx(), scheduler.SeriesQuery{Cursor: "9-x"})), "cursor", "page")
}

func TestConcurrentUpdatesAllTakeEffect(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := s.open(scheduler.Config{}).handle(succeed)
	made := p.add("mail", "", time.Minute)
	var editors sync.WaitGroup
	for range 4 {
		other := s.open(scheduler.Config{})
		editors.Go(func() {
			for range 5 {
				if result, err := other.Update(t.Context(), "mail", func(text *string) error { *text += "x"; return nil }); result.Outcome != action.Updated {
					t.Errorf("got %s, %v", result.Outcome, err)
				}
			}
		})
	}
	editors.Wait()
	wantError(t, errorOf(p.Update(p.ctx(), "mail", func(text *string) error { *text = "lost"; return errHandler })), errHandler)
	p.start()
	s.jump(time.Minute)
	p.await(made, action.StateCompleted)
	p.wantRuns("mail", strings.Repeat("x", 20))
	equal(t, "a late update", testkit.Must(p.Update(p.ctx(), "mail", func(*string) error { return errHandler }))(t).Outcome, action.TooLate)
}

func TestADeadlineEndsRetriesAndRetryNowEndsABackoff(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.handle(fail, scheduler.Backoff(6*time.Hour, 6*time.Hour))
	made := p.add("key", "", 0, scheduler.GiveUpAfter(time.Hour))
	env.Advance(time.Minute)
	equal(t, "the outcome", testkit.Must(p.RetryNow(p.ctx(), "key"))(t).Outcome, action.Retried)
	env.Advance(day)
	p.wantRunsAt("key", made.DueAt, 0, time.Minute)
	p.wantHistory("key", "TaskScheduled", "TaskStarted", "TaskDeferred:error", "TaskExpedited", "TaskStarted", "TaskDeferred:error", "TaskAborted:deadline")
}

func TestTriggersAreSmallAndAreTakenWhenSchedulesAreNot(t *testing.T) {
	t.Parallel()
	s := testkit.Scheduler(t, testkit.Broker(t, embedded.Config{MaxBytes: 16 << 20}).JetStream(), scheduler.Config{Shards: 1})
	p := define(t, s, "k", scheduler.Mode(action.ModeDebounce), scheduler.MaxWait(year))
	made := p.add("switch", "", time.Hour)
	stored := func() uint64 {
		return testkit.Must(testkit.Engine(s).Namespace().LogInfo(t.Context(), 0))(t).State.Bytes
	}
	before := stored()
	for range 50 {
		equal(t, "the id", p.add("switch", "", time.Hour).ID, made.ID)
	}
	if size := (stored() - before) / 50; size >= 1000 {
		t.Errorf("a trigger stores %d bytes", size)
	}
	for size, n := 200_000, 0; size > 0; n++ {
		if _, err := p.Schedule(p.ctx(), fmt.Sprint(n), strings.Repeat("x", size-1), scheduler.After(day), scheduler.Mode(action.ModeAdd)); err != nil {
			wantError(t, err, scheduler.ErrStorageFull)
			size /= 8
		}
	}
	wantError(t, errorOf(p.Schedule(p.ctx(), "new switch", "", scheduler.After(time.Hour))), scheduler.ErrStorageFull)
	p.add("switch", "", 2*time.Hour)
	var err error
	for n := 0; err == nil && n < 100; n++ {
		_, err = p.Schedule(p.ctx(), "switch", strings.Repeat("x", 100_000), scheduler.After(time.Hour))
	}
	wantErrorText(t, err, "kept for the actions already scheduled")
	p.cancel(action.Cancelled, "switch")
}
