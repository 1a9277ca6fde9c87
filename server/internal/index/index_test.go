package index

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const retention = time.Hour

type world struct {
	*schedulertest.Env
	t    *testing.T
	mail *scheduler.Kind[string]
}

// newWorld has a kind whose payload says how its handler ends.
func newWorld(t *testing.T, namespace string) world {
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Namespace: namespace, Retention: retention, Shards: 2}})
	mail := testkit.Must(scheduler.Define[string](env.Scheduler(), "mail"))(t)
	testkit.Check(t, mail.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		switch {
		case job.Payload == "fail":
			return scheduler.Permanent(errors.New("bounced"))
		case job.Payload == "snooze" && env.Now().Sub(job.DueAt) < time.Minute:
			return scheduler.Snooze(time.Minute)
		}
		return nil
	}))
	return world{Env: env, t: t, mail: mail}
}

func (w world) schedule(key, payload string, after time.Duration, options ...scheduler.ScheduleOption) {
	w.t.Helper()
	testkit.Must(w.mail.Schedule(w.t.Context(), key, payload, scheduler.After(after), options...))(w.t)
}

func (w world) open(dir string) (x *Index, stop func()) {
	x = testkit.Must(Open(dir, w.Scheduler(), testkit.Logger(w.t)))(w.t)
	w.t.Cleanup(func() { testkit.Check(w.t, x.Close()) })
	stopRun := testkit.Run(w.t, x.Run)
	return x, func() {
		stopRun()
		testkit.Check(w.t, x.Close())
	}
}

// outliveTheLog lets time pass until all the records so far are removed, which the cleaner does in the background.
func (w world) outliveTheLog() {
	w.t.Helper()
	logs := engine.Of(w.Scheduler()).Handles.Logs
	ends := make([]uint64, len(logs))
	for shard, log := range logs {
		ends[shard] = testkit.Must(log.Info(w.t.Context()))(w.t).State.LastSeq
	}
	w.Advance(100 * 24 * time.Hour)
	for shard, log := range logs {
		testkit.Eventually(w.t, "the shard is cut", func() bool {
			return ends[shard] == 0 || testkit.Must(log.Info(w.t.Context()))(w.t).State.FirstSeq > ends[shard]
		})
	}
}

func actionsOf(page []Listed) (actions []action.Action) {
	for _, a := range page {
		actions = append(actions, a.Action)
	}
	return actions
}

func list(t *testing.T, x *Index) []action.Action {
	t.Helper()
	return actionsOf(listed(t, x))
}

func listed(t *testing.T, x *Index) []Listed {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	testkit.Check(t, x.Sync(ctx))
	return testkit.Must(x.List(ctx, Filter{Limit: 1000}))(t).Actions
}

func summary(t *testing.T, x *Index) string {
	t.Helper()
	var lines []string
	for _, a := range list(t, x) {
		lines = append(lines, a.Key+" "+string(a.State))
	}
	return strings.Join(lines, ", ")
}

func expect(t *testing.T, x *Index, want string) {
	t.Helper()
	if got := summary(t, x); got != want {
		t.Fatalf("the index has %q, want %q", got, want)
	}
}

func count(t *testing.T, x *Index, query string) (n int) {
	t.Helper()
	testkit.Check(t, x.read(t.Context(), func(tx *sql.Tx) error { return tx.QueryRow(query).Scan(&n) }))
	return n
}

