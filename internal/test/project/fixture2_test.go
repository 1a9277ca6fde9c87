package project

import (
	"context"
	"flag"
	"slices"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// This fixture has what format 2 adds. Once a release has that format, it is never rewritten.
const format2 = "testdata/format2.zip"

var writeFormat2 = flag.String("write-format2", "", "write the fixture of format 2 with this code to this new file, and test that one")

// format2Key is one key of the fixture, which is written from noon on 1 January 2030 and opened a minute later.
type format2Key struct {
	name string
	// write gives the key's commands. A handler that runs during that minute snoozes for an hour.
	write func(w *site, key string)
	// reopen checks what the key remembers, before any handler runs.
	reopen func(w *site, key string)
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

var (
	berlinMornings = scheduler.Cron("0 9 * * *", scheduler.TimeZone("Europe/Berlin"), scheduler.Until(dayOf2030(time.January, 3)))
	debounced      = []scheduler.ScheduleOption{scheduler.Mode(action.ModeDebounce), scheduler.MaxWait(3 * time.Hour)}
)

var format2Keys = []format2Key{{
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
}}

func makeFormat2(t *testing.T, path string) {
	w := openSite(t, t.TempDir(), fixtureStart)
	w.handle(func(context.Context, string, string, string) error { return scheduler.Snooze(time.Hour) })
	stopped := make(chan error)
	go func() { stopped <- w.s.Run(t.Context()) }()
	for _, key := range format2Keys {
		key.write(w, key.name)
	}
	w.advance(fixtureStart.Add(time.Minute).Sub(w.clock.Now()))
	w.crashInto(path, stopped)
}

func TestFormat2OpensAndRunsToTheEnd(t *testing.T) {
	path := format2
	if *writeFormat2 != "" {
		path = *writeFormat2
		makeFormat2(t, path)
	}
	w := openFixture(t, path)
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
