package rules_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// check runs a property from a fixed seed. -rapid.seed and -rapid.checks try other cases, or more.
func check(t *testing.T, cases int, property func(*rapid.T)) {
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": fmt.Sprint(cases), "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		// Set through its value, a flag does not count as given.
		if err := flag.Lookup(name).Value.Set(value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

func oneOf(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

// stampedCommands draws from so few times that many stamps and fire times are equal.
func stampedCommands(t *rapid.T) (commands []string) {
	second := func(name string) string { return fmt.Sprintf(" %s=%ds", name, rapid.IntRange(0, 4).Draw(t, name)) }
	var times, ids []string
	for i := range rapid.IntRange(1, 7).Draw(t, "schedules") {
		when, id := second("stamp")+second("due"), oneOf(t, fmt.Sprint("id", i), "# noid")
		times, ids = append(times, when), append(ids, id)
		commands = append(commands, "schedule "+id+when+oneOf(t, "", " mode=add"))
	}
	targets := []string{"", "", " seal"}
	for i, id := range ids {
		// Only arrival tells two schedules with one stamp and fire time apart, so a cancel by id can tell the order.
		if id != "# noid" && strings.Count(strings.Join(times, ""), times[i]) == 1 {
			targets = append(targets, " "+id)
		}
	}
	for range rapid.IntRange(0, 4).Draw(t, "cancels") {
		commands = append(commands, "cancel"+oneOf(t, targets...)+second("stamp")+oneOf(t, "", "", "", " force"))
	}
	return commands
}

func waitingAfter(t *rapid.T, commands []string) (businessKeys []string) {
	w := newWorld(t)
	for i, command := range commands {
		w.now = w.now.Add(time.Second)
		w.run(strings.Replace(command, "#", fmt.Sprint("made", i), 1))
	}
	for _, a := range w.timeline.Actions() {
		if a.State == action.StateWaiting {
			businessKeys = append(businessKeys, a.BusinessKey())
		}
	}
	slices.Sort(businessKeys)
	return businessKeys
}

func TestAnyOrderOfArrivalLeavesTheSameActionsWaiting(t *testing.T) {
	check(t, 400, func(t *rapid.T) {
		commands := stampedCommands(t)
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 5).Draw(t, "repeats")
		shuffled := rapid.Permutation(append(repeats, commands...)).Draw(t, "order")
		if want, got := waitingAfter(t, commands), waitingAfter(t, shuffled); !slices.Equal(got, want) {
			t.Fatalf("%q leaves %v\n%q leaves %v", commands, want, shuffled, got)
		}
	})
}

// anyCommand draws a command of any sort, or moves the clock. The n-th has an id of its own if it is a schedule.
func anyCommand(t *rapid.T, w *world, n int) string {
	near := func(name string, from, to int) string {
		return fmt.Sprintf(" %s=%s", name, w.now.Sub(epoch)+time.Duration(rapid.IntRange(from, to).Draw(t, name))*time.Second)
	}
	ids := []string{""}
	for _, a := range w.timeline.Actions() {
		ids = append(ids, " "+a.ID)
	}
	switch verb := oneOf(t, "schedule", "start", "finish", "cancel", "schedule", "start", "finish", "amend", "progress", "at", "upkeep", "burst", "series", "steer"); verb {
	case "series":
		return "series" + oneOf(t, " every=1s", " every=3s", " every=3s"+near("until", 0, 9)) + oneOf(t, "", near("stamp", -6, 2)) +
			oneOf(t, "", " catchup=latest") + oneOf(t, "", "", " grace=1s", " within=2s", " giveup=3s", " jitter=2s")
	case "steer":
		return oneOf(t, "skip", "skip"+near("due", -2, 6), "pause", "pause for=2s"+oneOf(t, "", near("stamp", -6, 2)), "resume", "resume", "update"+oneOf(t, ids...), "retry now")
	case "schedule":
		return fmt.Sprint("schedule a", n, near("due", -3, 3), oneOf(t, "", near("stamp", -6, 2)), oneOf(t, "", " noid"),
			oneOf(t, "", " mode=add", " mode=keep", " mode=debounce", " mode=debounce maxwait=2s"), oneOf(t, "", "", " grace=1s", " within=2s", " giveup=2s",
				" window=12:00-12:01 tz=UTC"))
	case "start":
		return "start" + oneOf(t, " undoable", "") + oneOf(t, "", " attempts=1")
	case "finish":
		return "finish " + oneOf(t, "success", "error", "permanent", "snooze", "shutdown", "lost")
	case "cancel":
		return "cancel" + oneOf(t, "", oneOf(t, ids...), "", "", "", " seal") + oneOf(t, near("stamp", -6, 2), "") + oneOf(t, "", "", " force")
	case "amend":
		return oneOf(t, "retry", "compensate", "reschedule", "retry", "compensate", "erase") + oneOf(t, ids...) + near("due", -3, 3)
	case "progress":
		return "progress" + oneOf(t, "", " save", " endundo")
	case "at":
		step, _ := time.ParseDuration(oneOf(t, "1s", "2s", "20s", "-1s", "1s", "100h"))
		return fmt.Sprint("at ", w.now.Sub(epoch)+step)
	case "burst":
		return oneOf(t, "upkeep", fmt.Sprintf("repeat 9 schedule a%d-# after=1s", n), "repeat 9 cancel unknown#")
	default:
		return verb
	}
}

// Every command is also replayed, and compared with the state that it gave: see world.decide.
func TestAnyHistoryReplaysToItsStateAndKeepsThePromises(t *testing.T) {
	seen := map[action.EventType]bool{}
	check(t, 300, func(t *rapid.T) {
		w := newWorld(t)
		cancelled, started, owedUndo := map[string]bool{}, map[string]bool{}, map[string]bool{}
		for n := range 80 {
			command := anyCommand(t, w, n)
			w.last = rules.Decision{}
			if got := w.do(command); strings.Contains(got, "cannot happen") {
				t.Fatalf("%s: %s", command, got)
			}
			for _, answer := range w.last.Answers {
				id := answer.Action.ID
				cancelled[id], owedUndo[id] = cancelled[id] || answer.Outcome == action.Cancelled, owedUndo[id] || answer.Outcome == action.Compensating
			}
			for _, replaced := range w.last.Replaced {
				cancelled[replaced.ID] = true
			}
			for _, event := range w.last.Events {
				seen[event.Type] = true
				switch a, _ := w.timeline.Action(event.ActionID); event.Type {
				case action.TaskStarted:
					started[a.ID] = true
					if w.now.Before(a.DueAt) || owedUndo[a.ID] {
						t.Fatalf("%s started at %s: before %s, or when it was to be undone", a.ID, span(w.now), span(a.DueAt))
					}
				case action.CompensationFailed:
					delete(owedUndo, a.ID)
				default:
				}
			}
			for id := range started {
				if cancelled[id] {
					t.Fatalf("after %q, %s is both started and cancelled", command, id)
				}
			}
			if series := w.timeline.SeriesView(); series.State == action.SeriesStateActive && series.NextDueAt.IsZero() {
				t.Fatalf("after %q, the series has lost its next occurrence", command)
			}
			checkTimeline(t, w, cancelled, owedUndo)
		}
	})
	for _, eventType := range action.EventTypes() {
		if !seen[eventType] && !t.Failed() {
			t.Errorf("no history had %s", eventType)
		}
	}
}

func checkTimeline(t *rapid.T, w *world, cancelled, owedUndo map[string]bool) {
	running, live, businessKeys := 0, 0, map[string]bool{}
	for _, a := range w.timeline.Actions() {
		switch {
		case cancelled[a.ID] && a.State != action.StateCancelled && a.State != action.StateMissed:
			t.Fatalf("%s was answered as cancelled, and is %s", a.ID, a.State)
		case owedUndo[a.ID] && a.State != action.StateStarted && a.State != action.StateCompensating && a.State != action.StateCompensated:
			t.Fatalf("%s was promised its undo, and is %s", a.ID, a.State)
		case a.State != action.StateCancelled && businessKeys[a.BusinessKey()]:
			t.Fatalf("two actions have the business key %s", a.BusinessKey())
		}
		if a.State != action.StateCancelled {
			businessKeys[a.BusinessKey()] = true
		}
		if a.State == action.StateStarted {
			running++
		}
		if a.State.Live() {
			live++
		}
	}
	if _, claimed := w.timeline.Attempt(w.claim); running > 1 || live > 0 && !claimed && w.timeline.RunAt().IsZero() && w.timeline.UpkeepAt().IsZero() {
		t.Fatalf("two actions run, or a live one will never be woken: %s", w.do("show"))
	}
}
