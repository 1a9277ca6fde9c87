package rules_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

func TestInputAtEachLimitIsTakenAndBeyondItRefused(t *testing.T) {
	type input struct {
		kind, key string
		rules.Schedule
	}
	text := func(n int) string { return strings.Repeat("x", n) }
	century := epoch.AddDate(100, 0, 0)
	for i, c := range []struct {
		refused string
		change  func(*input)
	}{
		{"", func(in *input) { in.kind = "Az09_-" + text(58) }},
		{"kind", func(in *input) { in.kind = text(65) }},
		{"kind", func(in *input) { in.kind = "" }},
		{"kind", func(in *input) { in.kind = "a.b" }},
		{"kind", func(in *input) { in.kind = "é" }},
		{"", func(in *input) { in.key = "é *.>\x00\n" + text(504) }},
		{"key", func(in *input) { in.key = "é" + text(511) }},
		{"key", func(in *input) { in.key = "" }},
		{"key", func(in *input) { in.key = "\xff" }},
		{"", func(in *input) { in.ID = text(128) }},
		{"id", func(in *input) { in.ID = text(129) }},
		{"id", func(in *input) { in.ID = "" }},
		{"id", func(in *input) { in.ID = "\xff" }},
		{"", func(in *input) { in.Payload = make([]byte, 256<<10) }},
		{"payload", func(in *input) { in.Payload = make([]byte, 256<<10+1) }},
		{"", func(in *input) { in.When = rules.At(century) }},
		{"at", func(in *input) { in.When = rules.At(century.Add(1)) }},
		{"at", func(in *input) { in.When = rules.At(epoch.AddDate(20000, 0, 0)) }},
		{"", func(in *input) { in.When = rules.At(epoch.AddDate(-10, 0, 0)) }},
		{"at", func(in *input) { in.When = rules.At(epoch.AddDate(-10, 0, 0).Add(-1)) }},
		{"at", func(in *input) { in.When = rules.At(time.Unix(0, -1)) }},
		{"at", func(in *input) { in.When = rules.When{} }},
		{"", func(in *input) { in.When = rules.After(-time.Hour) }},
		{"after", func(in *input) { in.When = rules.After(math.MaxInt64) }},
		{"after", func(in *input) { in.When = rules.After(math.MinInt64) }},
		{"", func(in *input) { in.IssuedAt = epoch.Add(time.Minute) }},
		{"issued_at", func(in *input) { in.IssuedAt = epoch.Add(time.Minute + 1) }},
		{"issued_at", func(in *input) { in.IssuedAt = time.Time{} }},
		{"mode", func(in *input) { in.Mode = "Add" }},
		{"", func(in *input) { in.Grace, in.StartWithin = time.Second-1, time.Second }},
		{"grace", func(in *input) { in.Grace, in.StartWithin = time.Second, time.Second }},
		{"grace", func(in *input) { in.Grace = -1 }},
		{"grace", func(in *input) { in.Grace = math.MaxInt64 }},
		{"start_within", func(in *input) { in.StartWithin = -1 }},
		{"start_within", func(in *input) { in.StartWithin = math.MaxInt64 }},
	} {
		in := input{"k", "key", rules.Schedule{ID: "a", Stamp: rules.Stamp{IssuedAt: epoch}, When: rules.After(time.Hour)}}
		c.change(&in)
		decision, err := rules.Decide(rules.Timeline{Kind: in.kind, Key: in.key}, in.Schedule, epoch, retention)
		if refusedField(err) != c.refused || (decision.Outcome == action.Scheduled) != (c.refused == "") {
			t.Errorf("case %d: got %q, %v; want %q refused", i, decision.Outcome, err, c.refused)
		}
	}
}

