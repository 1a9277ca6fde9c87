package rules_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

// scriptRRule spells an rrule of a script, which has | between its lines and + between the parts of a line.
var scriptRRule = strings.NewReplacer("|", "\n", "+", ";").Replace

func scriptCount(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0
	}
	return rules.GivenCount(n)
}

func TestInAnyOrderASeriesRunsItsCountLessItsSkips(t *testing.T) {
	check(t, 200, func(t *rapid.T) {
		rule := oneOf(t, "every=1h from=1h", "cron=0_*_*_*_*", "rrule=DTSTART:20200101T000000Z|FREQ=HOURLY")
		skipped := rapid.IntRange(1, 6).Draw(t, "skipped")
		commands := []string{fmt.Sprintf("skip due=%dh stamp=1s", skipped)}
		var count int
		for stamp := range rapid.IntRange(1, 4).Draw(t, "declarations") {
			count = rapid.IntRange(1, 5).Draw(t, "count")
			commands = append(commands, fmt.Sprintf("series %s count=%d stamp=%ds", rule, count, stamp+2))
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 3).Draw(t, "repeats")
		w := newWorld(t).run("at 10s")
		for _, command := range rapid.Permutation(append(repeats, commands...)).Draw(t, "order") {
			w.run(command)
		}
		var ran, want []int
		for hour := 1; hour <= 7; hour++ {
			if hour <= count && hour != skipped {
				want = append(want, hour)
			}
			w.run(fmt.Sprintf("at %dh", hour))
			if strings.Contains(w.do("start"), "started") {
				ran = append(ran, hour)
				w.run("finish success")
			}
		}
		if !slices.Equal(ran, want) {
			t.Fatalf("it ran at the hours %v, want %v", ran, want)
		}
	})
}

func TestAnImportedSeriesGoesOnWithItsCount(t *testing.T) {
	from := newWorld(t).run("series every=1h count=3; at 1h; start; finish success; series every=1h count=3 payload=B")
	pending, _ := from.timeline.Export(from.now)
	to := newWorld(t).run("at 1h")
	for _, line := range pending {
		line.Import.ExportedAt = from.now
		to.must(line)
	}
	to.run("at 2h; start; finish success; waiting -> 3h; at 3h; start; state -> ended")
}

func TestAPreviewEndsWithTheCount(t *testing.T) {
	times, err := rules.Repeat(action.Recurrence{Every: time.Hour, Count: 2}).Preview(epoch, 10)
	if err != nil || len(times) != 2 {
		t.Fatalf("got %v, %v", times, err)
	}
}
