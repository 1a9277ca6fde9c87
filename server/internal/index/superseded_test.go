package index

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// expectSuperseded holds both the list and the answer for a timeline to the keys that are wanted.
func (w world) expectSuperseded(x *Index, want string) {
	w.t.Helper()
	var keys []string
	for _, a := range listed(w.t, x) {
		last := testkit.Must(x.store.Last(w.t.Context(), a.Kind, a.Key))(w.t)
		if eventlog.RecordOf(last).Timeline.Superseded(a.ID) != a.Superseded {
			w.t.Errorf("the list says %v for %s, and the timeline does not", a.Superseded, a.Key)
		}
		if a.Superseded {
			keys = append(keys, a.Key)
		}
	}
	if slices.Sort(keys); fmt.Sprint(keys) != want {
		w.t.Fatalf("superseded are %v, want %s", keys, want)
	}
}

func TestSupersededOutlastsTheLaterActionAndARebuild(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x, _ := w.open(t.TempDir())
	for _, key := range []string{"alone", "cancelled", "replaced", "waiting"} {
		w.schedule(key, "fail", time.Minute)
	}
	w.schedule("added-after", "ok", 2*time.Minute, scheduler.Mode(action.ModeAdd))
	w.schedule("added-after", "fail", time.Minute, scheduler.Mode(action.ModeAdd))
	w.schedule("added-before", "fail", 2*time.Minute, scheduler.Mode(action.ModeAdd))
	w.schedule("added-before", "ok", time.Minute, scheduler.Mode(action.ModeAdd))
	testkit.Must(w.mail.Schedule(t.Context(), "series", "fail", scheduler.Every(time.Minute)))(t)
	w.Advance(time.Minute)
	w.Advance(time.Minute)
	testkit.Must(w.mail.PauseSeries(t.Context(), "series"))(t)
	w.schedule("replaced", "ok", -10*time.Minute)
	w.schedule("waiting", "ok", 1000*24*time.Hour)
	w.schedule("cancelled", "ok", time.Hour, scheduler.ID("second"))
	testkit.Must(w.mail.Cancel(t.Context(), "cancelled", scheduler.ID("second")))(t)
	w.Advance(time.Minute)
	w.expectSuperseded(x, "[replaced]")

	w.Advance(2 * retention)
	w.schedule("replaced", "ok", 1000*24*time.Hour)
	w.expectSuperseded(x, "[replaced]")

	w.outliveTheLog()
	rebuilt, _ := w.open(t.TempDir())
	w.expectSuperseded(rebuilt, "[replaced]")
}
