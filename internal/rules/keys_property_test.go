package rules_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

func TestAnyOrderOfArrivalWithStampedErasesLeavesTheSameActionsWaiting(t *testing.T) {
	check(t, 400, func(t *rapid.T) {
		// A cancel by id also covers a later schedule, and an erase forgets it.
		commands := slices.DeleteFunc(stampedCommands(t), func(c string) bool { return strings.HasPrefix(c, "cancel id") })
		for range rapid.IntRange(1, 2).Draw(t, "erases") {
			commands = append(commands, fmt.Sprintf("erase stamp=%ds", rapid.IntRange(0, 4).Draw(t, "stamp")))
		}
		tenant := oneOf(t, "", " tenant=a")
		for i := range commands {
			commands[i] += tenant
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 5).Draw(t, "repeats")
		shuffled := rapid.Permutation(append(repeats, commands...)).Draw(t, "order")
		if want, got := waitingAfter(t, commands), waitingAfter(t, shuffled); !slices.Equal(got, want) {
			t.Fatalf("%q leaves %v\n%q leaves %v", commands, want, shuffled, got)
		}
	})
}

func (w *world) unsettled(matches func(action.Action) bool) []action.Action {
	return slices.DeleteFunc(w.timeline.Actions(), func(a action.Action) bool { return a.State.Settled() || !matches(a) })
}

func TestOnASharedKeyNoTenantChangesOrIsShownAnothersActions(t *testing.T) {
	check(t, 300, func(t *rapid.T) {
		w := newWorld(t)
		if rapid.Bool().Draw(t, "shared from the start") {
			// Only data of format 2 can have both tenants' actions waiting.
			w.run("schedule first due=2s tenant=a; schedule second due=3s mode=add")
			w.timeline.Entries[1].Tenant = "b"
		}
		for n := range 60 {
			command, tenant := anyCommand(t, w, n), oneOf(t, "a", "a", "b")
			verb := strings.Fields(command)[0]
			if slices.Contains([]string{"start", "finish", "progress", "at", "upkeep"}, verb) {
				w.do(command)
				continue
			}
			w.do("upkeep") // What the clock alone changes is not the command's doing.
			isOthers := func(a action.Action) bool { return rules.OtherTenants(tenant, a.Tenant) && a.SeriesID == "" }
			before := w.unsettled(isOthers)
			w.last = rules.Decision{}
			w.do(command + " tenant=" + tenant)
			if after := w.unsettled(isOthers); !reflect.DeepEqual(after, before) {
				t.Fatalf("%q of tenant %s changed\n%+v to\n%+v", command, tenant, before, after)
			}
			shown := slices.Concat(w.last.Replaced, w.last.Spared)
			for _, answer := range w.last.Answers {
				shown = append(shown, answer.Action)
			}
			if slices.ContainsFunc(shown, func(a action.Action) bool { return a.Tenant != tenant }) {
				t.Fatalf("%q showed tenant %s %+v", command, tenant, shown)
			}
		}
	})
}

func TestAnEraseAllLeavesNothingThatMatchesAndAllElseThatIsUnsettled(t *testing.T) {
	check(t, 300, func(t *rapid.T) {
		w := newWorld(t)
		erased := action.NewTags("7")
		for n := range 60 {
			w.do(anyCommand(t, w, n) + oneOf(t, " tag=7", " tag=8", ""))
			if rapid.IntRange(0, 7).Draw(t, "erase") > 0 {
				continue
			}
			w.now = w.now.Add(time.Millisecond)
			w.do("upkeep")
			others := w.unsettled(func(a action.Action) bool { return a.Tags != erased })
			series := w.timeline.SeriesView()
			w.run("eraseall tag=7")
			for _, a := range others {
				if now, _ := w.timeline.Action(a.ID); now != a {
					t.Fatalf("the erase-all changed\n%+v to\n%+v", a, now)
				}
			}
			if series.Tags != erased && series.State == action.SeriesStateActive && w.timeline.SeriesView().ID != series.ID {
				t.Fatalf("the erase-all took the series %+v", series)
			}
			done := slices.ContainsFunc(w.last.Events, func(e rules.Event) bool { return e.Type == action.TimelineErased })
			for _, a := range w.timeline.Actions() {
				if a.Tags == erased && (done || a.State == action.StateWaiting) {
					t.Fatalf("the erase-all left %+v", a)
				}
			}
		}
	})
}
