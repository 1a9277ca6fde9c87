package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
)

// openMinutes is open in the first and the third minute after the epoch, and then for the rest of the hour.
const openMinutes = " window=12:00-12:01,12:02-12:03,12:04-13:00 tz=UTC"

func isOpen(at time.Time) bool {
	minute := at.Hour()*60 + at.Minute() - 12*60
	return minute == 0 || minute == 2 || minute >= 4 && minute < 60
}

func TestAnyOrderOfArrivalLeavesTheSameActionsWaitingForAWindow(t *testing.T) {
	check(t, 200, func(t *rapid.T) {
		commands := stampedCommands(t)
		for i, command := range commands {
			// The epoch is then a minute before the opening, so every fire time moves to it.
			if strings.HasPrefix(command, "schedule") {
				commands[i] += " window=12:01-13:00 tz=UTC"
			}
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 5).Draw(t, "repeats")
		shuffled := rapid.Permutation(append(repeats, commands...)).Draw(t, "order")
		if want, got := waitingAfter(t, commands), waitingAfter(t, shuffled); !slices.Equal(got, want) {
			t.Fatalf("%q leaves %v\n%q leaves %v", commands, want, shuffled, got)
		}
	})
}

func TestNoHistoryStartsAnAttemptOutsideItsWindow(t *testing.T) {
	starts, postponements := 0, 0
	check(t, 100, func(t *rapid.T) {
		w := newWorld(t)
		w.run("at 55s")
		for n := range 80 {
			command := anyCommand(t, w, n)
			switch {
			case strings.HasPrefix(command, "schedule") && !strings.Contains(command, "window="):
				command += openMinutes
			case strings.HasPrefix(command, "at "):
				command = fmt.Sprint("at ", w.now.Sub(epoch)+time.Duration(rapid.IntRange(1, 40).Draw(t, "step"))*time.Second)
			}
			w.last.Events = nil
			if got := w.do(command); strings.Contains(got, "cannot happen") {
				t.Fatalf("%s: %s", command, got)
			}
			for _, event := range w.last.Events {
				switch a, _ := w.timeline.Action(event.ActionID); {
				case event.Type == action.TaskPostponed:
					postponements++
				case event.Type != action.TaskStarted || " window="+a.Window+" tz=UTC" != openMinutes:
				case isOpen(w.now):
					starts++
				default:
					t.Fatalf("%s started at %s", a.ID, span(w.now))
				}
			}
			checkTimeline(t, w, nil, nil)
		}
	})
	if starts == 0 || postponements == 0 {
		t.Errorf("the histories had %d starts and %d postponements", starts, postponements)
	}
}
