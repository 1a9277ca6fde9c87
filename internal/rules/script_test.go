package rules_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const retention = 7 * 24 * time.Hour

// epoch is where the clock starts. Scripts give every time as a span from it.
var epoch = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// TestScripts runs testdata/*.txt. "== name" begins a script on a new timeline.
// Each other line is a command, perhaps followed by "-> what it must print":
//
//	at TIME                          sets the clock
//	schedule ID due=TIME | after=D   [stamp=TIME mode=M grace=D within=D noid]
//	                                 [window=HOURS tz=ZONE]
//	                                 [giveup=D maxwait=D payload=TEXT]
//	schedule ID steps=D,@TIME:PAYLOAD [kindgiveup, and as above]; steps=NxD gives N steps that lie D apart
//	series every=D | cron=M_H_D_M_W  [from=TIME until=TIME catchup=latest jitter=D, and as for schedule]
//	                                 [tz=ZONE, and in=ZONE for the zone that from is given in]
//	                                 [count=N, and rrule=LINE|PART+PART in place of every]
//	                                 A schedule and a cancel take item=ID, and a schedule maxitems=N.
//	digests                          prints each waiting digest's fire time and payloads
//	skip [due=TIME stamp=TIME], pause, resume, update [ID] payload=TEXT
//	pause for=D [stamp=TIME], resume [stamp=TIME]; paused prints until when each action is
//	waiting, leftout, state          print fire times and payloads, the last ranges left out, the series' state
//	coming                           prints the series' coming times, and the skips of no occurrence
//	cancel [ID]                      [stamp=TIME force seal reason=TEXT]
//	reschedule [ID] due=TIME | after=D, retry [ID], compensate [ID], erase [stamp=TIME]
//	eraseall tag=TAG                 [stamp=TIME]
//	                                 Every command of a user takes tenant=NAME, a schedule takes tag=TAG, and a retry takes force.
//	note NAME                        keeps the newest waiting action's version, for if=NAME in an update or a reschedule
//	empty                            prints whether the timeline remembers nothing
//	start [undoable attempts=N]      claims for 15s, with a backoff from 1s to 6h
//	progress [save endundo], finish ENDING [snooze=D output=TEXT], upkeep
//	data, outputs                    print what the last record holds, and the actions' outputs
//	show, events, causes, wakes      print the states, the last events, their stamps and reasons, the next wakes
//	repeat N COMMAND                 runs it with each "#" as 1 to N
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no scripts:", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, script := range strings.Split("\n"+string(text), "\n== ")[1:] {
			name, lines, _ := strings.Cut(script, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+name, func(t *testing.T) { newWorld(t).run(lines) })
		}
	}
}

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world is one timeline with its clock.
type world struct {
	t        failer
	now      time.Time
	timeline rules.Timeline
	last     rules.Decision
	seq      uint64
	// claim is that of the latest attempt, and running its action.
	claim, running string
	quick          bool
	// data has what each record holds. Series are named s1, s2 and so on.
	data     map[uint64]string
	declared int
	// versions has those that were noted.
	versions map[string]int64
	spans    map[stepInRecord]rules.Span
}

func newWorld(t failer) *world {
	_, isProperty := t.(*rapid.T)
	return &world{
		t: t, quick: isProperty, data: map[uint64]string{}, versions: map[string]int64{},
		spans: map[stepInRecord]rules.Span{},
		now:   epoch, timeline: rules.Timeline{Kind: "k", Key: "key"},
	}
}

// decide gives a command as the store would, and checks that its events replay to
// the new timeline. Unless the world is quick, both go through JSON, and the old timeline must be left as it was.
func (w *world) decide(c rules.Command) error {
	w.t.Helper()
	before := w.timeline
	if !w.quick {
		w.timeline = reread(w.t, before)
		defer func(given rules.Timeline) {
			if !bytes.Equal(encode(w.t, given), encode(w.t, before)) {
				w.t.Fatalf("%+v changed the timeline that it was given", c)
			}
		}(w.timeline)
	}
	decision, err := rules.Decide(w.timeline, c, w.now, retention)
	if declaration, ok := c.(rules.Schedule); ok && errors.Is(err, rules.ErrComparePayloads) {
		id := w.timeline.SeriesView().ID
		stored := w.data[w.timeline.Pointers(id).Payload]
		declaration.Compared = rules.Comparison{SeriesID: id, Same: command.SamePayload([]byte(stored), declaration.Payload)}
		decision, err = rules.Decide(w.timeline, declaration, w.now, retention)
	}
	if err != nil {
		return err
	}
	events := decision.Events
	if !w.quick {
		events = reread(w.t, events)
		for i := range events {
			events[i].At = decision.Events[i].At // A record has that for all its events.
		}
	}
	if replayed, err := w.timeline.Replay(events, w.now, retention); err != nil || !reflect.DeepEqual(replayed, decision.Timeline) {
		w.t.Fatalf("%+v replays to\n%+v, %v, not\n%+v", c, replayed, err, decision.Timeline)
	}
	w.seq++
	w.data[w.seq] = string(decision.Data)
	decision.Timeline.Place(w.seq)
	w.last, w.timeline = decision, decision.Timeline
	w.noteSpans()
	return nil
}

