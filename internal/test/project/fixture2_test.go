package project

import (
	"context"
	"flag"
	"slices"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/unless/unless/internal/history"

	"go.opentelemetry.io/otel/baggage"

	"github.com/unless/unless/action"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

// This fixture has what format 2 adds. It is never rewritten.
const format2 = "testdata/format2.zip"

var writeFormat2 = flag.String("write-format2", "", "write the fixture of format 2 with this code to this new file, and test that one")

// fixtureKey is one key of a fixture, which is written from noon on 1 January 2030 and opened a minute later.
type fixtureKey struct {
	name string
	// writeEarly gives commands ten days before, which is longer than the retention. Only format 3 has any.
	writeEarly func(w *site, key string)
	// write gives the key's commands. A handler that runs during that minute snoozes for an hour.
	write func(w *site, key string)
	// writeLast gives the commands that no running process has seen.
	writeLast func(w *site, key string)
	// reopen checks what the key remembers, before any handler runs.
	reopen func(w *site, key string)
	// later checks it again, two days on.
	later func(w *site, key string)
	// runs has the start, in UTC, and the payload of each run from then on.
	runs []string
}

func dayOf2030(month time.Month, n int) time.Time {
	return time.Date(2030, month, n, 12, 0, 0, 0, time.UTC)
}

func daily(until int, options ...scheduler.SeriesOption) scheduler.When {
	return scheduler.Every(day, append(options, scheduler.Until(dayOf2030(time.January, until)))...)
}

func (w *site) give(want action.Outcome, key, payload string, when scheduler.When, options ...scheduler.ScheduleOption) {
	w.t.Helper()
	if got := testkit.Must(w.plain.Schedule(w.t.Context(), key, payload, when, options...))(w.t).Outcome; got != want {
		w.t.Errorf("scheduling %q got %s, want %s", key, got, want)
	}
}

func (w *site) wantSeries(key string, state action.SeriesState, skips ...time.Time) {
	w.t.Helper()
	timeline := testkit.Must(w.plain.Timeline(w.t.Context(), key))(w.t)
	if timeline.Series.State != state || !slices.EqualFunc(timeline.Skips, skips, time.Time.Equal) {
		w.t.Errorf("key %q has the series %+v and the skips %v, want %q and %v", key, timeline.Series, timeline.Skips, state, skips)
	}
}

// fixtureCodec has a key that protects nothing but the fixture.
func fixtureCodec(t *testing.T) encryption.Codec {
	return testkit.Must(encryption.NewAESGCM(encryption.Key{ID: "fixture", Secret: []byte("thirty-two bytes for the fixture")}))(t)
}

// cancelAll cancels by the tag that is the key's name, and keeps the operation's id in the fixture's database.
func (w *site) cancelAll(key string) {
	id := testkit.Must(w.s.CancelAll(w.t.Context(), scheduler.Selector{Tag: key}))(w.t).ID
	testkit.Must(w.db.ExecContext(w.t.Context(), `CREATE TABLE IF NOT EXISTS operations (tag, id); INSERT INTO operations VALUES ($1, $2)`, key, id))(w.t)
}

func (w *site) wantOperation(key string, done bool, cancelled int) {
	w.t.Helper()
	var id string
	testkit.Check(w.t, w.db.QueryRowContext(w.t.Context(), `SELECT id FROM operations WHERE tag = $1`, key).Scan(&id))
	if got := testkit.Must(w.s.Operation(w.t.Context(), id))(w.t); got.Done != done || got.Outcomes[action.Cancelled] != cancelled {
		w.t.Errorf("the cancel-all of %q is %+v, want done %t with %d cancelled", key, got, done, cancelled)
	}
}

func (w *site) wantListed(selector scheduler.Selector, key string) {
	w.t.Helper()
	listed := testkit.Must(w.s.List(w.t.Context(), scheduler.Query{Selector: selector}))(w.t).Actions
	if len(listed) != 1 || listed[0].Key != key || listed[0].Tenant != "clinic" || listed[0].Tags != action.NewTags("patient:7", "ward:2") {
		w.t.Errorf("%+v lists %+v, want the action of %q", selector, listed, key)
	}
}

var (
	berlinMornings = scheduler.Cron("0 9 * * *", scheduler.TimeZone("Europe/Berlin"), scheduler.Until(dayOf2030(time.January, 3)))
	debounced      = []scheduler.ScheduleOption{scheduler.Mode(action.ModeDebounce), scheduler.MaxWait(3 * time.Hour)}
)

var format2Keys = []fixtureKey{{
	name:  "active",
	write: func(w *site, key string) { w.give(action.Scheduled, key, "report", berlinMornings) },
	reopen: func(w *site, key string) {
		w.wantSeries(key, action.SeriesStateActive)
		w.give(action.Duplicate, key, "report", berlinMornings)
	},
	runs: []string{"Jan 2 08:00:00 report", "Jan 3 08:00:00 report"},
}, {
	name: "behind",
	write: func(w *site, key string) {
		until := scheduler.Until(fixtureStart.Add(40 * time.Second))
		w.give(action.Scheduled, key, "snoozes", scheduler.Every(20*time.Second, until, scheduler.CatchUp(action.CatchUpAll)))
	},
	runs: []string{"Jan 1 13:00:20 snoozes", "Jan 1 13:00:20 snoozes"},
}, {
	name: "paused",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "resumed", daily(4))
		testkit.Must(w.plain.PauseSeries(w.t.Context(), key))(w.t)
	},
	reopen: func(w *site, key string) { w.wantSeries(key, action.SeriesStatePaused) },
	runs:   []string{"Jan 4 12:00:00 resumed"},
}, {
	name: "cancelled",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "never", daily(4))
		w.advance(time.Second)
		testkit.Must(w.plain.Cancel(w.t.Context(), key))(w.t)
	},
	reopen: func(w *site, key string) {
		w.wantSeries(key, action.SeriesStateEnded)
		w.give(action.Cancelled, key, "overtaken", daily(5), scheduler.IssuedAt(fixtureStart))
	},
}, {
	name: "monthly",
	write: func(w *site, key string) {
		from, until := scheduler.From(dayOf2030(time.January, 31)), scheduler.Until(dayOf2030(time.May, 31))
		w.give(action.Scheduled, key, "bill", scheduler.EveryMonths(1, from, until))
		testkit.Must(w.plain.Skip(w.t.Context(), key, dayOf2030(time.April, 30)))(w.t)
	},
	reopen: func(w *site, key string) { w.wantSeries(key, action.SeriesStateActive, dayOf2030(time.April, 30)) },
	runs:   []string{"Jan 31 12:00:00 bill", "Feb 28 12:00:00 bill", "Mar 31 12:00:00 bill", "May 31 12:00:00 bill"},
}, {
	name: "skipped before it was declared",
	write: func(w *site, key string) {
		testkit.Must(w.plain.Skip(w.t.Context(), key, dayOf2030(time.January, 2)))(w.t)
	},
	reopen: func(w *site, key string) {
		w.give(action.Scheduled, key, "late", daily(3, scheduler.From(dayOf2030(time.January, 2))))
	},
	runs: []string{"Jan 3 12:00:00 late"},
}, {
	name: "debounced",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "first", scheduler.After(time.Hour), append(debounced, scheduler.IssuedAt(fixtureStart))...)
		w.advance(2 * time.Second)
		w.give(action.Scheduled, key, "second", scheduler.After(5*time.Hour), debounced...)
	},
	reopen: func(w *site, key string) {
		w.give(action.Scheduled, key, "older", scheduler.After(time.Hour), append(debounced, scheduler.IssuedAt(fixtureStart.Add(time.Second)))...)
	},
	runs: []string{"Jan 1 15:00:00 second"},
}, {
	name: "updated",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "draft", scheduler.At(dayOf2030(time.March, 1)))
		testkit.Must(w.plain.Update(w.t.Context(), key, func(text *string) error { *text += ", edited"; return nil }))(w.t)
	},
	runs: []string{"Mar 1 12:00:00 draft, edited"},
}, {
	name: "deadline",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "snoozes", scheduler.At(fixtureStart.Add(time.Minute)), scheduler.GiveUpAfter(90*time.Minute))
	},
	// Its second attempt snoozes as well, and no third may start.
	runs: []string{"Jan 1 13:01:00 snoozes"},
}, {
	name: "labelled",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "reminder", scheduler.At(dayOf2030(time.February, 1)), scheduler.Tenant("clinic"), scheduler.Tags("patient:7", "ward:2"))
	},
	reopen: func(w *site, key string) {
		w.wantListed(scheduler.Selector{Tenant: "clinic"}, key)
		w.wantListed(scheduler.Selector{Tag: "ward:2"}, key)
	},
	runs: []string{"Feb 1 12:00:00 reminder"},
}, {
	name: "waiting for its tenant's turn",
	write: func(w *site, key string) {
		testkit.Check(w.t, w.held.Pause(w.t.Context()))
		w.schedule(w.held, key, 0, scheduler.Tenant("busy clinic"))
	},
	later: func(w *site, _ string) { testkit.Check(w.t, w.held.Resume(w.t.Context())) },
	runs:  []string{"Jan 3 12:01:00 for waiting for its tenant's turn"},
}, {
	name:  "encrypted",
	write: func(w *site, key string) { w.schedule(w.encoded, key, day) },
	reopen: func(w *site, key string) {
		if !testkit.Must(history.Records(w.t.Context(), testkit.Engine(w.s), w.plain.Name(), key))(w.t)[0].Events[0].Encoded {
			w.t.Errorf("the payload of %q is not encoded", key)
		}
	},
	runs: []string{"Jan 2 12:00:03 for encrypted"},
}, {
	// Its first step is done, and the second gets that step's output from the saved progress.
	name:  "encrypted progress",
	write: func(w *site, key string) { w.schedule(w.steps, key, 0) },
	runs:  []string{"Jan 1 13:00:03 saved output"},
}, {
	name: "finished cancel-all",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "never", scheduler.After(day), scheduler.Tags(key))
		w.cancelAll(key)
	},
	reopen: func(w *site, key string) {
		w.wantOperation(key, true, 1)
		w.give(action.Scheduled, "covered", "never", scheduler.After(day), scheduler.Tags(key), scheduler.IssuedAt(fixtureStart))
	},
	later: func(w *site, _ string) {
		if got := w.state(w.plain, "covered"); got != action.StateCancelled {
			w.t.Errorf("the covered action that came late is %s", got)
		}
	},
}, {
	name:      "unfinished cancel-all",
	write:     func(w *site, key string) { w.give(action.Scheduled, key, "never", daily(9), scheduler.Tags(key)) },
	writeLast: (*site).cancelAll,
	reopen:    func(w *site, key string) { w.wantOperation(key, false, 0) },
	later:     func(w *site, key string) { w.wantOperation(key, true, 1) },
}, {
	name: "unfinished erase-all",
	write: func(w *site, key string) {
		w.give(action.Scheduled, key, "never", scheduler.After(9*day), scheduler.Tenant(key))
	},
	writeLast: func(w *site, key string) {
		testkit.Must(w.s.EraseAll(w.t.Context(), scheduler.Selector{Tenant: key}))(w.t)
	},
	later: func(w *site, key string) {
		if left := testkit.Must(w.plain.Timeline(w.t.Context(), key))(w.t).Actions; len(left) > 0 {
			w.t.Errorf("the erase-all has left %+v", left)
		}
	},
}, {
	name: "with baggage",
	write: func(w *site, key string) {
		ctx := baggage.ContextWithBaggage(w.t.Context(), testkit.Must(baggage.Parse("plan=gold"))(w.t))
		s := testkit.Must(testkit.Open(ctx, w.options, w.broker.JetStream(), scheduler.Config{Namespace: w.s.Namespace(), Baggage: true}))(w.t)
		kind := testkit.Must(scheduler.Define[string](s, "plain"))(w.t)
		testkit.Must(kind.Schedule(ctx, key, "invoice", scheduler.At(dayOf2030(time.January, 6))))(w.t)
	},
	reopen: func(w *site, key string) {
		if got := testkit.Must(w.plain.Timeline(w.t.Context(), key))(w.t).Events[0].Baggage; got != "plan=gold" {
			w.t.Errorf("key %q has the baggage %q", key, got)
		}
	},
	runs: []string{"Jan 6 12:00:00 invoice"},
}, {
	name: "in the outbox",
	write: func(w *site, key string) {
		ctx, bound := w.t.Context(), testkit.Must(sqltx.Bind(w.outbox, w.encoded))(w.t)
		tx := testkit.Must(w.db.BeginTx(ctx, nil))(w.t)
		testkit.Must(bound.Schedule(ctx, tx, key, "never", scheduler.After(day), scheduler.Tags(key)))(w.t)
		testkit.Must(w.outbox.CancelAll(ctx, tx, scheduler.Selector{Tag: key, Kind: "plain"}))(w.t)
		testkit.Must(bound.Schedule(ctx, tx, key, "relayed", scheduler.At(dayOf2030(time.January, 5)), scheduler.Tags(key), scheduler.Mode(action.ModeAdd)))(w.t)
		testkit.Check(w.t, tx.Commit())
	},
	reopen: func(w *site, _ string) { testkit.Must(w.outbox.Relay(w.t.Context()))(w.t) },
	runs:   []string{"Jan 5 12:00:00 relayed"},
}}