func TestIndexHoldsWhatTheTimelinesRemember(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	live, _ := w.open(filepath.Join(t.TempDir(), "odd ?#%41 name"))
	for i := range 30 {
		w.schedule("crowded", "", time.Duration(i+1)*time.Hour, scheduler.Mode(action.ModeAdd))
	}
	w.schedule("erased", "", time.Minute)
	w.schedule("failed", "fail", time.Second)
	w.schedule("moved", "", time.Hour)
	list(t, live)
	testkit.Must(w.mail.Cancel(t.Context(), "crowded"))(t)
	testkit.Must(w.mail.Erase(t.Context(), "erased"))(t)
	testkit.Must(w.mail.Reschedule(t.Context(), "moved", scheduler.After(time.Minute)))(t)
	w.Advance(time.Second)

	var want []action.Action
	for _, key := range []string{"failed", "moved", "crowded"} {
		want = append(want, testkit.Must(w.mail.Timeline(t.Context(), key))(t).Actions...)
	}
	rebuilt, _ := w.open(t.TempDir())
	for name, x := range map[string]*Index{"live": live, "rebuilt": rebuilt} {
		if got := list(t, x); len(got) != 18 || !slices.Equal(got, want) {
			t.Errorf("the %s index has\n%v\nwant\n%v", name, got, want)
		}
	}
	first := testkit.Must(live.List(t.Context(), Filter{Limit: 5}))(t)
	if rest := testkit.Must(rebuilt.List(t.Context(), Filter{Limit: 100, Cursor: first.Cursor}))(t); !slices.Equal(actionsOf(rest.Actions), want[5:]) {
		t.Errorf("one index's cursor gave %v on the other", rest.Actions)
	}
}

func TestRetentionPrunesOnlyWhatSettled(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x, _ := w.open(t.TempDir())
	w.schedule("done", "", time.Second)
	w.schedule("parked", "fail", 2*time.Second)
	w.schedule("far", "", 100*time.Hour)
	w.Advance(retention + time.Second)
	expect(t, x, "done completed, parked failed, far waiting")
	w.Advance(time.Microsecond)
	expect(t, x, "parked failed, far waiting")
	w.Advance(2 * time.Minute)
	testkit.Eventually(t, "the rows leave the file", func() bool {
		return count(t, x, `SELECT (SELECT count(*) FROM actions) + (SELECT count(*) FROM starts)`) == 2
	})
}

func TestALongerRetentionListsNothingThatHadEnded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	x := w.follower(t.TempDir())
	w.schedule("ended", "", time.Second)
	w.schedule("recent", "", retention)
	w.Advance(time.Second)
	expect(t, x, "ended completed, recent waiting")
	w.Advance(retention + time.Second)
	testkit.Check(t, w.Scheduler().SetRetention(t.Context(), 10*retention))
	w.Advance(2 * retention)
	expect(t, x, "recent completed")
}

func TestActionsThatExpiredDuringDowntimeAreDropped(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x, stop := w.open(dir)
	w.schedule("gone", "", time.Minute)
	w.schedule("far", "", 10_000*time.Hour)
	expect(t, x, "gone waiting, far waiting")
	stop()
	w.Advance(time.Minute)
	w.outliveTheLog()
	x, _ = w.open(dir)
	testkit.Eventually(t, "only the waiting action is left", func() bool {
		return summary(t, x) == "far waiting" && count(t, x, `SELECT doubts FROM progress`) == 0
	})
}

func TestRestartCarriesOnFromTheCheckpoint(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x, stop := w.open(dir)
	if second, err := Open(dir, w.Scheduler(), testkit.Logger(t)); err == nil || !strings.Contains(err.Error(), "another server") {
		t.Fatalf("a second index on the folder: %v, %v", second, err)
	}
	w.schedule("before", "", 0)
	w.Advance(time.Second)
	expect(t, x, "before completed")
	// A rebuild would undo this.
	testkit.Check(t, x.write(t.Context(), func(tx *sql.Tx) error {
		_, err := tx.Exec(`UPDATE actions SET key = CAST('marked' AS BLOB)`)
		return err
	}))
	stop()
	w.schedule("after", "", time.Hour)
	x, _ = w.open(dir)
	expect(t, x, "marked completed, after waiting")
}

