package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

func TestAnyOrderOfSeriesSkipsDebouncesAndCancelsLeavesTheSamePayloadsWaiting(t *testing.T) {
	check(t, 1500, func(t *rapid.T) {
		stamps := rapid.Permutation([]int{1, 2, 3, 4, 5, 6, 7, 8}).Draw(t, "stamps")
		var commands []string
		for _, stamp := range stamps[:rapid.IntRange(1, 8).Draw(t, "commands")] {
			hour := fmt.Sprint(rapid.IntRange(1, 3).Draw(t, "hour"), "h")
			commands = append(commands, oneOf(t,
				"series every="+oneOf(t, "1h", "2h")+" from="+hour+" payload="+oneOf(t, "A", "B"),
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

func TestEachOccurrenceRunsOnceOrIsOnRecordAsLeftOut(t *testing.T) {
	check(t, 200, func(t *rapid.T) {
		w := newWorld(t)
		declare := "series every=1s from=1s" + oneOf(t, "", " catchup=all") + oneOf(t, "", " grace=2s", " within=3s", " jitter=3s", " giveup=2s")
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
					account(dueOf[e.ActionID], "started")
				case action.TaskCancelled, action.TaskMissed:
					account(dueOf[e.ActionID], "dropped")
				case action.OccurrencesLeftOut:
					for due := e.DueAt; !due.After(e.Through); due = due.Add(time.Second) {
						account(due, "left out")
					}
				default:
				}
			}
			ahead := w.now.Sub(epoch) + time.Duration(rapid.IntRange(1, 6).Draw(t, "ahead"))*time.Second
			command = oneOf(t, "start", "finish success", fmt.Sprint("at ", ahead), "start", "finish permanent", "skip", fmt.Sprint("skip due=", ahead), declare, "pause", "resume", "resume")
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
