//go:build fault

package fleet

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var smallActions = flag.Int("actions", 100_000, "how many small actions come and go in the test of the files on disk")

func bytesOnDisk(t *testing.T, dir string) (total uint64) {
	t.Helper()
	// The broker may remove a file during the walk; it then counts as nothing.
	testkit.Check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += uint64(info.Size())
			}
		}
		return nil
	}))
	return total
}

func TestFilesOnDiskLevelOff(t *testing.T) {
	const (
		rounds       = 36
		payloadBytes = 16 << 10
		step         = time.Minute
	)
	for name, load := range map[string]func(p *process, round int){
		"keys that come and go": func(p *process, round int) { p.load(fmt.Sprint("round", round), 640, payloadBytes, step) },
		"a key that is replaced for ever": func(p *process, _ int) {
			for range 640 {
				p.load("debounced", 1, payloadBytes, 2*step)
			}
		},
		"a key that saves progress and snoozes for ever": func(p *process, round int) {
			if round == 0 {
				p.schedule("snoozing", scheduler.After(0))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, clk := t.TempDir(), fakeTime()
			js := testkit.Broker(t, embedded.Config{Dir: dir}).JetStream()
			p, runs := open(t, js, clk, scheduler.Config{Shards: 1, Retention: 2 * step}), newTally(t, clk.Now)
			p.work(func(ctx context.Context, job *scheduler.Job[string]) error {
				if job.Key != "snoozing" {
					return runs.handle(ctx, job)
				}
				for range 638 {
					if err := job.SaveProgress(ctx, make([]byte, payloadBytes)); err != nil {
						return err
					}
				}
				return scheduler.Snooze(step)
			})
			patient := p.schedule("patient", scheduler.After(5*year))
			var samples []uint64
			for round := range rounds {
				load(p, round)
				p.jump(step)
				p.awaitCleaner(p.Store().Retention() + 2*step)
				samples = append(samples, bytesOnDisk(t, dir)>>20)
			}
			t.Logf("MiB on disk after each %d MiB of payloads: %v", 640*payloadBytes>>20, samples)
			wantLevel(t, "the size of the folder", samples)
			p.jump(5 * year)
			equal(t, "the state of the action that waited for years", p.await(patient).State, action.StateCompleted)
		})
	}
}

// Large payloads would hide what the broker keeps for each record that it has removed.
func TestFilesOnDiskLevelOffAmongManySmallActions(t *testing.T) {
	const (
		perRound = 5000
		step     = time.Minute
	)
	dir, clk := t.TempDir(), fakeTime()
	js := testkit.Broker(t, embedded.Config{Dir: dir}).JetStream()
	p := open(t, js, clk, scheduler.Config{Shards: 1, Retention: 4 * step})
	var runs atomic.Int64
	p.work(func(context.Context, *scheduler.Job[string]) error {
		runs.Add(1)
		return nil
	}, scheduler.Concurrency(500))
	patient := p.schedule("patient", scheduler.After(5*year))
	var samples []uint64
	for round := range *smallActions / perRound {
		p.load(fmt.Sprint("round", round), perRound, 20, step)
		p.jump(step)
		p.awaitCleaner(p.Store().Retention() + 2*step)
		samples = append(samples, bytesOnDisk(t, dir)>>20)
	}
	t.Logf("MiB on disk after each %d actions: %v", perRound, samples)
	equal(t, "the number of runs", runs.Load(), int64(len(samples)*perRound))
	wantLevel(t, "the size of the folder", samples)
	p.jump(5 * year)
	equal(t, "the state of the action that waited for years", p.await(patient).State, action.StateCompleted)
}

// If a key's last record went before an older one, that one would be its state, and the action would run again.
func TestRemovalThatLosesItsLeaderBringsNoActionBack(t *testing.T) {
	const count = 10_000
	nodes, clk := startCluster(t), fakeTime()
	js := connect(t, nodes[0].ClientURL()+","+nodes[1].ClientURL()+","+nodes[2].ClientURL())
	p, runs := open(t, js, clk, scheduler.Config{Shards: 1, Retention: time.Hour}), newTally(t, clk.Now)
	p.work(runs.handle)
	keys := p.scheduleMany("key", count, allAfter(0))
	runs.await(count)
	p.settle()
	log := stream(t, js, "LOG_0")
	fewerThan := func(records uint64) func() bool {
		return func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			info, err := log.Info(ctx)
			return err == nil && info.State.Msgs < records
		}
	}
	clk.Set(clk.Now().Add(2 * time.Hour))
	testkit.Eventually(t, "removal is under way", fewerThan(3*count-100))
	for _, n := range nodes {
		if n.Name() == log.CachedInfo().Cluster.Leader {
			n.stop()
		}
	}
	testkit.Eventually(t, "only the floor is left", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		info, err := log.Info(ctx)
		return err == nil && info.State.NumSubjects == 1
	})
	runs.wantOnce(keys...)
}
