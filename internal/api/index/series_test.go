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
