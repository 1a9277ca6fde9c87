package backup_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestARestoredNamespaceStartsNothingUntilARepair(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	old := newPlace(t)
	old.schedule("due", 0)
	old.schedule("cancelled since", 0)
	file, info := old.backUp(scheduler.BackupOptions{})
	since := "since " + info.TakenAt.Format(time.RFC3339)

	// Moving a namespace that is held does not release it.
	file, _ = restored(t, newBroker(t), file).backUp(scheduler.BackupOptions{Final: true})
	p, runs := restored(t, newBroker(t), file), newTally()
	p.run(runs.handle)
	says(t, p.Health(ctx), "restored from a backup", since, "unless repair")
	for shard := range p.Store().Shards() {
		if err := testkit.Engine(p.Scheduler).Losses().Allow(ctx, shard); !errors.Is(err, loss.ErrHeld) {
			t.Fatalf("shard %d: %v", shard, err)
		}
	}
	cancel := testkit.Must(p.kind.Cancel(ctx, "cancelled since", scheduler.Force()))(t)
	equal(t, "the cancel's outcome", cancel.Outcome, action.Cancelled)

	testkit.Check(t, p.Repair(ctx))
	testkit.Eventually(t, "the action runs", func() bool { return runs.of("due") == 1 })
	testkit.Eventually(t, "it is healthy", func() bool { return p.Health(ctx) == nil })
	equal(t, "the runs of the cancelled action", runs.of("cancelled since"), 0)
}

func TestALogThatWasCutAndErasedInIsRestored(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	old := open(t, newBroker(t), scheduler.Config{Shards: 2, Retention: time.Second})
	old.schedule("waits", time.Hour)
	old.fill(20, 10)
	for _, key := range []string{"far-0", "far-1", "far-2", "far-3"} {
		testkit.Must(old.kind.Erase(ctx, key))(t)
	}
	awaitCut := testkit.MarkLog(t, old.Scheduler)
	stop := testkit.Run(t, old.Run)
	awaitCut()
	stop()
	old.schedule("erased", time.Hour)
	testkit.Must(old.kind.Erase(ctx, "erased"))(t)
	file, _ := old.backUp(scheduler.BackupOptions{Final: true})

	p := restored(t, newBroker(t), file)
	payloads := make(chan []byte, 1)
	p.run(func(_ context.Context, j *job) error {
		payloads <- j.Payload
		return nil
	})
	testkit.Must(p.kind.Reschedule(ctx, "waits", scheduler.After(0)))(t)
	equal(t, "the payload", string(testkit.Receive(t, payloads)), "waits")
	testkit.Check(t, p.Health(ctx))
}

func TestManyProcessesRestoreOnceAndNeverAgain(t *testing.T) {
	t.Parallel()
	old := newPlace(t)
	old.fill(500, 1000)
	file, info := old.backUp(scheduler.BackupOptions{})
	js := newBroker(t)
	open(t, js, scheduler.Config{Shards: 5}) // An untouched namespace is no data.

	var processes errgroup.Group
	for range 3 {
		processes.Go(func() error {
			_, err := restore(t, js, file)
			return err
		})
	}
	testkit.Check(t, processes.Wait())
	p := open(t, js, scheduler.Config{Shards: 3})
	names := streamNames(t, js)
	if slices.Contains(names, "UNLESS_default_LOG_4") || slices.Contains(names, "UNLESS_default_RESTORE") {
		t.Fatalf("the streams are %v", names)
	}
	testkit.Check(t, p.Repair(t.Context()))
	p.schedule("new", time.Hour)

	equal(t, "the second result", testkit.Must(restore(t, js, file))(t), info)
	testkit.Check(t, os.Remove(file))
	testkit.Must(restore(t, js, file))(t)
	equal(t, "the new key's actions", len(testkit.Must(p.kind.Timeline(t.Context(), "new"))(t).Actions), 1)
	testkit.Check(t, testkit.Engine(p.Scheduler).Losses().Check(t.Context(), 0))
	_, err := restore(t, newBroker(t), file)
	equal(t, "a missing file is refused on a new broker", errors.Is(err, os.ErrNotExist), true)
}

