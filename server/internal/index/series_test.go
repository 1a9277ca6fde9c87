package index

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func (w world) declare(key string, when scheduler.When) {
	w.t.Helper()
	testkit.Must(w.mail.Schedule(w.t.Context(), key, "", when))(w.t)
}

func seriesSummary(t *testing.T, x *Index) string {
	t.Helper()
	list(t, x)
	var lines []string
	for _, s := range testkit.Must(x.ListSeries(t.Context(), SeriesFilter{Limit: 100}))(t).Series {
		lines = append(lines, s.Key+" "+string(s.State))
	}
	return strings.Join(lines, ", ")
}

func TestASeriesLeavesTheIndexWhenItIsErasedOrExpires(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x, _ := w.open(t.TempDir())
	expectSeries := func(want string) {
		t.Helper()
		if got := seriesSummary(t, x); got != want {
			t.Fatalf("the index has %q, want %q", got, want)
		}
	}
	for _, key := range []string{"cancelled", "erased", "far"} {
		w.declare(key, scheduler.EveryMonths(1))
	}
	expectSeries("cancelled active, erased active, far active")
	testkit.Must(w.mail.Cancel(t.Context(), "cancelled"))(t)
	testkit.Must(w.mail.Erase(t.Context(), "erased"))(t)
	w.Advance(retention)
	expectSeries("cancelled ended, far active")
	w.Advance(time.Microsecond)
	expectSeries("far active")
	testkit.Eventually(t, "the row leaves the file", func() bool { return count(t, x, `SELECT count(*) FROM series`) == 1 })
}

func TestASeriesThatExpiredDuringDowntimeIsDropped(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x, stop := w.open(dir)
	w.declare("gone", scheduler.Every(time.Hour))
	w.declare("far", scheduler.EveryMonths(12))
	list(t, x)
	stop()
	testkit.Must(w.mail.Cancel(t.Context(), "gone"))(t)
	w.outliveTheLog()
	x, _ = w.open(dir)
	testkit.Eventually(t, "only the active series is left", func() bool {
		return seriesSummary(t, x) == "far active" && count(t, x, `SELECT doubts FROM progress`) == 0
	})
}

func TestTwoActionsOfOneWriteAreBothListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x, _ := w.open(t.TempDir())
	w.declare("key", scheduler.Every(time.Hour))
	w.schedule("key", "", time.Hour)
	// This replaces the action that displaced the first occurrence, so its write also brings that back.
	w.schedule("key", "", 90*time.Minute, scheduler.ID("plain"))
	last := testkit.Must(w.Scheduler().Store().Last(t.Context(), "mail", "key"))(t)
	if !slices.ContainsFunc(last.Actions, func(a action.Action) bool {
		return a.SeriesID != "" && last.ScheduledSeq(a.ID) == last.ScheduledSeq("plain")
	}) {
		t.Fatalf("no write made two of %v", last.Actions)
	}
	got := list(t, x)
	if len(got) != len(last.Actions) || slices.ContainsFunc(last.Actions, func(a action.Action) bool { return !slices.Contains(got, a) }) {
		t.Errorf("the index has\n%v\nwant\n%v", got, last.Actions)
	}
}

func TestEveryListOfSeriesSeeksItsRangeInAnIndex(t *testing.T) {
	t.Parallel()
	tx := filled(t, 0, nil)
	for filter, seek := range map[*SeriesFilter]string{
		{}: "(state=? AND (key,kind)>(?,?) AND key<?)", {Kind: "mail"}: "(kind=? AND state=? AND key>? AND key<?)",
	} {
		query, arguments, err := filter.query()
		testkit.Check(t, err)
		if plan := strings.Join(planOf(t, tx, query, arguments...), "\n"); strings.Count(plan, seek) != 3 || strings.Contains(plan, "TEMP B-TREE") {
			t.Errorf("want a seek of %s for each state, and no sort, not\n%s", seek, plan)
		}
	}
}

func TestOccurrencesOfOneWriteAreEachListedUnderTheirOwnID(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x, _ := w.open(t.TempDir())
	latest := scheduler.CatchUp(action.CatchUpLatest)
	w.declare("fails", scheduler.Every(time.Hour, latest))
	w.declare("replaced", scheduler.Every(time.Hour, latest))
	list(t, x)
	testkit.Check(t, w.mail.Pause(t.Context()))
	w.Advance(150 * time.Minute)
	// Each of these writes makes the newest overdue occurrence, and then another.
	w.declare("replaced", scheduler.Every(2*time.Hour))
	testkit.Check(t, w.mail.Resume(t.Context()))
	w.Advance(time.Second)

	got := list(t, x)
	for _, key := range []string{"fails", "replaced"} {
		last := testkit.Must(w.Scheduler().Store().Last(t.Context(), "mail", key))(t)
		if len(last.Actions) != 3 || last.ScheduledSeq(last.Actions[1].ID) != last.ScheduledSeq(last.Actions[2].ID) {
			t.Fatalf("no write made two of %v", last.Actions)
		}
		for _, a := range last.Actions {
			if !slices.Contains(got, a) {
				t.Errorf("the index lacks %v, and has\n%v", a, got)
			}
		}
	}
}

func TestTheIndexSaysWhetherASeriesWasDeclaredAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x, _ := w.open(t.TempDir())
	for _, key := range []string{"changed", "once", "restarted", "same"} {
		w.declare(key, scheduler.Every(time.Hour))
	}
	w.declare("changed", scheduler.Every(2*time.Hour))
	testkit.Must(w.mail.Cancel(t.Context(), "restarted"))(t)
	w.declare("restarted", scheduler.Every(time.Hour))
	w.declare("same", scheduler.Every(time.Hour))
	list(t, x)
	for _, s := range testkit.Must(x.ListSeries(t.Context(), SeriesFilter{Limit: 100}))(t).Series {
		if s.Redeclared != (s.Key != "once") {
			t.Errorf("%s has Redeclared %t", s.Key, s.Redeclared)
		}
	}
}

func TestASealedSeriesIsListedUntilItsKeyIsErased(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x, _ := w.open(t.TempDir())
	expect := func(x *Index, want ...string) {
		t.Helper()
		list(t, x)
		var got []string
		for _, s := range testkit.Must(x.ListSeries(t.Context(), SeriesFilter{Limit: 100}))(t).Series {
			got = append(got, s.Key)
			if s.Sealed != (s.Key == "sealed") {
				t.Errorf("%s has Sealed %t", s.Key, s.Sealed)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the index lists %q, want %q", got, want)
		}
	}
	w.declare("cancelled", scheduler.Every(time.Hour))
	w.declare("sealed", scheduler.Every(time.Hour))
	testkit.Must(w.mail.Cancel(t.Context(), "cancelled"))(t)
	testkit.Must(w.mail.Cancel(t.Context(), "sealed", scheduler.Seal()))(t)
	expect(x, "cancelled", "sealed")

	w.Advance(2 * retention)
	expect(x, "sealed")
	w.outliveTheLog()
	rebuilt, _ := w.open(t.TempDir())
	expect(rebuilt, "sealed")

	testkit.Must(w.mail.Erase(t.Context(), "sealed"))(t)
	expect(x)
}