func encode(t failer, value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		t.Fatalf("encode: %v", err)
	}
	return text.Bytes()
}

func reread[T any](t failer, value T) (read T) {
	if err := json.Unmarshal(encode(t, value), &read); err != nil {
		t.Fatalf("decode: %v", err)
	}
	return read
}

// run runs a script, whose lines may also be parted by ";". A command that expects nothing must not get an error.
func (w *world) run(script string) *world {
	w.t.Helper()
	for line := range strings.SplitSeq(script, "\n") {
		if strings.HasPrefix(line, "#") {
			continue
		}
		for line := range strings.SplitSeq(line, ";") {
			command, want, expects := strings.Cut(line, "->")
			if strings.TrimSpace(command) == "" {
				continue
			}
			if got := w.do(command); expects && got != strings.TrimSpace(want) || !expects && strings.HasPrefix(got, "error") {
				w.t.Fatalf("%s\ngot: %s", line, got)
			}
		}
	}
	return w
}

func (w *world) do(line string) string {
	w.t.Helper()
	a := arguments{w.t, strings.Fields(line)}
	switch a.words[0] {
	case "at":
		w.now = epoch.Add(a.parse(a.words[1]))
		return ""
	case "repeat":
		last := ""
		for i := range a.number(a.words[1]) {
			last = w.do(strings.ReplaceAll(strings.Join(a.words[2:], " "), "#", strconv.Itoa(i+1)))
		}
		return last
	case "note":
		for _, noted := range w.timeline.Actions() {
			if noted.State == action.StateWaiting {
				w.versions[a.words[1]] = noted.Version
			}
		}
		return ""
	case "show":
		return join(w.timeline.Actions(), func(a action.Action) string { return a.ID + ":" + string(a.State) })
	case "events":
		return join(w.last.Events, func(e rules.Event) string { return strings.TrimSuffix(string(e.Type)+":"+e.ActionID, ":") })
	case "causes":
		return join(w.last.Events, func(e rules.Event) string { return strings.TrimSuffix(span(e.IssuedAt)+":"+e.Reason, ":") })
	case "waiting":
		waiting := slices.DeleteFunc(w.timeline.Actions(), func(a action.Action) bool { return a.State != action.StateWaiting })
		slices.SortFunc(waiting, func(a, b action.Action) int { return a.DueAt.Compare(b.DueAt) })
		return join(waiting, func(a action.Action) string {
			return strings.TrimSuffix(span(a.DueAt)+":"+w.payloadOf(a.ID), ":")
		})
	case "coming":
		return w.describeOutlook()
	case "paused":
		paused := slices.DeleteFunc(w.timeline.AsOf(w.now, epoch.Add(-retention)).Actions(), func(a action.Action) bool {
			return a.PausedUntil.IsZero()
		})
		return join(paused, func(a action.Action) string { return a.ID + ":" + span(a.PausedUntil) })
	case "priority":
		return w.describePriority()
	case "digests":
		return w.describeDigests()
	case "data":
		return string(w.last.Data)
	case "outputs":
		seqOf := func(a action.Action) uint64 { return w.timeline.Pointers(a.ID).Output }
		left := slices.DeleteFunc(w.timeline.Actions(), func(a action.Action) bool { return seqOf(a) == 0 })
		return join(left, func(a action.Action) string { return a.ID + ":" + w.data[seqOf(a)] })
	case "leftout":
		ranges := slices.DeleteFunc(slices.Clone(w.last.Events), func(e rules.Event) bool { return e.Type != action.OccurrencesLeftOut })
		return join(ranges, func(e rules.Event) string {
			return fmt.Sprintf("%s..%s:%d:%s", span(e.DueAt), span(e.Through), e.Count, e.Reason)
		})
	case "state":
		return string(w.timeline.SeriesView().State)
	case "empty":
		return strconv.FormatBool(w.timeline.Empty())
	case "wakes":
		return "run=" + span(w.timeline.RunAt()) + " upkeep=" + span(w.timeline.UpkeepAt())
	}
	command := w.command(a)
	err := w.decide(command)
	if refused, ok := errors.AsType[*action.InputError](err); ok {
		return "error in " + refused.Field
	} else if err != nil {
		return "error:" + strings.TrimPrefix(err.Error(), "unless:")
	}
	return w.describe(command)
}

