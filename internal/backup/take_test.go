package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// load gives all sorts of commands until it is stopped. Acknowledged counts the keys that it is done with.
func load(p *place, acknowledged *atomic.Int64) (stop func()) {
	return testkit.Run(p.t, func(stopping context.Context) error {
		ctx := context.WithoutCancel(stopping)
		for i := 0; stopping.Err() == nil; i++ {
			key, tag := fmt.Sprint("key-", i), fmt.Sprint("tag-", i/4)
			when := scheduler.After(time.Duration(i%2) * time.Hour)
			_, err := p.kind.Schedule(ctx, key, []byte(key), when, scheduler.Tags(tag))
			switch {
			case err != nil:
			case i%4 == 1:
				_, err = p.kind.Cancel(ctx, key)
			case i%4 == 3:
				_, err = p.CancelAll(ctx, scheduler.Selector{Tag: tag})
			}
			if err != nil {
				return err
			}
			acknowledged.Add(1)
		}
		return nil
	})
}

func TestABackupUnderLoadRestoresEveryTimeline(t *testing.T) {
	t.Parallel()
	old := newPlace(t)
	stopRunning := old.run(newTally().handle)
	var acknowledged atomic.Int64
	stopLoad := load(old, &acknowledged)
	testkit.Eventually(t, "there is a load", func() bool { return acknowledged.Load() > 200 })
	before := acknowledged.Load()
	var progress uint64
	file, info := old.backUp(scheduler.BackupOptions{Progress: func(done, _ uint64) { progress = done }})
	stopLoad()
	stopRunning()
	equal(t, "the last progress", progress, info.Records)
	equal(t, "the file's mode", testkit.Must(os.Stat(file))(t).Mode().Perm(), 0o600)

	copied := restored(t, newBroker(t), file)
	ends := make([]uint64, 3)
	for shard := range ends {
		ends[shard] = testkit.Must(testkit.Engine(copied.Scheduler).Namespace().LogInfo(t.Context(), shard))(t).State.LastSeq
	}
	for i := range acknowledged.Load() {
		key := fmt.Sprint("key-", i)
		want := testkit.Must(old.Store().History(t.Context(), "k", key))(t)
		for len(want) > 0 && want[len(want)-1].Seq > ends[want[0].Shard] {
			if late := want[len(want)-1]; i < before && (len(want) == 1 || i%4 == 1 && len(want) == 2) {
				t.Fatalf("an acknowledged command is lacking: %+v", late)
			}
			want = want[:len(want)-1]
		}
		got := testkit.Must(copied.Store().History(t.Context(), "k", key))(t)
		equal(t, "the number of records of "+key, len(got), len(want))
		for n := range got {
			equal(t, "a record of "+key, got[n], want[n])
		}
	}
	for shard := range ends {
		testkit.Check(t, testkit.Engine(copied.Scheduler).Scan(t.Context(), shard, 1, func(r eventlog.Record, err error) (bool, error) {
			for _, operation := range r.Timeline.Operations {
				for other, fence := range operation.Fence {
					if fence > ends[other] {
						t.Errorf("an operation knows of record %d in shard %d, which ends at %d", fence, other, ends[other])
					}
				}
			}
			return true, err
		}))
	}
}