func TestTheOtherCommandsAreCheckedToo(t *testing.T) {
	long := strings.Repeat("x", 129)
	for _, c := range []struct {
		refused string
		command rules.Command
	}{
		{"command", nil},
		{"id", rules.Cancel{ID: long, Stamp: rules.Stamp{IssuedAt: epoch}}},
		{"issued_at", rules.Cancel{Stamp: rules.Stamp{IssuedAt: epoch.Add(time.Minute + 1)}}},
		{"id", rules.Reschedule{ID: long, When: rules.After(0)}},
		{"at", rules.Reschedule{}},
		{"id", rules.Retry{ID: long}},
		{"id", rules.Compensate{ID: long}},
		{"claim", rules.Start{}},
		{"", rules.Progress{Data: make([]byte, 16<<10)}},
		{"progress", rules.Progress{Data: make([]byte, 16<<10+1)}},
		{"ending", rules.Finish{Ending: "done"}},
	} {
		if err := rules.Validate("k", "key", c.command, epoch); refusedField(err) != c.refused {
			t.Errorf("%T: got %v, want %q refused", c.command, err, c.refused)
		}
	}
}

func refusedField(err error) string {
	if refused, ok := errors.AsType[*action.InputError](err); ok {
		return refused.Field
	} else if err != nil {
		return err.Error()
	}
	return ""
}

func (w *world) must(command rules.Command) {
	w.t.Helper()
	if err := w.decide(command); err != nil {
		w.t.Fatalf("%T: %v", command, err)
	}
}

func TestReasonsAndErrorsAreCutToWholeCharacters(t *testing.T) {
	for given, want := range map[string]string{
		strings.Repeat("x", 1024): strings.Repeat("x", 1024),
		strings.Repeat("x", 1025): strings.Repeat("x", 1024),
		strings.Repeat("€", 1000): strings.Repeat("€", 341),
		"a\xffb":                  "a" + string(utf8.RuneError) + "b",
	} {
		w := newWorld(t).run("schedule a due=0s; start")
		w.must(rules.Finish{Claim: w.claim, Ending: rules.EndError, Error: given})
		w.must(rules.Cancel{Stamp: rules.Stamp{IssuedAt: epoch}, Reason: given})
		if reason, lastError := w.last.Events[0].Reason, w.timeline.Actions()[0].LastError; reason != want || lastError != want {
			t.Errorf("%.9q was cut to %d and %d bytes, want %d", given, len(reason), len(lastError), len(want))
		}
	}
}

func TestTheBusinessKeyIsInUTCWithoutTrailingZeros(t *testing.T) {
	summer := time.FixedZone("BST", 3600)
	for want, due := range map[string]time.Time{
		"k:key:2030-10-27T00:30:00Z":           time.Date(2030, time.October, 27, 1, 30, 0, 0, summer),
		"k:key:2030-10-27T01:30:00.25Z":        time.Date(2030, time.October, 27, 1, 30, 0, 250_000_000, time.UTC),
		"k:key:2030-10-27T01:30:00.000000001Z": time.Date(2030, time.October, 27, 1, 30, 0, 1, time.UTC),
	} {
		w := newWorld(t)
		w.must(rules.Schedule{ID: "a", Stamp: rules.Stamp{IssuedAt: epoch}, When: rules.At(due)})
		if got := w.last.Answers[0].Action; got.BusinessKey() != want || got.DueAt.Location() != time.UTC {
			t.Errorf("got %s at %s, want %s", got.BusinessKey(), got.DueAt, want)
		}
	}
}

func TestBackoffDoublesToItsLimitAndStaysThere(t *testing.T) {
	for _, c := range []struct {
		attempts int
		longest  time.Duration
		jitter   float64
	}{{400, 6 * time.Hour, 0}, {400, 6 * time.Hour, 1}, {70, math.MaxInt64, 0}} {
		w := newWorld(t).run("schedule a due=0s")
		for attempt := 1; attempt <= c.attempts; attempt++ {
			w.must(rules.Start{Claim: "c", Lease: time.Minute, MinBackoff: time.Second, MaxBackoff: c.longest, Jitter: c.jitter})
			w.must(rules.Finish{Claim: "c", Ending: rules.EndError})
			got := w.timeline.Actions()[0]
			const century = 100 * 365 * 24 * time.Hour
			want := min(math.Pow(2, float64(attempt-1)), min(c.longest, century).Seconds()) * (1 - c.jitter/10)
			if wait := got.NextAt.Sub(w.now); got.Attempt != attempt || math.Abs(wait.Seconds()-want) > 1e-3 {
				t.Fatalf("%+v: attempt %d is followed by %s, want attempt %d and %g seconds", c, got.Attempt, wait, attempt, want)
			}
			w.now = got.NextAt
		}
	}
}