func (w *world) command(a arguments) rules.Command {
	stamp, stamped := w.now, a.value("stamp") != ""
	if stamped {
		stamp = epoch.Add(a.span("stamp"))
	}
	when := rules.After(a.span("after"))
	if a.value("due") != "" {
		when = rules.At(epoch.Add(a.span("due")))
	}
	if a.value("steps") != "" {
		when = a.sequence()
	}
	tenant := a.value("tenant")
	var tags action.Tags
	if a.value("tag") != "" {
		tags = action.NewTags(a.value("tag"))
	}
	var ifVersion *int64
	if a.value("if") != "" {
		ifVersion = new(w.versions[a.value("if")])
	}
	switch a.words[0] {
	case "eraseall":
		label, err := rules.Select(tenant, tags, "")
		if err != nil {
			w.t.Fatalf("%v: %v", a.words, err)
		}
		op := &rules.Operation{ID: string(label) + "-all", Erase: true, Stamp: rules.Stamp{IssuedAt: stamp, Unstamped: !stamped}, Fence: []uint64{w.seq}}
		return rules.EraseMatching{Matcher: rules.Matcher{Operation: op}}
	case "skip":
		return rules.Skip{Tenant: tenant, IssuedAt: stamp, At: a.instant("due")}
	case "pause", "resume":
		pause := rules.Pause{Tenant: tenant, Resume: a.words[0] == "resume"}
		pause.Stamp = rules.Stamp{IssuedAt: stamp, Unstamped: !stamped}
		if a.value("for") != "" {
			pause.For = new(a.span("for"))
		}
		return pause
	case "update":
		return rules.Update{Tenant: tenant, ID: a.id(), Payload: []byte(a.value("payload")), IfVersion: ifVersion}
	case "schedule", "series":
		id, generated := a.id(), a.has("noid")
		windowZone := a.value("tz")
		if a.words[0] == "series" {
			w.declared++
			windowZone = ""
			id, generated = fmt.Sprint("s", w.declared), true
			when = rules.Repeat(action.Recurrence{
				Every: a.span("every"), Cron: strings.ReplaceAll(a.value("cron"), "_", " "), TimeZone: a.value("tz"),
				From: a.instant("from").In(a.zone("in")), Until: a.instant("until"),
				CatchUp: action.CatchUp(a.value("catchup")), Jitter: a.span("jitter"),
				RRule: scriptRRule(a.value("rrule")), Count: scriptCount(a.value("count")),
			})
		}
		return rules.Schedule{
			Terms: rules.Terms{
				Window: a.value("window"), WindowZone: windowZone,
				Tenant: tenant, Tags: rules.StoredTags(tags), Priority: a.priority(), MaxItems: a.number(a.value("maxitems")),
				GiveUpAfter: a.span("giveup"), MaxWait: a.span("maxwait"), Grace: a.span("grace"), StartWithin: a.span("within"),
			},
			Payload: []byte(a.value("payload")),
			ID:      id, GeneratedID: generated, Stamp: rules.Stamp{IssuedAt: stamp, Unstamped: !stamped}, When: when,
			Mode: action.Mode(a.value("mode")), Item: a.value("item"),
			OwnGiveUp: a.value("giveup") != "" && !a.has("kindgiveup"),
		}
	case "cancel":
		return rules.Cancel{Tenant: tenant, ID: a.id(), Item: a.value("item"), Stamp: rules.Stamp{IssuedAt: stamp, Unstamped: !stamped}, Force: a.has("force"), Seal: a.has("seal"), Reason: a.value("reason")}
	case "reschedule":
		return rules.Reschedule{Tenant: tenant, ID: a.id(), When: when, IfVersion: ifVersion}
	case "retry":
		return rules.Retry{Tenant: tenant, Force: a.has("force"), ID: a.id(), Now: a.has("now")}
	case "compensate":
		return rules.Compensate{Tenant: tenant, ID: a.id()}
	case "erase":
		if stamped {
			return rules.Erase{Tenant: tenant, IssuedAt: stamp}
		}
		return rules.Erase{Tenant: tenant}
	case "start":
		return rules.Start{
			Checked: w.seq,
			Claim:   fmt.Sprint("claim-", w.seq), Lease: 15 * time.Second, Undoable: a.has("undoable"),
			MaxAttempts: a.number(a.value("attempts")), MinBackoff: time.Second, MaxBackoff: 6 * time.Hour,
		}
	case "progress":
		progress := rules.Progress{Claim: w.claim, Lease: 15 * time.Second, EndUndo: a.has("endundo")}
		if a.has("save") {
			progress.Data = []byte("half")
		}
		return progress
	case "finish":
		output := rules.Output{Data: []byte(a.value("output"))}
		return rules.Finish{Claim: w.claim, Ending: rules.Ending(a.words[1]), Snooze: a.span("snooze"), Output: output}
	case "upkeep":
		return rules.Upkeep{}
	}
	w.t.Fatalf("unknown command %q", a.words[0])
	return nil
}

