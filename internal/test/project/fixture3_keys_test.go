package project

import (
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

// onJanuary is noon of a day in January 2030.
func onJanuary(n int) scheduler.When { return scheduler.At(dayOf2030(time.January, n)) }

// want checks one thing that a key remembers.
func want[T comparable](w *site, key, what string, got, wanted T) {
	w.t.Helper()
	if got != wanted {
		w.t.Errorf("key %q has the %s %v, want %v", key, what, got, wanted)
	}
}

func (w *site) timeline(kind *scheduler.Kind[string], key string) scheduler.Timeline {
	return testkit.Must(kind.Timeline(w.t.Context(), key))(w.t)
}

func (w *site) cancel(kind *scheduler.Kind[string], key string, options ...scheduler.CancelOption) {
	testkit.Must(kind.Cancel(w.t.Context(), key, options...))(w.t)
}

// runNow schedules an action for the present, and waits until its first attempt has ended.
func (w *site) runNow(kind *scheduler.Kind[string], key, payload string, options ...scheduler.ScheduleOption) {
	testkit.Must(kind.Schedule(w.t.Context(), key, payload, scheduler.After(0), options...))(w.t)
	w.advance(0)
}

func (w *site) addItem(key, item string, stamp time.Duration, options ...scheduler.ScheduleOption) action.Outcome {
	options = append(options, scheduler.Mode(action.ModeDigest), scheduler.ItemID(item))
	options = append(options, scheduler.IssuedAt(fixtureStart.Add(stamp)), scheduler.MaxWait(9*day))
	return testkit.Must(w.kind("digest").Schedule(w.t.Context(), key, item, onJanuary(2), options...))(w.t).Outcome
}

// bringIn gives a line of an export, as the server does.
func (w *site) bringIn(key string, c command.Command) action.Outcome {
	c.Operation, c.Kind, c.Key, c.Payload = command.Schedule, "plain", key, []byte(`"moved"`)
	c.ID, c.IssuedAt = "moved", fixtureStart.Add(-20*day)
	c.Import.ExportedAt = fixtureStart
	c.Import.FirstIssuedAt = c.IssuedAt
	return testkit.Must(engine.Of(w.s).Execute(w.t.Context(), c))(w.t).Outcome
}

func exportedAction() command.Command {
	imported := rules.Imported{FirstDueAt: dayOf2030(time.January, 3), Stoppage: &rules.Stoppage{Delay: day}}
	due := dayOf2030(time.January, 4)
	return command.Command{DueAt: due, Mode: action.ModeAdd, Import: &rules.Import{Imported: imported}}
}

var (
	// Tokyo's clocks do not change, so these times should outlast any edition of the zones' rules.
	threeMondays = scheduler.RRule("DTSTART;TZID=Asia/Tokyo:20300107T180000\nRRULE:FREQ=WEEKLY;COUNT=3")
	fixedTrace   = trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
)

var format3Keys = []fixtureKey{{
	name: "carried",
	writeEarly: func(w *site, key string) {
		w.give(action.Scheduled, key, "kept", onJanuary(20), scheduler.ID("far"))
		// Once this is forgotten, the cleaner must cut past it, and so carry the payload.
		w.runNow(w.plain, key, "completes", scheduler.Mode(action.ModeAdd))
	},
	reopen: func(w *site, key string) {
		want(w, key, "first event", w.timeline(w.plain, key).Events[0].ActionID, "far")
	},
	runs: []string{"Jan 20 12:00:00 kept"},
}, {
	name: "tombstone",
	writeEarly: func(w *site, key string) {
		w.give(action.Scheduled, key, "never", onJanuary(20), scheduler.ID("own"))
		w.cancel(w.plain, key)
	},
	reopen: func(w *site, key string) { w.give(action.Cancelled, key, "never", onJanuary(20), scheduler.ID("own")) },
}, {
	name: "sealed series",
	writeEarly: func(w *site, key string) {
		w.give(action.Scheduled, key, "never", daily(9))
		w.cancel(w.plain, key, scheduler.Seal())
	},
	// By now the seal is forgotten, and only its end of the series is written again.
	write:  func(w *site, key string) { w.cancel(w.plain, key, scheduler.ID("another")) },
	reopen: func(w *site, key string) { w.give(action.Cancelled, key, "never", daily(9)) },
}, {
	name: "erased seal",
	write: func(w *site, key string) {
		w.cancel(w.plain, key, scheduler.Seal())
		testkit.Must(w.plain.Erase(w.t.Context(), key))(w.t)
	},
	reopen: func(w *site, key string) { w.give(action.Cancelled, key, "never", onJanuary(2)) },
}, {
	name: "series with terms",
	write: func(w *site, key string) {
		hourly := scheduler.Every(time.Hour, scheduler.Jitter(time.Second), scheduler.CatchUp(action.CatchUpLatest))
		w.give(action.Scheduled, key, "never", hourly, scheduler.Tenant("shop"),
			scheduler.Grace(time.Second), scheduler.StartWithin(time.Minute), scheduler.GiveUpAfter(time.Hour))
	},
	reopen: func(w *site, key string) {
		want(w, key, "tenant", w.timeline(w.plain, key).Series.Tenant, "shop")
		w.cancel(w.plain, key)
	},
}, {
	name: "left out",
	writeEarly: func(w *site, key string) {
		w.give(action.Scheduled, key, "report", daily(2))
		testkit.Must(w.plain.PauseSeries(w.t.Context(), key))(w.t)
	},
	write: func(w *site, key string) { testkit.Must(w.plain.ResumeSeries(w.t.Context(), key))(w.t) },
	runs:  []string{"Jan 2 12:00:00 report"},
}, {
	name:  "backing off",
	write: func(w *site, key string) { w.runNow(w.plain, key, "errs") },
	reopen: func(w *site, key string) {
		want(w, key, "error", w.timeline(w.plain, key).Actions[0].LastError, "not now")
		w.cancel(w.plain, key, scheduler.Force())
	},
}, {
	name:  "forced cancel-all",
	write: func(w *site, key string) { w.runNow(w.plain, key, "snoozes", scheduler.Tags(key)) },
	writeLast: func(w *site, key string) {
		selector := scheduler.Selector{Tag: key}
		testkit.Must(w.s.CancelAll(w.t.Context(), selector, scheduler.Force(), scheduler.Reason("closed")))(w.t)
	},
	later: func(w *site, key string) { want(w, key, "state", w.state(w.plain, key), action.StateAborted) },
}, {
	name: "moved digest",
	writeEarly: func(w *site, key string) {
		w.runNow(w.kind("digest"), key, "completes", scheduler.Mode(action.ModeDigest), scheduler.ItemID("old"))
	},
	write: func(w *site, key string) {
		w.addItem(key, "new", 0, scheduler.Tags(key))
		testkit.Must(w.kind("digest").Reschedule(w.t.Context(), key, onJanuary(3)))(w.t)
	},
	runs: []string{"Jan 3 12:00:00 new"},
}, {
	name: "superseded",
	writeEarly: func(w *site, key string) {
		w.runNow(w.encoded, key, "fails", scheduler.ID("old"))
		w.advance(time.Second)
		w.runNow(w.encoded, key, "completes")
	},
	reopen: func(w *site, key string) {
		want(w, key, "error", w.timeline(w.plain, key).Actions[0].LastError, "the card was declined")
		retry := testkit.Must(w.plain.Retry(w.t.Context(), key, scheduler.ID("old")))(w.t)
		want(w, key, "retry", retry.Outcome, action.Superseded)
	},
	later: func(w *site, key string) {
		testkit.Must(w.plain.Retry(w.t.Context(), key, scheduler.ID("old"), scheduler.Force()))(w.t)
	},
	runs: []string{"Jan 3 12:01:00 fails"},
}, {
	name: "undone",
	write: func(w *site, key string) {
		w.runNow(w.undo, key, "completes")
		testkit.Must(w.undo.Compensate(w.t.Context(), key))(w.t)
	},
	reopen: func(w *site, key string) { want(w, key, "state", w.state(w.undo, key), action.StateCompensating) },
	runs:   []string{"Jan 1 13:00:03 undo of completes"},
}, {
	name: "missed",
	write: func(w *site, key string) {
		w.schedule(w.plain, key, -time.Hour, scheduler.StartWithin(time.Minute))
	},
	reopen: func(w *site, key string) { want(w, key, "state", w.state(w.plain, key), action.StateMissed) },
}, {
	name: "stopped",
	write: func(w *site, key string) {
		w.runNow(w.encoded, key, "snoozes", scheduler.Tenant("clinic 2"))
		testkit.Must(w.encoded.RetryNow(w.t.Context(), key))(w.t)
		w.advance(0)
		w.cancel(w.encoded, key, scheduler.Force(), scheduler.Reason("moved away"), scheduler.Tenant("clinic 2"))
	},
	reopen: func(w *site, key string) {
		events := w.timeline(w.plain, key).Events
		want(w, key, "reason", events[len(events)-1].Reason, "moved away")
		want(w, key, "state", w.state(w.plain, key), action.StateAborted)
	},
}, {
	name:   "overtaken",
	write:  func(w *site, key string) { w.cancel(w.plain, key, scheduler.ID("slow")) },
	reopen: func(w *site, key string) { w.give(action.Cancelled, key, "never", onJanuary(2), scheduler.ID("slow")) },
}, {
	name: "output",
	write: func(w *site, key string) {
		w.runNow(w.kind("report"), key, "figures", scheduler.ID("one"))
		w.cancel(w.kind("report"), key)
	},
	reopen: func(w *site, key string) {
		var output string
		testkit.Must(w.kind("report").Await(w.t.Context(), key, "one", scheduler.Output(&output)))(w.t)
		want(w, key, "output", output, "made of figures")
	},
}, {
	name: "with terms",
	write: func(w *site, key string) {
		ctx := trace.ContextWithSpanContext(w.t.Context(), fixedTrace)
		terms := []scheduler.ScheduleOption{scheduler.Priority(action.PriorityHigh), scheduler.Grace(time.Minute)}
		first := testkit.Must(w.plain.Schedule(ctx, key, "urgent", onJanuary(2), terms...))(w.t)
		testkit.Must(w.plain.Reschedule(ctx, key, onJanuary(3), scheduler.IfVersion(first.Action.Version)))(w.t)
	},
	reopen: func(w *site, key string) {
		urgent := w.timeline(w.plain, key).Actions[0]
		want(w, key, "priority", urgent.Priority, action.PriorityHigh)
		want(w, key, "version", urgent.Version, fixtureStart.Add(3*time.Second).UnixMicro()+1)
	},
	runs: []string{"Jan 3 12:01:00 urgent"},
}, {
	name: "partly erased",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "never", onJanuary(2), scheduler.IssuedAt(fixtureStart))
		w.give(action.Scheduled, key, "stays", onJanuary(3), scheduler.Mode(action.ModeAdd))
		testkit.Must(w.plain.Erase(w.t.Context(), key, scheduler.IssuedAt(fixtureStart.Add(time.Second))))(w.t)
	},
	reopen: func(w *site, key string) {
		w.give(action.Stale, key, "never", onJanuary(2), scheduler.IssuedAt(fixtureStart))
	},
	runs: []string{"Jan 3 12:00:00 stays"},
}, {
	name: "rrule",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "meeting", threeMondays, scheduler.Priority(action.PriorityLow))
		testkit.Must(w.plain.Skip(w.t.Context(), key, time.Date(2030, time.January, 14, 9, 0, 0, 0, time.UTC)))(w.t)
		testkit.Must(w.plain.Skip(w.t.Context(), key, dayOf2030(time.January, 15)))(w.t)
	},
	runs: []string{"Jan 7 09:00:00 meeting", "Jan 21 09:00:00 meeting"},
}, {
	name: "counted",
	write: func(w *site, key string) {
		from := scheduler.From(dayOf2030(time.January, 2).In(time.FixedZone("", 3600)))
		w.give(action.Scheduled, key, "never", scheduler.Every(day, from, scheduler.Count(5)))
		twice := scheduler.Every(day, from, scheduler.Count(2))
		testkit.Must(w.plain.Schedule(w.t.Context(), key, "dose", twice))(w.t)
	},
	runs: []string{"Jan 2 12:00:00 dose", "Jan 3 12:00:00 dose"},
}, {
	name: "window",
	write: func(w *site, key string) {
		hours := scheduler.Window("MON-FRI 09:00-17:00")
		w.give(action.Scheduled, key, "nudge", onJanuary(5), hours, scheduler.WindowZone("Asia/Tokyo"))
	},
	reopen: func(w *site, key string) {
		want(w, key, "business key", w.timeline(w.plain, key).Actions[0].BusinessKey(), "plain:window:2030-01-05T12:00:00Z")
	},
	runs: []string{"Jan 7 00:00:00 nudge"},
}, {
	name: "postponed",
	write: func(w *site, key string) {
		w.runNow(w.plain, key, "snoozes", scheduler.Window("12:00-12:30"), scheduler.WindowZone("UTC"))
	},
	runs: []string{"Jan 2 12:00:00 snoozes"},
}, {
	name: "countdown",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "seat", onJanuary(2))
		testkit.Must(w.plain.PauseCountdown(w.t.Context(), key, 2*time.Hour))(w.t)
	},
	// It has stood still from 12:00:03 to 12:01:00.
	reopen: func(w *site, key string) { testkit.Must(w.plain.ResumeCountdown(w.t.Context(), key))(w.t) },
	runs:   []string{"Jan 2 12:00:57 seat"},
}, {
	name: "forgotten pause",
	writeEarly: func(w *site, key string) {
		w.give(action.Scheduled, key, "seat", onJanuary(2))
		testkit.Must(w.plain.PauseCountdown(w.t.Context(), key, time.Hour))(w.t)
	},
	runs: []string{"Jan 2 13:00:00 seat"},
}, {
	name: "sequence",
	write: func(w *site, key string) {
		steps := scheduler.Sequence(onJanuary(2), onJanuary(3), w.encoded.Step(onJanuary(4), "discount"))
		testkit.Must(w.encoded.Schedule(w.t.Context(), key, "cart", steps, scheduler.ID("a")))(w.t)
	},
	reopen: func(w *site, key string) { w.cancel(w.plain, key, scheduler.ID("a-2")) },
	runs:   []string{"Jan 2 12:00:00 cart", "Jan 4 12:00:00 discount"},
}, {
	name: "digest",
	write: func(w *site, key string) {
		w.addItem(key, "nice", -3*time.Second)
		w.addItem(key, "nice", -2*time.Second, scheduler.ID("edit"))
		w.addItem(key, "spam", -time.Second, scheduler.ID("spam"), scheduler.MaxItems(50))
		w.cancel(w.kind("digest"), key, scheduler.ItemID("spam"))
	},
	reopen: func(w *site, key string) {
		want(w, key, "repeat", w.addItem(key, "nice", -2*time.Second), action.Duplicate)
		w.addItem(key, "spam", -time.Second)
		w.addItem(key, "thanks", 0)
	},
	runs: []string{"Jan 2 12:00:00 nice, thanks"},
}, {
	name:  "full digest",
	write: func(w *site, key string) { w.addItem(key, "only", 0, scheduler.MaxItems(1)) },
	runs:  []string{"Jan 1 13:00:03 only"},
}, {
	name:  "imported",
	write: func(w *site, key string) { w.bringIn(key, exportedAction()) },
	reopen: func(w *site, key string) {
		want(w, key, "second import", w.bringIn(key, exportedAction()), action.Duplicate)
	},
	// Its pauses have come to a day.
	runs: []string{"Jan 5 12:00:00 moved"},
}, {
	name: "imported series",
	write: func(w *site, key string) {
		rule := &rules.Recurrence{Every: day, From: fixtureStart.Add(-9 * day), Until: dayOf2030(time.January, 2)}
		imported := rules.Imported{Through: fixtureStart, Made: 10, Fired: fixtureStart, Taken: fixtureStart.Add(-day)}
		w.bringIn(key, command.Command{Recurrence: rule, Import: &rules.Import{Imported: imported}})
	},
	runs: []string{"Jan 2 12:00:00 moved"},
}, {
	name: "rows of format 3",
	writeLast: func(w *site, key string) {
		ctx, bound := w.t.Context(), testkit.Must(sqltx.Bind(w.outbox, w.plain))(w.t)
		tx := testkit.Must(w.db.BeginTx(ctx, nil))(w.t)
		steps := scheduler.Sequence(onJanuary(2), onJanuary(3), w.plain.Step(onJanuary(4), "last"))
		testkit.Must(bound.Schedule(ctx, tx, key, "first", steps, scheduler.ID("a")))(w.t)
		testkit.Must(bound.Cancel(ctx, tx, key, scheduler.ID("a-2"), scheduler.Reason("not needed")))(w.t)
		testkit.Must(bound.PauseCountdown(ctx, tx, key, time.Hour))(w.t)
		testkit.Check(w.t, tx.Commit())
	},
	runs: []string{"Jan 2 13:00:00 first", "Jan 4 13:00:00 last"},
}, {
	name: "finished erase-all",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "never", onJanuary(2), scheduler.Tags(key))
		testkit.Must(w.s.EraseAll(w.t.Context(), scheduler.Selector{Tag: key, Kind: "plain"}))(w.t)
	},
	reopen: func(w *site, key string) { want(w, key, "number of actions", len(w.timeline(w.plain, key).Actions), 0) },
}}