func TestRecordsThatHoldPayloadsAndProgressAreNeeded(t *testing.T) {
	w := newWorld(t).run("schedule a due=0s; schedule b due=1h mode=add; start; progress save; progress save; progress; finish shutdown; start")
	attempt, _ := w.timeline.Attempt(w.claim)
	if got := fmt.Sprint(w.timeline.Pointers("a"), w.timeline.Pointers("b"), attempt.PayloadSeq, attempt.ProgressSeq); got != "{1 5 0 1 1 false} {2 0 0 2 2 false} 1 5" {
		t.Fatalf("got %s", got)
	}
}

func TestASeriesOfSnoozesOutlastsOnlyAShutdown(t *testing.T) {
	for ending, kept := range map[rules.Ending]bool{
		rules.EndShutdown: true, rules.EndSuccess: false, rules.EndError: false, rules.EndPermanent: false, rules.EndLost: false,
	} {
		w := newWorld(t).run("schedule a due=0s; start")
		w.must(rules.Finish{Claim: w.claim, Ending: rules.EndSnooze, Error: "busy"})
		w.run("start")
		w.must(rules.Finish{Claim: w.claim, Ending: ending})
		if a := w.timeline.Actions()[0]; (a.SnoozeCause == "busy") != kept || a.SnoozedSince.IsZero() == kept || a.LastError != "" {
			t.Errorf("after %s: %+v", ending, a)
		}
	}
}