func (w *world) describe(command rules.Command) string {
	switch command := command.(type) {
	case rules.Start:
		attempt, ok := w.timeline.Attempt(command.Claim)
		if !ok {
			return "nothing"
		}
		w.claim, w.running = command.Claim, attempt.Action.ID
		return fmt.Sprintf("%s %s attempt %d", w.running, attempt.Action.State, attempt.Action.Attempt)
	case rules.Progress:
		if attempt, _ := w.timeline.Attempt(w.claim); attempt.Stopping {
			return "stop"
		}
		return "go on"
	case rules.Finish:
		ended, _ := w.timeline.Action(w.running)
		return string(ended.State)
	case rules.Cancel:
		text := strings.TrimSpace(string(w.last.Outcome) + " " + join(w.last.Answers, func(a rules.Answer) string { return a.Action.ID + ":" + string(a.Outcome) }))
		if w.last.SeriesEnded {
			text += ", ended"
		}
		return text
	}
	text := string(w.last.Outcome) + " " + join(w.last.Answers, func(a rules.Answer) string { return a.Action.ID })
	if len(w.last.Replaced) > 0 {
		text += ", replaced " + join(w.last.Replaced, func(a action.Action) string { return a.ID })
	}
	if len(w.last.Spared) > 0 {
		text = strings.TrimSpace(text) + ", spared " + join(w.last.Spared, func(a action.Action) string { return a.ID })
	}
	return strings.TrimSpace(strings.TrimPrefix(text, ","))
}

func join[T any](items []T, show func(T) string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = show(item)
	}
	return strings.Join(words, " ")
}

func span(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(t.Sub(epoch).String())
}

type arguments struct {
	t     failer
	words []string
}

func (a arguments) id() string {
	if len(a.words) < 2 || strings.Contains(a.words[1], "=") || a.words[1] == "force" || a.words[1] == "seal" || a.words[1] == "now" {
		return ""
	}
	return a.words[1]
}

func (a arguments) has(flag string) bool { return slices.Contains(a.words, flag) }

func (a arguments) value(name string) string {
	for _, word := range a.words {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return ""
}

func (a arguments) span(name string) time.Duration { return a.parse(cmp.Or(a.value(name), "0")) }

func (a arguments) instant(name string) time.Time {
	if a.value(name) == "" {
		return time.Time{}
	}
	return epoch.Add(a.span(name))
}

func (a arguments) zone(name string) *time.Location {
	zone, err := time.LoadLocation(a.value(name))
	if err != nil {
		a.t.Fatalf("%v: %v", a.words, err)
	}
	return zone
}

func (a arguments) parse(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		a.t.Fatalf("%v: %v", a.words, err)
	}
	return d
}

func (a arguments) number(text string) int {
	n, err := strconv.Atoi(cmp.Or(text, "0"))
	if err != nil {
		a.t.Fatalf("%v: %v", a.words, err)
	}
	return n
}
