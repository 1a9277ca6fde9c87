package index

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var secret = regexp.MustCompile(`secret-[a-z]+`)

// secretsIn returns the words like "secret-key" that are in any file of a folder.
// It reports false if a file was replaced while it looked.
func secretsIn(t *testing.T, dir string) (found map[string]bool, whole bool) {
	t.Helper()
	found = make(map[string]bool)
	for _, entry := range testkit.Must(os.ReadDir(dir))(t) {
		if entry.IsDir() {
			continue
		}
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if errors.Is(err, os.ErrNotExist) {
			return found, false
		}
		testkit.Check(t, err)
		for _, word := range secret.FindAll(content, -1) {
			found[string(word)] = true
		}
	}
	return found, true
}

func awaitNoSecrets(t *testing.T, dir string) {
	t.Helper()
	testkit.Eventually(t, "no file holds what was erased", func() bool {
		found, whole := secretsIn(t, dir)
		return whole && len(found) == 0
	})
}

// follower returns an index that follows the log and does nothing else, so that the test decides when it is rewritten.
func (w world) follower(dir string) *Index {
	x := testkit.Must(Open(dir, w.Scheduler(), testkit.Logger(w.t)))(w.t)
	w.t.Cleanup(func() { testkit.Check(w.t, x.Close()) })
	testkit.Run(w.t, func(ctx context.Context) error { return x.projection.Run(ctx, "") })
	return x
}

// failSecretly leaves a parked action with a secret in its key, its id and its error, and returns the means to erase it.
func (w world) failSecretly() (erase func()) {
	visit := testkit.Must(scheduler.Define[string](w.Scheduler(), "visit"))(w.t)
	testkit.Check(w.t, visit.Handle(func(context.Context, *scheduler.Job[string]) error {
		return scheduler.Permanent(errors.New("secret-error."))
	}))
	testkit.Must(visit.Schedule(w.t.Context(), "secret-key.", "", scheduler.After(0), scheduler.ID("secret-id.")))(w.t)
	w.Advance(0)
	return func() { testkit.Must(visit.Erase(w.t.Context(), "secret-key."))(w.t) }
}

func TestAnEraseLeavesNothingInTheFiles(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x, _ := w.open(dir)
	erase := w.failSecretly()
	w.schedule("kept", "", time.Hour)
	expect(t, x, "secret-key. failed, kept waiting")
	if found, _ := secretsIn(t, dir); len(found) != 3 {
		t.Fatalf("before the erase, the search finds %v", found)
	}
	erase()
	expect(t, x, "kept waiting")
	awaitNoSecrets(t, dir)
	w.schedule("later", "", 2*time.Hour)
	expect(t, x, "kept waiting, later waiting")
	testkit.Eventually(t, "no further rewrite is due", func() bool { return count(t, x, `SELECT must_rewrite FROM progress`) == 0 })
}

// Keys that come in no order make SQLite move entries between pages, which leaves copies that no delete reaches.
func TestAnEraseLeavesNoStrayCopiesInPages(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x := w.follower(dir)
	random := rand.New(rand.NewPCG(1, 2))
	items := make([]scheduler.Item[string], 900)
	for i := range items {
		key := fmt.Sprint(random.Uint32(), strings.Repeat(".", random.IntN(100)), [...]string{"secret-key.", "a", "b"}[i%3])
		items[i] = scheduler.Item[string]{Key: key, When: scheduler.After(time.Duration(1+random.IntN(1000)) * time.Hour)}
	}
	testkit.Must(w.mail.ScheduleMany(t.Context(), items))(t)
	list(t, x)
	for i := 0; i < len(items); i += 3 {
		testkit.Must(w.mail.Erase(t.Context(), items[i].Key))(t)
	}
	list(t, x)
	testkit.Check(t, x.rewriteIfNeeded(t.Context()))
	if found, _ := secretsIn(t, dir); len(found) > 0 || len(list(t, x)) != 600 {
		t.Errorf("the files hold %v, and the index has %d actions", found, len(list(t, x)))
	}
}

func TestARewriteThatACrashCutShortIsDoneAtTheNextStart(t *testing.T) {
	t.Parallel()
	w, dir, crashed := newWorld(t, ""), t.TempDir(), t.TempDir()
	x := w.follower(dir)
	erase := w.failSecretly()
	w.schedule("kept", "", time.Hour)
	list(t, x)
	erase()
	list(t, x)

	// These are the files as a kill would leave them, early in a rewrite.
	x.writing.Lock()
	err := os.CopyFS(crashed, os.DirFS(dir))
	x.writing.Unlock()
	testkit.Check(t, err)
	testkit.Check(t, os.WriteFile(filepath.Join(crashed, "actions.db.new"), []byte("secret-copy."), 0o600))
	if found, _ := secretsIn(t, crashed); len(found) != 4 {
		t.Fatalf("after the crash, the search finds %v", found)
	}
	restarted, _ := w.open(crashed)
	awaitNoSecrets(t, crashed)
	expect(t, restarted, "kept waiting")
}

func TestAnEraseThatExpiredDuringDowntimeLeavesNothingInTheFiles(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	x, stop := w.open(dir)
	erase := w.failSecretly()
	list(t, x)
	stop()
	erase()
	w.outliveTheLog()
	w.open(dir)
	awaitNoSecrets(t, dir)
}

// The log keeps the erased records' bytes during a pause, so an index that is built then could read them.
func TestAnIndexThatIsBuiltWhileCleaningIsPausedKeepsNothingErased(t *testing.T) {
	t.Parallel()
	w, dir := newWorld(t, ""), t.TempDir()
	testkit.Check(t, w.Scheduler().PauseCleaning(t.Context(), time.Hour))
	w.failSecretly()()
	x, _ := w.open(dir)
	expect(t, x, "")
	awaitNoSecrets(t, dir)
}

// lines is a log that hands over its lines while there is room.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestARewriteThatFailsIsReportedAndHoldsUpNoList(t *testing.T) {
	t.Parallel()
	w, dir, log := newWorld(t, ""), t.TempDir(), make(lines, 1)
	x := testkit.Must(Open(dir, w.Scheduler(), slog.New(slog.NewTextHandler(log, nil))))(t)
	t.Cleanup(func() { testkit.Check(t, x.Close()) })
	testkit.Check(t, os.MkdirAll(filepath.Join(x.copyPath(), "in the way"), 0o700))
	testkit.Run(t, x.Run)
	erase := w.failSecretly()
	list(t, x)
	erase()
	if line := testkit.Receive(t, log); !strings.Contains(line, "level=ERROR") || !strings.Contains(line, "may still hold erased keys") {
		t.Errorf("the log has %q", line)
	}
	w.schedule("later", "", time.Hour)
	expect(t, x, "later waiting")
	testkit.Check(t, os.RemoveAll(x.copyPath()))
	awaitNoSecrets(t, dir)
}