func TestUnusableFileIsRebuilt(t *testing.T) {
	t.Parallel()
	const pageSize = 4096
	rewrite := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			testkit.Check(t, os.WriteFile(path, change(testkit.Must(os.ReadFile(path))(t)), 0o600))
		}
	}
	ofAnotherLog := func(namespace string, actions int) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			testkit.Check(t, os.Remove(path))
			other := newWorld(t, namespace)
			x, stop := other.open(filepath.Dir(path))
			for i := range actions {
				other.schedule(fmt.Sprint("key", i), "", time.Hour)
			}
			list(t, x)
			stop()
		}
	}
	for name, spoil := range map[string]func(*testing.T, string){
		"missing":   func(t *testing.T, path string) { testkit.Check(t, os.Remove(path)) },
		"garbage":   rewrite(func(file []byte) []byte { return bytes.Repeat([]byte("x"), len(file)) }),
		"cut short": rewrite(func(file []byte) []byte { return file[:2*pageSize] }),
		"with a damaged table": rewrite(func(file []byte) []byte {
			clear(file[pageSize : 2*pageSize])
			return file
		}),
		"of another format": rewrite(func(file []byte) []byte {
			const userVersion = 63
			file[userVersion]++
			return file
		}),
		"of another namespace": ofAnotherLog("other", 1),
		"of a longer log":      ofAnotherLog("", 9),
		"of a log as long":     ofAnotherLog("", 1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, dir := newWorld(t, ""), t.TempDir()
			x, stop := w.open(dir)
			w.schedule("key0", "", time.Hour, scheduler.ID("own"))
			list(t, x)
			stop()
			spoil(t, filepath.Join(dir, "actions.db"))
			x, _ = w.open(dir)
			testkit.Eventually(t, "the index has this log's action alone", func() bool {
				page, err := x.List(t.Context(), Filter{Limit: 10})
				return err == nil && len(page.Actions) == 1 && page.Actions[0].ID == "own"
			})
		})
	}
}

func TestFileThatIsDeletedWhileInUseIsRebuilt(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), filepath.Join(t.TempDir(), "index")
	x, stop := w.open(dir)
	w.schedule("kept", "", time.Hour)
	for _, path := range []string{x.path, dir} {
		expect(t, x, "kept waiting")
		testkit.Check(t, os.Rename(path, filepath.Join(t.TempDir(), "gone")))
		testkit.Eventually(t, "a new file has the action", func() bool {
			page, err := x.List(t.Context(), Filter{Limit: 10})
			if err != nil && !errors.Is(err, ErrRebuilding) {
				t.Fatal(err)
			}
			_, missing := os.Stat(x.path)
			return missing == nil && len(page.Actions) == 1
		})
		if second, err := Open(dir, w.Scheduler(), testkit.Logger(t)); err == nil || !strings.Contains(err.Error(), "another server") {
			t.Fatalf("a second index on the folder: %v, %v", second, err)
		}
	}

	stop()
	testkit.Check(t, os.RemoveAll(dir))
	if err := x.Run(t.Context()); !errors.Is(err, errClosed) {
		t.Errorf("Run after Close: %v", err)
	}
}

func TestChartsCountWhatIsAheadAndEachFirstStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	live, _ := w.open(t.TempDir())
	w.schedule("on time", "snooze", 0)
	w.schedule("late", "fail", -30*time.Second)
	w.Advance(0)
	testkit.Must(w.mail.Retry(t.Context(), "late"))(t)
	list(t, live)
	w.Advance(5 * time.Minute)
	for i, after := range []time.Duration{time.Minute, time.Minute + 1000, time.Hour, time.Hour, 1000 * time.Hour} {
		w.schedule(fmt.Sprint(i), "", after)
	}
	rebuilt, _ := w.open(t.TempDir())
	for _, x := range []*Index{live, rebuilt} {
		list(t, x)
		if got := testkit.Must(x.DueNext(t.Context(), "mail"))(t).Counts; !slices.Equal(got, []int{1, 1, 2, 0, 0, 0, 1}) {
			t.Errorf("due next: %v", got)
		}
		if got := testkit.Must(x.Lateness(t.Context(), "mail"))(t).Counts; !slices.Equal(got, []int{1, 0, 0, 0, 1, 0, 0}) {
			t.Errorf("lateness: %v", got)
		}
	}
}