// A broker takes messages of 1 MiB. The fullest timeline has 79 actions that have run (63 unsettled, and 16 settled ones
// that were then asked to be undone), and a series with 64 skips and 33 occurrences (one waiting, 16 failed and 16 to be undone).
// It also has 16 actions that were cancelled on arrival, and 16 cancels. Its text is the kind that JSON swells most.
func TestTheFullestTimelineStillTakesACancelOrAPayload(t *testing.T) {
	swollen := func(n int) string { return strings.Repeat("\x01", n) }
	id := func(i int) string {
		return swollen(126) + string([]byte{byte(14 + i/16), byte(14 + i%16)})
	}
	note := strings.Repeat(`"`, 2000)
	timeline, now := rules.Timeline{Kind: strings.Repeat("k", 64), Key: swollen(512)}, epoch.Add(123456*time.Microsecond)
	decide := func(command rules.Command) rules.Decision {
		t.Helper()
		decision, err := rules.Decide(timeline, command, now, retention)
		if err != nil {
			t.Fatal(err)
		}
		return decision
	}
	give := func(command rules.Command) {
		timeline = decide(command).Timeline
		timeline.Place(math.MaxUint64)
	}
	// The labels are the most swollen that are taken.
	var tags rules.Tags
	for n := 8 * 127; ; n-- {
		var list []string
		for i := range 8 {
			controls := min(max(n-127*i, 0), 127)
			list = append(list, fmt.Sprint(i, swollen(controls), strings.Repeat("<", 127-controls)))
		}
		tags = rules.NewTags(list...)
		err := rules.Validate("k", "key", rules.Schedule{ID: "a", Stamp: rules.Stamp{IssuedAt: now}, When: rules.After(0), Terms: rules.Terms{Tenant: note[:128], Tags: tags}}, now)
		if err == nil {
			break
		} else if n == 0 || refusedField(err) != "tags" {
			t.Fatal(err)
		}
	}
	schedule := func(i int, due time.Duration) rules.Schedule {
		return rules.Schedule{
			Terms: rules.Terms{
				Window: fmt.Sprintf("%100s", "00:00-24:00"), WindowZone: "America/Argentina/ComodRivadavia",
				Tenant: note[:128], Tags: tags, GiveUpAfter: 99 * 365 * 24 * time.Hour, StartWithin: 99 * 365 * 24 * time.Hour,
			},
			ID: id(i), Stamp: rules.Stamp{IssuedAt: now.Add(1), Unstamped: true}, When: rules.At(now.Add(due + 1)), Mode: action.ModeAdd,
			TraceParent: swollen(512), TraceState: swollen(512), Encoded: true,
		}
	}
	attempt := func(ending rules.Ending) {
		give(rules.Start{Claim: "c", Lease: time.Minute, Undoable: true, Checked: math.MaxUint64})
		give(rules.Progress{Claim: "c", Lease: time.Minute, Data: []byte("x"), Encoded: true})
		give(rules.Finish{Claim: "c", Ending: ending, Error: note})
	}

	series := schedule(0, 0)
	series.ID, series.GeneratedID, series.Mode, series.When = strings.Repeat("s", 36), true, "", rules.Repeat(action.Recurrence{Every: time.Hour})
	series.Window, series.WindowZone = "", ""
	give(series)
	for i := range 79 {
		give(schedule(i, -time.Duration(i+1)*time.Second))
		if attempt(rules.EndError); i < 16 {
			attempt(rules.EndSuccess)
		} else {
			attempt(rules.EndPermanent)
			attempt(rules.EndPermanent)
		}
	}
	for i := range 16 {
		give(rules.Compensate{ID: id(i)})
		attempt(rules.EndPermanent)
	}
	for i := range 32 {
		now = now.Add(time.Hour + time.Second)
		if attempt(rules.EndError); i < 16 {
			attempt(rules.EndPermanent)
			attempt(rules.EndPermanent)
		} else {
			attempt(rules.EndSuccess)
		}
	}
	for i := range 16 {
		give(rules.Compensate{ID: fmt.Sprint(series.ID, "-", 17+i)})
	}
	for i := range 64 {
		give(rules.Skip{IssuedAt: now, At: now.Add(time.Duration(i+1) * time.Minute)})
	}
	for range 32 {
		stamp := rules.Stamp{IssuedAt: now.Add(1), Unstamped: true}
		give(rules.Pause{Tenant: note[:128], Stamp: stamp, For: new(99*365*24*time.Hour + 1), Of: rules.OfCountdown})
	}
	for i := 80; i < 96; i++ {
		give(rules.Cancel{ID: id(i), Stamp: rules.Stamp{IssuedAt: now.Add(1)}, Force: true, Reason: note})
		give(schedule(i, time.Duration(i)*time.Hour))
	}
	if n := len(timeline.Actions()); n != 128 {
		t.Fatalf("the timeline has %d actions", n)
	}

	// With this id cancelled beforehand, a timeline that is full still records the schedule.
	give(rules.Cancel{ID: id(96), Stamp: rules.Stamp{IssuedAt: now.Add(1)}, Force: true, Reason: note})
	largest := schedule(96, time.Hour)
	largest.Payload, largest.Encoded, largest.Baggage = make([]byte, 260<<10), true, strings.Repeat("b", rules.MaxBaggageBytes)
	for _, c := range []struct {
		command rules.Command
		events  int
	}{
		{rules.Cancel{Stamp: rules.Stamp{IssuedAt: now.Add(1), Unstamped: true}, Force: true, Reason: note}, 98},
		{rules.Cancel{Stamp: rules.Stamp{IssuedAt: epoch.Add(-time.Hour + 1)}, Seal: true, Reason: note}, 98},
		{largest, 2},
	} {
		decision := decide(c.command)
		events := len(encode(t, decision.Events))
		// An action that is retrying gets a second event from a cancel, so leave room for that, and for the store's fields.
		size := len(encode(t, decision.Timeline)) + 2*events + len(decision.Data) + 4<<10
		if t.Logf("%T: %d KiB", c.command, size>>10); len(decision.Events) != c.events || size > 1<<20 {
			t.Errorf("%T: %d events, and %d bytes in all", c.command, len(decision.Events), size)
		}
	}
}
