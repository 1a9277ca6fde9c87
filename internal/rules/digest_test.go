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

func (w *world) describeDigests() string {
	notWaiting := func(a action.Action) bool { return a.Items == 0 || a.State != action.StateWaiting }
	return join(slices.DeleteFunc(w.timeline.Actions(), notWaiting), func(a action.Action) string {
		var payloads []string
		for _, pointer := range w.timeline.ItemPointers(a.ID) {
			payload, _ := pointer.In([]byte(w.data[pointer.Seq]))
			payloads = append(payloads, string(payload))
		}
		return span(a.DueAt) + ":" + strings.Join(payloads, ",")
	})
}

// digestCommands draws schedules, cancels and pauses in the order of their stamps, which precede every fire time.
func digestCommands(t *rapid.T) []string {
	var commands []string
	for i := range rapid.IntRange(1, 9).Draw(t, "commands") {
		stamp := fmt.Sprintf(" stamp=%ds", i+1)
		item := rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "item")
		switch rapid.IntRange(0, 8).Draw(t, "command") {
		case 0:
			commands = append(commands, "cancel"+stamp)
		case 3:
			commands = append(commands, rapid.SampledFrom([]string{"pause for=10m", "resume"}).Draw(t, "pause")+stamp)
		case 1, 2:
			commands = append(commands, "cancel item="+item+stamp)
		default:
			after := rapid.SampledFrom([]string{"1h", "2h"}).Draw(t, "after")
			maxWait := rapid.SampledFrom([]string{"0s", "1h", "90m"}).Draw(t, "max_wait")
			commands = append(commands, fmt.Sprintf("schedule a%d noid mode=digest item=%s payload=%s%d after=%s maxwait=%s%s",
				i, item, item, i, after, maxWait, stamp))
		}
	}
	return commands
}

func TestADigestDoesNotDependOnTheOrderOfArrival(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		commands := digestCommands(t)
		repeats := rapid.SliceOfN(rapid.SampledFrom(commands), 0, 5).Draw(t, "repeats")
		shuffled := rapid.Permutation(slices.Concat(commands, repeats)).Draw(t, "order")
		want := newWorld(t).run("at 1m;" + strings.Join(commands, ";")).describeDigests()
		if got := newWorld(t).run("at 1m;" + strings.Join(shuffled, ";")).describeDigests(); got != want {
			t.Fatalf("%q\ngives %s, want %s", shuffled, got, want)
		}
	})
}

func TestAnItemIsDeliveredOnceOrAnsweredCancelled(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t).run("at 1m")
		accepted, cancelled, delivered := map[string]bool{}, map[string]bool{}, map[string]int{}
		businessKeys := map[string]bool{}
		deliver := func() {
			if strings.HasPrefix(w.do("start"), "error") {
				return
			}
			started, _ := w.timeline.Action(w.running)
			if businessKeys[started.BusinessKey()] {
				t.Fatalf("two digests have the business key %s", started.BusinessKey())
			}
			businessKeys[started.BusinessKey()] = true
			for _, item := range w.timeline.ItemIDs(w.running) {
				delivered[item]++
			}
			w.run("finish success")
		}
		for step := range rapid.IntRange(1, 60).Draw(t, "steps") {
			n := rapid.IntRange(1, 24).Draw(t, "item")
			item := strconv.Itoa(n)
			switch rapid.IntRange(0, 5).Draw(t, "command") {
			case 0:
				w.now = w.now.Add(20 * time.Second)
			case 1:
				deliver()
			case 2:
				w.run("cancel item=" + item + rapid.SampledFrom([]string{"", " force", " stamp=30s"}).Draw(t, "how"))
				cancelled[item] = cancelled[item] || w.last.Outcome == action.Cancelled
			default:
				w.run(fmt.Sprintf("schedule a%d noid mode=digest maxitems=3 due=90s item=%d stamp=%ds", step, n, n))
				accepted[item] = accepted[item] || w.last.Outcome == action.Scheduled
				cancelled[item] = cancelled[item] || w.last.Outcome == action.Cancelled
			}
		}
		w.now = w.now.Add(time.Hour)
		for !w.timeline.RunAt().IsZero() {
			deliver()
		}
		for item, isAccepted := range accepted {
			want := 0
			if isAccepted && !cancelled[item] {
				want = 1
			}
			if delivered[item] != want {
				t.Fatalf("item %s was delivered %d times, want %d", item, delivered[item], want)
			}
		}
	})
}

func TestADigestIsDueAtOnceAtThePayloadLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	add := func(item string, bytes int) error {
		return w.decide(rules.Schedule{
			ID: fmt.Sprint(item, bytes), Stamp: rules.Stamp{IssuedAt: w.now, Unstamped: true},
			Mode: action.ModeDigest, Item: item, When: rules.After(time.Hour), Payload: make([]byte, bytes),
		})
	}
	const limit = 256 << 10
	for _, step := range []struct {
		item  string
		bytes int
		want  string
	}{
		{"x", 100, "1h[x]"},
		{"y", limit - 100 - len("[,]"), "1h[x y]"},
		{"x", 101, "0s[y] 1h[x]"},
		{"z", limit - len("[]"), "0s[y] 1µs[x] 1h[z]"},
	} {
		if err := add(step.item, step.bytes); err != nil {
			t.Fatal(err)
		}
		describe := func(a action.Action) string { return span(a.DueAt) + fmt.Sprint(w.timeline.ItemIDs(a.ID)) }
		if got := join(w.timeline.Actions(), describe); got != step.want || len(w.last.Data) != step.bytes {
			t.Errorf("%+v gives %s, and writes %d bytes", step, got, len(w.last.Data))
		}
	}
	if err := add("too large", limit-1); refusedField(err) != "payload" {
		t.Errorf("got %v", err)
	}
}

func TestTheItemsOfAKeyAreBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.quick = true
	remembered := func() (items int) {
		for _, a := range w.timeline.Actions() {
			items += a.Items
		}
		return items
	}
	answer := ""
	for i := 0; i < 2000 && !strings.HasPrefix(answer, "error"); i++ {
		answer = w.do(fmt.Sprintf("schedule a%d mode=digest maxitems=256 after=0s item=%0128d", i, i))
	}
	if answer != "error in key" || remembered() < 1000 {
		t.Fatalf("got %q with %d items", answer, remembered())
	}
	w.run("at 1s; start; cancel force")
	w.run("finish success")
	if remembered() > 2*256 {
		t.Errorf("the key remembers %d items of settled digests", remembered())
	}
}

func TestEveryItemOfADigestCanBeWithdrawnBeforeItArrives(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.quick = true
	w.run(`at 1m; repeat 256 cancel item=# stamp=30s
		schedule a mode=digest item=1 stamp=1s after=1h -> cancelled
		schedule b mode=digest item=kept stamp=1s after=1h -> scheduled b
		cancel item=257 stamp=30s
		schedule c mode=digest item=1 stamp=1s after=1h -> stale`)
}