func makeFormat2(t *testing.T, path string) {
	w := openSite(t, t.TempDir(), fixtureStart, fixtureCodec(t))
	w.handle(func(_ context.Context, what, _, _ string) error {
		if what == "first" {
			return nil
		}
		return scheduler.Snooze(time.Hour)
	})
	// Most keys are written by a process with no codec, so that the fixture has payloads of both sorts.
	keyless := testkit.Must(testkit.Open(t.Context(), w.options, w.broker.JetStream(), scheduler.Config{Namespace: w.s.Namespace()}))(t)
	w.encoded, w.plain = w.plain, testkit.Must(scheduler.Define[string](keyless, "plain"))(t)
	stopped := make(chan error)
	go func() { stopped <- w.s.Run(t.Context()) }()
	for _, key := range format2Keys {
		key.write(w, key.name)
	}
	w.advance(fixtureStart.Add(time.Minute).Sub(w.clock.Now()))
	w.close()
	_ = testkit.Receive(t, stopped)

	w = openSite(t, w.dir, w.clock.Now(), nil)
	for _, key := range format2Keys {
		if key.writeLast != nil {
			key.writeLast(w, key.name)
		}
	}
	w.close()
	w.archive(path)
}

func TestFormat2OpensAndRunsToTheEnd(t *testing.T) {
	path := format2
	if *writeFormat2 != "" {
		path = *writeFormat2
		makeFormat2(t, path)
	}
	w := openFixture(t, path, fixtureCodec(t))
	for _, key := range format2Keys {
		if key.reopen != nil {
			key.reopen(w, key.name)
		}
	}

	var mu sync.Mutex
	runs := map[string][]string{}
	w.handle(func(_ context.Context, _, key, text string) error {
		mu.Lock()
		defer mu.Unlock()
		runs[key] = append(runs[key], w.clock.Now().UTC().Format("Jan 2 15:04:05 ")+text)
		if key == "deadline" {
			return scheduler.Snooze(time.Hour)
		}
		return nil
	})
	testkit.Run(t, w.s.Run)
	w.advance(2 * day)
	if got := w.state(w.plain, "deadline"); got != action.StateAborted {
		t.Errorf("the action that passed its deadline is %s", got)
	}
	for _, key := range format2Keys {
		if key.later != nil {
			key.later(w, key.name)
		}
	}
	testkit.Must(w.plain.ResumeSeries(t.Context(), "paused"))(t)
	w.advance(200 * day)
	w.awaitEmptyLog()

	mu.Lock()
	defer mu.Unlock()
	for _, key := range format2Keys {
		if !slices.Equal(runs[key.name], key.runs) {
			t.Errorf("key %q ran %q, want %q", key.name, runs[key.name], key.runs)
		}
	}
}
