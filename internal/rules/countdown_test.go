package rules_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

func drawPauses(t *rapid.T, most, lastStamp int) (commands []string) {
	for range rapid.IntRange(1, most).Draw(t, "pauses") {
		verb := oneOf(t, "pause for=1s", "pause for=3s", "pause for=1h", "resume", "resume")
		commands = append(commands, fmt.Sprintf("%s stamp=%ds", verb, rapid.IntRange(0, lastStamp).Draw(t, "stamp")))
	}
	return commands
}

// countdownsAfter returns the business key, the fire time and the end of the pause of each action that waits.
func countdownsAfter(t *rapid.T, commands []string) (countdowns []string) {
	w := newWorld(t).run("at 10s")
	for _, command := range commands {
		w.run(command)
	}
	for _, a := range w.timeline.Actions() {
		if a.State == action.StateWaiting {
			countdowns = append(countdowns, fmt.Sprint(a.BusinessKey(), " ", span(a.DueAt), " ", span(a.PausedUntil)))
		}
	}
	slices.Sort(countdowns)
	return countdowns
}

// Every command is also replayed, and compared with the state that it gave: see world.decide.
func TestAnyOrderOfPausesLeavesTheSameTime(t *testing.T) {
	check(t, 300, func(t *rapid.T) {
		commands := drawPauses(t, 6, 9)
		debounces := rapid.Bool().Draw(t, "debounces")
		for i, stamp := range rapid.SliceOfNDistinct(rapid.IntRange(0, 9), 1, 4, rapid.ID).Draw(t, "stamps") {
			options := oneOf(t, "due=20s", "due=21s", "due=23s") + oneOf(t, "", " mode=add", " mode=add")
			if debounces {
				options = "after=20s mode=debounce maxwait=24s"
			}
			commands = append(commands, fmt.Sprintf("schedule a%d stamp=%ds %s", i, stamp, options))
		}
		if !debounces && rapid.Bool().Draw(t, "cancels") {
			commands = append(commands, fmt.Sprintf("cancel stamp=%ds", rapid.IntRange(0, 9).Draw(t, "cancel")))
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 5).Draw(t, "repeats")
		shuffled := rapid.Permutation(append(repeats, commands...)).Draw(t, "order")
		if want, got := countdownsAfter(t, commands), countdownsAfter(t, shuffled); !slices.Equal(got, want) {
			t.Fatalf("%q leaves %v\n%q leaves %v", commands, want, shuffled, got)
		}
	})
}

// The model is a timer that ticks once a second. There are more pauses than a key remembers.
func TestACountdownRunsExactlyWhileItIsNotPaused(t *testing.T) {
	check(t, 25, func(t *rapid.T) {
		w := newWorld(t).run("schedule a after=100s")
		now, stoppedUntil := 0, 0
		for left := 100; left > 0; now++ {
			w.run(fmt.Sprintf("at %ds", now))
			switch length := rapid.IntRange(-2, 4).Draw(t, "length"); {
			case now > 90:
			case length < 0:
				w.run("resume")
				stoppedUntil = now
			case length > 0:
				w.run(fmt.Sprintf("pause for=%ds -> paused a", length))
				if now >= stoppedUntil {
					stoppedUntil = now + length
				}
			}
			if now >= stoppedUntil {
				left--
			}
		}
		w.run("waiting -> " + span(epoch.Add(time.Duration(now)*time.Second)))
	})
}

func TestAPausedActionFiresOnlyInItsWindow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.must(rules.Schedule{
		ID: "a", Stamp: rules.Stamp{IssuedAt: epoch}, When: rules.After(time.Hour),
		Terms: rules.Terms{Window: "12:00-14:00", WindowZone: "UTC"},
	})
	w.run("pause for=2h; waiting -> 24h")
	w.run("at 30m; resume; waiting -> 1h30m")
	w.run("at 1h; pause for=2h; waiting -> 24h")
	// The countdown has run out by now, and only the wait for the opening is left.
	w.run("at 23h50m; pause for=20m -> paused a; waiting -> 24h20m")
}

func TestAnImportedPauseCanBeResumed(t *testing.T) {
	t.Parallel()
	from := newWorld(t).run("schedule a after=15m; at 1m; pause for=1m; at 5m; pause for=20m; at 16m")
	pending, _ := from.timeline.Export(from.now)
	pending[0].Import.ExportedAt = from.now

	to := newWorld(t).run("at 17m")
	to.must(pending[0])
	to.run("waiting -> 36m; paused -> a:25m")
	to.run("pause for=1m stamp=1m; pause for=20m stamp=5m; waiting -> 36m")
	to.run("resume; waiting -> 28m")
}
