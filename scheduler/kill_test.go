package scheduler_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// With these variables set, the test binary is the process to be killed.
const (
	victimDir  = "UNLESS_TEST_VICTIM_DIR"
	victimSync = "UNLESS_TEST_VICTIM_SYNC"
)

const victimRounds = 5000

// runVictim schedules and runs actions, and prints each fact once the broker has acknowledged it.
// Every action has its key as its id and payload.
func runVictim(dir string, sync embedded.Sync) {
	ctx := context.Background()
	broker, err := embedded.Start(ctx, embedded.Config{Dir: dir, Sync: sync})
	check(err)
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{Shards: 2, Lease: time.Hour})
	check(err)
	kind, err := scheduler.Define[string](s, "k")
	check(err)
	check(kind.Handle(func(_ context.Context, j *job) error {
		if strings.HasPrefix(j.Key, "stuck") {
			fmt.Println("running", j.Key)
			select {}
		}
		return nil
	}, scheduler.Concurrency(victimRounds)))
	go func() { check(s.Run(ctx)) }()

	schedule := func(key string, delay time.Duration) {
		check(errorOf(kind.Schedule(ctx, key, key, scheduler.After(delay), scheduler.ID(key))))
		fmt.Println("scheduled", key)
	}
	go func() {
		for round := range victimRounds {
			n := strconv.Itoa(round)
			schedule("stuck"+n, 0)
			schedule("soon"+n, time.Second)
			schedule("far"+n, time.Hour)
			schedule("dropped"+n, time.Hour)
			check(errorOf(kind.Cancel(ctx, "dropped"+n)))
			fmt.Println("cancelled", "dropped"+n)
			schedule("quick"+n, 0)
			check(errorOf(kind.Await(ctx, "quick"+n, "quick"+n)))
			fmt.Println("completed", "quick"+n)
		}
	}()
	// If the test dies first, its end of the pipe closes.
	_, _ = io.Copy(io.Discard, os.Stdin)
	log.Fatal("the test has gone")
}

// killMidway returns the facts that a process on the folder had printed when it was killed, each with its keys.
func killMidway(t *testing.T, dir string, sync embedded.Sync) map[string]map[string]bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	victim := exec.CommandContext(ctx, testkit.Must(os.Executable())(t))
	victim.Env, victim.Stderr = append(os.Environ(), victimDir+"="+dir, victimSync+"="+string(sync)), t.Output()
	testkit.Must(victim.StdinPipe())(t)
	lines := bufio.NewScanner(testkit.Must(victim.StdoutPipe())(t))
	testkit.Check(t, victim.Start())

	facts := map[string]map[string]bool{"scheduled": {}, "running": {}, "cancelled": {}, "completed": {}}
	killed := false
	for lines.Scan() {
		fact, key, _ := strings.Cut(lines.Text(), " ")
		facts[fact][key] = true
		if !killed && len(facts["running"]) >= 20 && len(facts["completed"]) >= 20 {
			wantError(t, errorOf(embedded.Start(ctx, embedded.Config{Dir: dir})), embedded.ErrFolderInUse)
			testkit.Check(t, victim.Process.Kill())
			killed = true
		}
	}
	if err := victim.Wait(); !killed {
		t.Fatalf("the process ended before it was killed: %v", err)
	}
	return facts
}

func TestAKilledProcessLosesNothing(t *testing.T) {
	t.Parallel()
	for _, sync := range []embedded.Sync{embedded.SyncAlways, embedded.SyncInterval} {
		t.Run(string(sync), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			facts := killMidway(t, dir, sync)

			// Two hours on, every lease has lapsed and every action is due.
			site := &site{t: t, broker: testkit.Broker(t, embedded.Config{Dir: dir, Sync: sync}), clock: clock.NewFake(time.Now().Add(2 * time.Hour))}
			k := site.open(scheduler.Config{}).handle(succeed)
			stop := k.start()
			for key := range facts["running"] {
				k.awaitRetry(action.Action{Key: key, ID: key}, 1)
			}
			for key := range facts["scheduled"] {
				testkit.Eventually(t, key+" settles", func() bool {
					a := k.stored(action.Action{Key: key, ID: key})
					if a.NextAt.After(site.clock.Now()) {
						site.clock.Set(a.NextAt)
					}
					return a.State.Settled()
				})
			}
			stop()

			for key := range facts["scheduled"] {
				switch a := k.stored(action.Action{Key: key, ID: key}); {
				case facts["cancelled"][key], facts["completed"][key]:
					k.wantRuns(key)
				case facts["running"][key]:
					k.wantRuns(key, key)
					k.wantHistory(key, "TaskScheduled", "TaskStarted", "TaskDeferred:lost", "TaskStarted", "TaskCompleted")
				case strings.HasPrefix(key, "far"):
					k.wantRuns(key, key)
				case a.State != action.StateCompleted && !strings.HasPrefix(key, "dropped"):
					t.Errorf("%s ended as %s", key, a.State)
				}
			}
		})
	}
}