func TestARestoreRefusesANamespaceInUse(t *testing.T) {
	t.Parallel()
	file, _ := newPlace(t).backUp(scheduler.BackupOptions{})
	p := newPlace(t)
	stop := testkit.Run(t, p.Run)
	_, err := restore(t, p.js, file)
	says(t, err, "another process is running")
	stop()

	p.schedule("a", time.Hour)
	_, err = restore(t, p.js, file)
	equal(t, "the refusal", errors.Is(err, broker.ErrHasData), true)
	open(t, p.js, scheduler.Config{}).schedule("b", time.Hour)
}

func TestARestoreOfAWrongFileChangesNothing(t *testing.T) {
	t.Parallel()
	old := newPlace(t)
	old.fill(1000, 1000)
	file, _ := old.backUp(scheduler.BackupOptions{})
	whole := testkit.Must(os.ReadFile(file))(t)
	damaged := slices.Clone(whole)
	damaged[len(damaged)-100]++
	manifest := testkit.Must(backupfile.NewReader(bytes.NewReader(whole), nil))(t).Manifest
	manifest.Settings["unless.format"] = "99"
	var newer bytes.Buffer
	testkit.Check(t, backupfile.NewWriter(&newer).Begin(manifest))

	js := newBroker(t)
	for want, wrong := range map[string]struct {
		content []byte
		config  scheduler.Config
	}{
		"is damaged":                            {content: damaged},
		"is cut short":                          {content: whole[:len(whole)-1]},
		"from a newer release":                  {content: bytes.Replace(whole, []byte("backup 1"), []byte("backup 2"), 1)},
		"it has format 99":                      {content: newer.Bytes()},
		"is not a backup":                       {content: []byte("kind,key\n")},
		`namespace "default", not of "another"`: {content: whole, config: scheduler.Config{Namespace: "another"}},
		"shards is stored as 3, not 2":          {content: whole, config: scheduler.Config{Shards: 2}},
	} {
		path := filepath.Join(t.TempDir(), "wrong")
		testkit.Check(t, os.WriteFile(path, wrong.content, 0o600))
		_, err := scheduler.Restore(t.Context(), js, path, wrong.config)
		says(t, err, want)
		equal(t, "the streams after a file that "+want, streamNames(t, js), nil)
	}
}

func TestNoProcessOpensANamespaceThatIsBeingRestored(t *testing.T) {
	t.Parallel()
	old := newPlace(t)
	old.fill(10, 10)
	file, _ := old.backUp(scheduler.BackupOptions{})
	manifest := testkit.Must(backupfile.NewReader(bytes.NewReader(testkit.Must(os.ReadFile(file))(t)), nil))(t).Manifest
	js := newBroker(t)
	into := testkit.Must(broker.NewDestination(t.Context(), js, "default", broker.Settings{}, testkit.Logger(t)))(t)
	_, err := into.TryRestore(t.Context(), manifest, func(ctx context.Context, r *broker.Restore) error {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := scheduler.New(brief, js, scheduler.Config{Logger: testkit.Logger(t)})
		equal(t, "the refusal", errors.Is(err, context.DeadlineExceeded), true)
		equal(t, "the streams", streamNames(t, js), []string{"UNLESS_default_RESTORE"})
		testkit.Must(r.Clear(ctx))(t)
		return errors.New("interrupted")
	})
	says(t, err, "interrupted")

	_, err = scheduler.New(t.Context(), js, scheduler.Config{Logger: testkit.Logger(t)})
	says(t, err, "a restore into it was interrupted", "--restore")
	equal(t, "the actions", len(testkit.Must(restored(t, js, file).kind.Timeline(t.Context(), "far-9"))(t).Actions), 1)
}

func TestAFinalBackupRunsAtOnceOnlyTheFirstTime(t *testing.T) {
	t.Parallel()
	old := newPlace(t)
	old.schedule("waits", time.Hour)
	file, _ := old.backUp(scheduler.BackupOptions{Final: true})
	js := newBroker(t)
	testkit.Check(t, restored(t, js, file).Health(t.Context()))
	testkit.Check(t, restored(t, js, file).Health(t.Context()))
	says(t, restored(t, newBroker(t), file).Health(t.Context()), "restored from a backup", "unless repair")
}
