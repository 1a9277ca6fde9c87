package rules_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
)

// storedWorld has a series as format 2 stores it, with the payload {"a":1,"b":2} and one occurrence that waits.
func storedWorld(t *testing.T, recurrence, due string) *world {
	w := newWorld(t)
	state := fmt.Sprintf(`{"kind":"k","key":"key","arrivals":1,
		"actions":[{"id":"old-1","state":"waiting","issued_at":%[3]q,"due_at":%[2]q,"series_id":"old","arrival":1,"history_apart":true}],
		"series":{"id":"old",%[1]s,"payload_hash":"QyWM_3g_5wNtikMDP4MK3w","issued_at":%[3]q,"arrival":1,
			"first_issued_at":%[3]q,"arrived_at":%[3]q,"through":%[2]q,"made":1}}`,
		recurrence, epoch.Add(arguments{t: t}.parse(due)).Format(time.RFC3339), epoch.Format(time.RFC3339))
	if err := json.Unmarshal([]byte(state), &w.timeline); err != nil {
		t.Fatal(err)
	}
	w.seq, w.data[1] = 1, `{"a":1,"b":2}`
	w.timeline.Place(w.seq)
	return w
}

func TestAStoredSeriesRunsOnlyItsNewestOccurrenceUntilItIsDeclaredAgain(t *testing.T) {
	w := storedWorld(t, `"every":3600000000000`, "1h")
	if got := w.timeline.SeriesView().CatchUp; got != action.CatchUpLatest {
		t.Errorf("it shows the policy %q", got)
	}
	w.run(`at 2h30m; start; leftout -> 1h..1h:1:catch_up
		finish success; update payload=edited
		series every=1h payload={"b":2,"a":1} -> duplicate old-3
		at 4h30m; waiting -> 3h:edited
		start -> old-3 started attempt 1
		finish success; start -> old-4 started attempt 1`)
}

func TestAStoredSeriesThatIsDeclaredAsAlwaysStaysInUTC(t *testing.T) {
	w := storedWorld(t, `"cron":"0 9 * * *","from":"2030-01-01T12:00:00Z"`, "21h")
	w.run(`at 1h; series cron=0_9_*_*_* from=0s in=Asia/Tokyo payload={"a":1,"b":2} -> duplicate old-1
		at 21h; start; waiting -> 45h:{"a":1,"b":2}`)
}

func TestAStoredRuleThatIsNowRefusedGoesOnRunning(t *testing.T) {
	w := storedWorld(t, `"cron":"0 12 * * ? *"`, "12m")
	w.run(`series cron=0_12_*_*_?_* -> error in cron
		at 12m; start; skip -> cancelled old-2
		waiting -> 2h12m:{"a":1,"b":2}`)
}

func TestAStoredIntervalOfDaysGoesOnToTheCalendarWithItsSkips(t *testing.T) {
	// It began in summer, so 24 hours at a time have brought it to an hour before its time of day.
	w := storedWorld(t, `"every":86400000000000,"tz":"Europe/Berlin","from":"2029-07-01T13:00:00Z"`, "1h")
	w.timeline.Skips = []time.Time{epoch.Add(25 * time.Hour)}
	w.run(`at 1h; start -> old-1 started attempt 1
		leftout -> 26h..26h:1:skipped
		waiting -> 50h:{"a":1,"b":2}`)
}

// Two zones stand in for two versions of one zone's rules. From 31 March 2030, they are an hour apart.
func TestEachDayHasOneOccurrenceWhicheverRulesOfTheZoneAProcessHas(t *testing.T) {
	const day = 24 * time.Hour
	check(t, 300, func(t *rapid.T) {
		w := newWorld(t)
		versions := []string{"Europe/Berlin", "Africa/Lagos"}
		// The fire time is 13:00 in the zone, which is 11:00 or 12:00 in UTC.
		rule := oneOf(t, "cron=0_13_*_*_*", "every=24h from=0s") + oneOf(t, "", " catchup=latest")
		w.run(fmt.Sprint("at ", 90*day-3*time.Hour, "; series tz=", oneOf(t, versions...), " ", rule))
		early := map[string]time.Duration{"Europe/Berlin": time.Hour}
		var ran, skipped, want []time.Duration
		dayOf := func(due time.Time) time.Duration { return due.Sub(epoch).Round(day) }
		for date := 90 * day; date < 96*day; date += day {
			for _, offset := range []time.Duration{-2 * time.Hour, -time.Hour, -30 * time.Minute, 0, 30 * time.Minute, 2 * time.Hour} {
				w.run(fmt.Sprint("at ", date+offset))
				zone := oneOf(t, versions...)
				w.timeline.Series.TimeZone = zone
				w.last.Events = nil
				switch oneOf(t, "", "", "", "", "", "declare", "declare", "skip", "skip ahead", "skip amiss") {
				case "declare":
					w.run(fmt.Sprint("series tz=", zone, " ", rule, " payload=P", w.seq))
				case "skip":
					w.run("skip")
				case "skip ahead":
					w.do(fmt.Sprint("skip due=", date+2*day-early[zone]))
				case "skip amiss":
					w.run(fmt.Sprint("skip due=", date+day+time.Hour, " -> not_found"))
				}
				if !w.last.SkippedAt.IsZero() && w.last.Outcome == action.Cancelled {
					skipped = append(skipped, dayOf(w.last.SkippedAt))
				}
				w.last.SkippedAt = time.Time{}
				for w.do("start") != "error: no action is due" {
					if attempt, ok := w.timeline.Attempt(w.claim); ok {
						ran = append(ran, dayOf(attempt.Action.DueAt))
						w.run("finish success")
					}
				}
			}
			if !slices.Contains(skipped, date) {
				want = append(want, date)
			}
		}
		if !slices.Equal(ran, want) {
			t.Fatalf("it ran on the days %v, not %v", ran, want)
		}
	})
}
