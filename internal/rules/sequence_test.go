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

// sequence reads steps=D,@TIME:PAYLOAD,... or steps=NxD, which is N steps that lie D apart.
func (a arguments) sequence() rules.When {
	var steps []rules.Step
	if count, gap, ok := strings.Cut(a.value("steps"), "x"); ok {
		for i := range a.number(count) {
			steps = append(steps, rules.Step{When: rules.After(time.Duration(i+1) * a.parse(gap))})
		}
		return rules.Sequence(steps)
	}
	for text := range strings.SplitSeq(a.value("steps"), ",") {
		text, payload, _ := strings.Cut(text, ":")
		text, isInstant := strings.CutPrefix(text, "@")
		step := rules.Step{When: rules.After(a.parse(text)), Payload: []byte(payload)}
		if isInstant {
			step.When = rules.At(epoch.Add(a.parse(text)))
		}
		steps = append(steps, step)
	}
	return rules.Sequence(steps)
}

// noteSpans keeps where the payloads of the steps that the last record made are in it.
func (w *world) noteSpans() {
	for _, event := range w.last.Events {
		if event.Span != nil {
			w.spans[stepInRecord{w.seq, event.ActionID}] = *event.Span
		}
	}
}

type stepInRecord struct {
	seq uint64
	id  string
}

func (w *world) payloadOf(id string) string {
	seq := w.timeline.Pointers(id).Payload
	if span, isStep := w.spans[stepInRecord{seq, id}]; isStep {
		return w.data[seq][span.From:span.To]
	}
	return w.data[seq]
}

// stampedSequences draws from few stamps and fire times, and makes no more actions than a key remembers.
func stampedSequences(t *rapid.T) (commands []string) {
	stamp := func() string { return fmt.Sprintf(" stamp=%ds", rapid.IntRange(0, 3).Draw(t, "stamp")) }
	targets, seen := []string{"", "", " seal"}, map[string]bool{}
	for i := range rapid.IntRange(1, 4).Draw(t, "sequences") {
		when := stamp() + " steps=" + oneOf(t, "@1h", "@2h", "@1h,@2h", "@1h,@3h", "@2h,@3h", "@1h,@2h,@3h", "1h,2h")
		if seen[when] {
			continue // Only the order of arrival tells two such apart.
		}
		seen[when] = true
		id := oneOf(t, fmt.Sprint("id", i), "# noid")
		commands = append(commands, fmt.Sprint("schedule ", id, when, " payload=", i))
		if id != "# noid" {
			targets = append(targets, " "+id, " "+id+"-2")
		}
	}
	for range rapid.IntRange(0, 2).Draw(t, "singles") {
		commands = append(commands, "schedule # noid"+stamp()+oneOf(t, " due=1h", " due=2h", " due=4h")+oneOf(t, "", " mode=add"))
	}
	for range rapid.IntRange(0, 2).Draw(t, "others") {
		commands = append(commands, oneOf(t, "cancel"+oneOf(t, targets...), "pause for=10m", "resume")+stamp())
	}
	return commands
}

func TestAnyOrderOfArrivalLeavesTheSameStepsWaiting(t *testing.T) {
	after := func(t *rapid.T, commands []string) string {
		w := newWorld(t).run("at 5s")
		for i, command := range commands {
			w.run(strings.Replace(command, "#", fmt.Sprint("made", i), 1))
		}
		return w.do("waiting")
	}
	check(t, 400, func(t *rapid.T) {
		commands := stampedSequences(t)
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 4).Draw(t, "repeats")
		shuffled := rapid.Permutation(append(repeats, commands...)).Draw(t, "order")
		if want, got := after(t, commands), after(t, shuffled); got != want {
			t.Fatalf("%q leaves %s\n%q leaves %s", commands, want, shuffled, got)
		}
	})
}

func TestNoRepeatStartsAStepTwiceOrAfterItsCancel(t *testing.T) {
	check(t, 20, func(t *rapid.T) {
		w := newWorld(t)
		schedule := "schedule a steps=24x1m " + oneOf(t, "", "stamp=0s", "stamp=0s noid") + oneOf(t, "", " giveup=0s")
		ended := map[string]bool{}
		w.run(schedule)
		for range 60 {
			switch oneOf(t, "run", "run", "run", "repeat", "cancel") {
			case "repeat":
				w.run(schedule)
			case "cancel":
				id := fmt.Sprint("a-", rapid.IntRange(1, 24).Draw(t, "step"))
				ended[id] = strings.HasPrefix(w.do("cancel "+id), "cancelled") || ended[id]
			default:
				w.now = w.now.Add(time.Minute)
				if !strings.Contains(w.do("start"), "started") {
					continue
				}
				if ended[w.running] {
					t.Fatalf("%s started after it had ended", w.running)
				}
				ended[w.running] = true
				w.run("finish success")
			}
		}
	})
}

func TestImportedStepsAreStillOneSequence(t *testing.T) {
	from := newWorld(t).run("schedule a steps=1h,2h,3h")
	pending, _ := from.timeline.Export(from.now)
	w := newWorld(t).run("at 150m")
	for i, schedule := range pending {
		schedule.Import.ExportedAt = epoch
		w.must(schedule)
		if i == 0 {
			// It must not run while the next step is still on its way.
			w.run("start -> nothing")
		}
	}
	w.run("show -> a-1:missed a-2:waiting a-3:waiting; wakes -> run=2h upkeep=3h")
	w.run("schedule a steps=1h,2h,3h -> duplicate a-1 a-2 a-3; cancel a force")
	if slices.ContainsFunc(w.timeline.Actions(), func(a action.Action) bool { return a.State.Live() }) {
		t.Errorf("a cancel with the sequence's id left %s", w.do("show"))
	}
}