func TestARestoreKeepsWhatIsNotInTheLog(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	old := open(t, newBroker(t), scheduler.Config{Shards: 1, Retention: 3 * time.Hour})
	subscribe := func(p *place) (keys chan string, stop func()) {
		keys = make(chan string, 10)
		group := testkit.Must(projections.NewGroup(p.Store(), projections.GroupConfig{
			Name: "g", Handle: func(_ context.Context, e *projections.Event) error {
				keys <- e.Key
				return nil
			},
		}))(t)
		return keys, testkit.Run(t, group.Run)
	}
	old.schedule("seen", time.Hour)
	keys, stop := subscribe(old)
	equal(t, "the first event's key", testkit.Receive(t, keys), "seen")
	stop()
	old.schedule("unseen", time.Hour)
	testkit.Check(t, old.kind.Pause(ctx))
	testkit.Check(t, old.RequireEncryption(ctx, true))
	file, _ := old.backUp(scheduler.BackupOptions{})

	copied := restored(t, newBroker(t), file)
	equal(t, "the retention", copied.Store().Retention(), 3*time.Hour)
	equal(t, "the pause", testkit.Must(copied.kind.Paused(ctx))(t), true)
	_, err := copied.kind.Schedule(ctx, "plain", []byte("x"), scheduler.After(time.Hour))
	says(t, err, "encrypt")
	keys, _ = subscribe(copied)
	equal(t, "the next event's key", testkit.Receive(t, keys), "unseen")
}

func TestABackupPausesCleaningWithoutEndingOtherPauses(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	p := newPlace(t)
	p.schedule("a", time.Hour)
	other := open(t, p.js, scheduler.Config{})
	paused := func(later time.Duration) bool {
		ns := testkit.Engine(other.Scheduler).Namespace()
		testkit.Check(t, ns.Refresh(ctx))
		return ns.CleaningPaused(time.Now().Add(later))
	}
	meanwhile := sync.OnceFunc(func() {
		equal(t, "paused during a backup", paused(0), true)
		equal(t, "paused long after its process has died", paused(2*time.Minute), false)
		other.backUp(scheduler.BackupOptions{})
		testkit.Check(t, other.PauseCleaning(ctx, 0))
		equal(t, "paused after another backup and an operator's resume", paused(0), true)
		testkit.Must(other.kind.Erase(ctx, "a"))(t)
	})
	testkit.Must(p.BackupTo(ctx, writerFunc(func([]byte) error {
		meanwhile()
		return nil
	}), scheduler.BackupOptions{}))(t)
	equal(t, "paused afterwards", paused(0), false)

	testkit.Check(t, other.PauseCleaning(ctx, time.Hour))
	p.backUp(scheduler.BackupOptions{})
	equal(t, "an operator's pause afterwards", paused(time.Minute), true)
}

func TestABackupFailsIfARecordIsRemovedFromUnderIt(t *testing.T) {
	t.Parallel()
	p := open(t, newBroker(t), scheduler.Config{Shards: 1})
	p.fill(3, 10)
	remove := sync.OnceValue(func() error { return testkit.Engine(p.Scheduler).Stream(0).DeleteMsg(t.Context(), 2) })
	var file bytes.Buffer
	to := io.MultiWriter(&file, writerFunc(func([]byte) error { return remove() }))
	_, err := p.BackupTo(t.Context(), to, scheduler.BackupOptions{})
	says(t, err, "only 2 of its 3 records")
	reader := testkit.Must(backupfile.NewReader(&file, nil))(t)
	says(t, reader.Check(func(uint64) error { return nil }), "only 2 of its 3 records")
}

func TestABackupOutlastsAWriterThatStalls(t *testing.T) {
	t.Parallel()
	p := open(t, newBroker(t), scheduler.Config{Shards: 1})
	p.fill(80, 64<<10)
	writes := 0
	testkit.Must(p.BackupTo(t.Context(), writerFunc(func([]byte) error {
		writes++
		if writes == 2 {
			time.Sleep(6 * time.Second) // The broker gives up on a silent reader after 5 seconds, by a timer of its own.
		}
		return nil
	}), scheduler.BackupOptions{}))(t)
}

