package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
)

func (a arguments) priority() (priority action.Priority) {
	_ = priority.UnmarshalText([]byte(a.value("priority"))) // A schedule that names none is normal.
	return priority
}

func (w *world) describePriority() string {
	priority, risesAt := w.timeline.PriorityAt(w.now)
	if risesAt.IsZero() {
		return priority.String()
	}
	return fmt.Sprint(priority, " rises=", risesAt.Sub(epoch))
}

func TestAnyOrderOfArrivalLeavesTheSamePriority(t *testing.T) {
	priorityAfter := func(t *rapid.T, commands []string) string {
		w := newWorld(t)
		w.now = w.now.Add(time.Minute)
		w.run(strings.Join(commands, "; "))
		return w.describePriority()
	}
	check(t, 100, func(t *rapid.T) {
		mode := oneOf(t, "replace", "add", "debounce")
		var commands []string
		for i := range rapid.IntRange(1, 5).Draw(t, "schedules") {
			hours, priority := rapid.IntRange(1, 3).Draw(t, "due"), oneOf(t, "high", "normal", "low")
			command := fmt.Sprintf("schedule a%d stamp=%ds due=%dh%dm mode=%s priority=%s", i, i, hours, i, mode, priority)
			commands = append(commands, command)
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 3).Draw(t, "repeats")
		shuffled := rapid.Permutation(append(repeats, commands...)).Draw(t, "order")
		if want, got := priorityAfter(t, commands), priorityAfter(t, shuffled); got != want {
			t.Fatalf("%q gives %s\n%q gives %s", commands, want, shuffled, got)
		}
	})
}
