package index

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestLabelsFollowTheirActionsAndLeaveWithThem(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x, _ := w.open(dir)
	expectKeys := func(labels Labels, want string, states ...action.State) {
		t.Helper()
		list(t, x)
		var keys []string
		for _, a := range testkit.Must(x.List(t.Context(), Filter{Labels: labels, States: states, Limit: 10}))(t).Actions {
			keys = append(keys, a.Key)
		}
		if got := strings.Join(keys, " "); got != want {
			t.Errorf("%v in %v has %q, want %q", labels, states, got, want)
		}
	}
	debounce := scheduler.Mode(action.ModeDebounce)
	w.schedule("done", "", time.Second, scheduler.Tenant("north"), scheduler.Tags("a", "b"))
	w.schedule("moved", "", time.Minute, scheduler.Tags("a"))
	w.schedule("relabelled", "", 2*time.Minute, debounce, scheduler.Tags("a"))
	expectKeys(Labels{Tag: "a"}, "done moved relabelled", action.StateWaiting)

	w.Advance(time.Second)
	testkit.Must(w.mail.Reschedule(t.Context(), "moved", scheduler.After(3*time.Minute)))(t)
	expectKeys(Labels{Tag: "a"}, "relabelled moved", action.StateWaiting)
	expectKeys(Labels{Tenant: "north"}, "done", action.StateCompleted)
	w.schedule("relabelled", "", 2*time.Minute, debounce)
	expectKeys(Labels{Tag: "a"}, "done moved")

	private := []scheduler.ScheduleOption{scheduler.Tenant("private-tenant"), scheduler.Tags("private-tag")}
	testkit.Must(w.mail.Schedule(t.Context(), "erased", "", scheduler.Every(time.Hour), private...))(t)
	expectKeys(Labels{Tag: "private-tag", Tenant: "private-tenant"}, "erased")
	inFiles := func() bool {
		x.writing.Lock()
		defer x.writing.Unlock()
		for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, "actions.db*")))(t) {
			if bytes.Contains(testkit.Must(os.ReadFile(path))(t), []byte("private-")) {
				return true
			}
		}
		return false
	}
	if !inFiles() || count(t, x, `SELECT count(*) FROM series_labels`) != 2 {
		t.Fatal("the labels never reached the index")
	}
	testkit.Must(w.mail.Erase(t.Context(), "erased"))(t)
	testkit.Eventually(t, "the erased labels leave the files", func() bool { return !inFiles() })

	w.Advance(time.Hour)
	w.Advance(2 * retention)
	testkit.Eventually(t, "the expired labels are pruned", func() bool { return count(t, x, `SELECT count(*) FROM labels`) == 0 })
}