func TestAFinalBackupLetsHandlersFinishAndThenRefusesEveryProcess(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	old := newPlace(t)
	idle := open(t, old.js, scheduler.Config{})
	runs, started, finish := newTally(), make(chan struct{}), make(chan struct{})
	old.run(func(ctx context.Context, j *job) error {
		if j.Key == "running" {
			close(started)
			<-finish
		}
		return runs.handle(ctx, j)
	})
	old.schedule("running", 0)
	testkit.Receive(t, started)
	var backingUp sync.WaitGroup
	var file string
	var info scheduler.BackupInfo
	backingUp.Go(func() { file, info = old.backUp(scheduler.BackupOptions{Final: true}) })
	testkit.Eventually(t, "the starts are stopped", func() bool {
		for shard := range 3 {
			if testkit.Engine(old.Scheduler).Losses().Allow(ctx, shard) == nil {
				return false
			}
		}
		return true
	})
	idle.schedule("meanwhile", 0, scheduler.ID("m"))
	close(finish)
	backingUp.Wait()
	equal(t, "unfinished", info.Unfinished, 0)

	for _, p := range []*place{idle, open(t, old.js, scheduler.Config{})} {
		_, scheduleErr := p.kind.Schedule(ctx, "late", nil, scheduler.After(0))
		_, manyErr := p.kind.ScheduleMany(ctx, []scheduler.Item[[]byte]{{Key: "late", When: scheduler.After(0)}})
		_, cancelErr := p.kind.Cancel(ctx, "meanwhile")
		_, allErr := p.CancelAll(ctx, scheduler.Selector{Tag: "t"})
		for i, err := range []error{scheduleErr, manyErr, cancelErr, allErr, p.kind.Pause(ctx), p.SetRetention(ctx, time.Hour)} {
			if !errors.Is(err, scheduler.ErrNamespaceClosed) {
				t.Fatalf("command %d: %v", i, err)
			}
		}
		says(t, p.Health(ctx), "a final backup began", "unless repair")
	}
	equal(t, "the runs in the old place", runs.of("meanwhile"), 0)

	moved := restored(t, newBroker(t), file)
	moved.run(runs.handle)
	equal(t, "the state", testkit.Must(moved.kind.Await(ctx, "meanwhile", "m"))(t).State, action.StateCompleted)
	equal(t, "the runs", [2]int{runs.of("running"), runs.of("meanwhile")}, [2]int{1, 1})
	testkit.Check(t, moved.Health(ctx))

	testkit.Check(t, idle.Repair(ctx))
	idle.schedule("reopened", 0)
	testkit.Eventually(t, "the old place runs again", func() bool { return runs.of("reopened") == 1 })
	testkit.Eventually(t, "the old place is healthy", func() bool { return old.Health(ctx) == nil })
}

func TestAFinalBackupCountsTheHandlersThatOutlastItsWait(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	started, finish := make(chan struct{}), make(chan struct{})
	p.run(func(context.Context, *job) error {
		close(started)
		<-finish
		return nil
	})
	p.schedule("stuck", 0, scheduler.ID("s"))
	testkit.Receive(t, started)
	_, info := p.backUp(scheduler.BackupOptions{Final: true, Wait: time.Millisecond})
	close(finish)
	equal(t, "unfinished", info.Unfinished, 1)

	testkit.Check(t, p.Repair(t.Context()))
	equal(t, "the state", testkit.Must(p.kind.Await(t.Context(), "stuck", "s"))(t).State, action.StateCompleted)
}

func TestAFinalBackupThatFailsSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	p := newPlace(t)
	p.schedule("a", time.Hour)
	atManifest := func(do func() error) io.Writer {
		return writerFunc(func(data []byte) error {
			if bytes.Contains(data, []byte("taken_at")) {
				return do()
			}
			return nil
		})
	}
	final := scheduler.BackupOptions{Final: true}
	_, err := p.BackupTo(ctx, atManifest(func() error { return io.ErrClosedPipe }), final)
	says(t, err, "closed pipe", "may be closed", "unless repair")
	_, err = p.BackupTo(ctx, atManifest(func() error { return p.Repair(ctx) }), final)
	says(t, err, "did not stay closed")
	_, info := p.backUp(final)
	equal(t, "the records", info.Records, 1)
}
