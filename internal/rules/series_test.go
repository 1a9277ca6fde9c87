package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

func TestAnyOrderOfSeriesSkipsDebouncesAndCancelsLeavesTheSamePayloadsWaiting(t *testing.T) {
	check(t, 1500, func(t *rapid.T) {
		stamps := rapid.Permutation([]int{1, 2, 3, 4, 5, 6, 7, 8}).Draw(t, "stamps")
		var commands []string
		for _, stamp := range stamps[:rapid.IntRange(1, 8).Draw(t, "commands")] {
			hour := fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "hour"), "h")
			commands = append(commands, oneOf(t,
				"series every="+oneOf(t, "1h", "2h")+" from="+hour+" payload="+oneOf(t, "A", "B")+oneOf(t, "", " catchup=latest"),
				"series every=24h from="+hour+" tz="+oneOf(t, "UTC", "Europe/Berlin", "+01:00")+" payload="+oneOf(t, "A", "B"),
				"skip due="+hour,
				fmt.Sprintf("schedule # noid mode=debounce due=%s payload=D%d", oneOf(t, "30m", "90m", hour), stamp),
				"cancel"+oneOf(t, "", "", "", " seal", " force"),
			)+fmt.Sprintf(" stamp=%ds", stamp))
		}
		waitingAfter := func(commands []string) string {
			w := newWorld(t).run("at 10s")
			for i, command := range commands {
				w.run(strings.Replace(command, "#", fmt.Sprint("made", i), 1))
			}
			return w.do("waiting")
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 5).Draw(t, "repeats")
		shuffled := rapid.Permutation(append(repeats, commands...)).Draw(t, "order")
		if want, got := waitingAfter(commands), waitingAfter(shuffled); got != want {
			t.Fatalf("%q leaves %v\n%q leaves %v", commands, want, shuffled, got)
		}
	})
}

func TestInAnyOrderTheLatestPayloadWinsAndNoDeclarationMovesTheTimes(t *testing.T) {
	spellings := [][]string{{`{"a":1,"b":2}`, `{"b":2.0,"a":1}`}, {`{"a":1,"b":3}`, `{"b":3,"\u0061":1}`}}
	check(t, 300, func(t *rapid.T) {
		const day = 24 * time.Hour
		every := rapid.SampledFrom([]time.Duration{time.Hour, 100 * day}).Draw(t, "every")
		declare := fmt.Sprint("series every=", every)
		w := newWorld(t).run("at 10s")
		anchored := rapid.Bool().Draw(t, "anchored")
		if anchored {
			w.run(declare + " from=30m in=Europe/Berlin stamp=0s")
		}
		var commands []string
		var latest string
		for stamp := range rapid.IntRange(1, 6).Draw(t, "commands") {
			latest = oneOf(t, rapid.SampledFrom(spellings).Draw(t, "value")...)
			command := fmt.Sprintf("%s payload=%s stamp=%ds%s", declare, latest, stamp+1, oneOf(t, "", " catchup=latest", " grace=1s"))
			if anchored {
				command += oneOf(t, "", " from=30m", " from=30m in=Asia/Tokyo")
			}
			commands = append(commands, command)
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 5).Draw(t, "repeats")
		next := w.timeline.SeriesView().NextDueAt
		for _, command := range rapid.Permutation(append(repeats, commands...)).Draw(t, "order") {
			got := w.run(command).timeline.SeriesView().NextDueAt
			if !next.IsZero() && !got.Equal(next) {
				t.Fatalf("%q moves the next occurrence from %s to %s", command, span(next), span(got))
			}
			next = got
		}
		if _, got, _ := strings.Cut(w.do("waiting"), ":"); !command.SamePayload([]byte(got), []byte(latest)) {
			t.Fatalf("%s is waiting, not %s", got, latest)
		}
	})
}

func TestEachOccurrenceRunsOnceOrIsOnRecordAsLeftOut(t *testing.T) {
	check(t, 200, func(t *rapid.T) {
		w := newWorld(t)
		declare := "series every=1s from=1s" + oneOf(t, "", " catchup=latest") + oneOf(t, "", " grace=2s", " within=3s", " jitter=3s", " giveup=2s")
		dueOf, accounted := map[string]time.Time{}, map[time.Time]string{}
		account := func(due time.Time, how string) {
			if was := accounted[due]; was == "started" || was != "" && how == "started" {
				t.Fatalf("the occurrence at %s is both %s and %s", span(due), was, how)
			}
			accounted[due] = how
		}
		for command, n := declare, 0; n < 80; n++ {
			w.last = rules.Decision{}
			w.do(command)
			for _, e := range w.last.Events {
				switch e.Type {
				case action.TaskScheduled:
					dueOf[e.ActionID] = e.DueAt
				case action.TaskStarted:
					if e.Attempt == 1 {
						account(dueOf[e.ActionID], "started")
					}
				case action.TaskCancelled, action.TaskMissed:
					if e.Reason != "replaced" { // The series that replaces it must account for it.
						account(dueOf[e.ActionID], "dropped")
					}
				case action.OccurrencesLeftOut:
					for due := e.DueAt; !due.After(e.Through); due = due.Add(time.Second) {
						account(due, "left out")
					}
				default:
				}
			}
			ahead := w.now.Sub(epoch) + time.Duration(rapid.IntRange(1, 6).Draw(t, "ahead"))*time.Second
			stamp := fmt.Sprint(" stamp=", w.now.Sub(epoch)+time.Duration(n+1)*time.Millisecond)
			changed := strings.Replace(declare, "from=1s", "payload=changed", 1)
			command = oneOf(t, "start", "finish success", fmt.Sprint("at ", ahead), "start", "finish permanent", "finish error",
				"skip", fmt.Sprint("skip due=", ahead), declare+stamp, changed+stamp, "pause", "resume", "resume")
		}
		for _, a := range w.timeline.Actions() {
			if a.State == action.StateWaiting {
				accounted[a.DueAt] = "waiting"
			}
		}
		for due := epoch.Add(time.Second); due.Before(w.timeline.SeriesView().NextDueAt); due = due.Add(time.Second) {
			if accounted[due] == "" {
				t.Fatalf("nothing is on record of the occurrence at %s", span(due))
			}
		}
	})
}

func TestFailedOccurrencesNeitherStopASeriesNorFillItsKey(t *testing.T) {
	w := newWorld(t).run("series every=1s")
	for i := range 100 {
		w.run(fmt.Sprintf("at %ds; start; finish permanent -> failed", i+1))
	}
	w.run("events -> TaskFailed:s1-100 TaskAborted:s1-84; causes -> never:permanent never:too_many_failed; waiting -> 1m41s")
	if parked := slices.DeleteFunc(w.timeline.Actions(), func(a action.Action) bool { return !a.State.Parked() }); len(parked) != 16 {
		t.Errorf("%d are parked", len(parked))
	}
	w.run("schedule late due=1h stamp=0s -> scheduled late")
}
