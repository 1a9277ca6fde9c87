package crash

import (
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// A burst falls due first, and one other wake after it. The clock jumps over both. With one queue for
// all, that wake's record follows the whole burst's, however fast or slow the machine is.
const (
	burst     = 1000
	firstWake = 30 * time.Minute
	laterWake = 40 * time.Minute
)

func TestARecoveryDoesNotWaitBehindABurst(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*client){
		"of forgotten keys": func(c *client) {
			testkit.Check(c.t, c.s.SetRetention(c.t.Context(), firstWake))
			c.litter("old", burst, 0)
		},
		"of missed actions": func(c *client) { scheduleToMiss(c, keysOf("late", burst), firstWake) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const key = stuckPrefix + "-0"
			site := openAhead(t, killInHandlers(t, 1, laterWake), 0)
			prepare(site.client)
			ran := site.handle()
			wantAheadOfBurst(site, key, action.TaskDeferred)

			site.clock.Set(site.last(key).Actions[0].NextAt)
			testkit.Eventually(t, "the action runs again", func() bool { return slices.Contains(ran(), run{key, payloadOf(key, 0)}) })
		})
	}
}

func TestAMissedActionDoesNotWaitBehindABurstOfRecoveries(t *testing.T) {
	t.Parallel()
	site := openAhead(t, killInHandlers(t, burst, firstWake), 0)
	scheduleToMiss(site.client, []string{"late"}, laterWake)
	wantAheadOfBurst(site, "late", action.TaskMissed)
}

// killInHandlers returns the folder of a node that was killed with so many handlers running.
func killInHandlers(t *testing.T, count int, lease time.Duration) (dir string) {
	t.Helper()
	dir = t.TempDir()
	p := start(t, nodeConfig{Dir: dir, Lease: lease})
	connect(t, p.url).scheduleAll(keysOf(stuckPrefix, count), 0, scheduler.After(0))
	testkit.Eventually(t, "the handlers are running", func() bool { return len(p.ran()) == count })
	p.kill()
	return dir
}

func scheduleToMiss(c *client, keys []string, after time.Duration) {
	c.t.Helper()
	c.scheduleAll(keys, 0, scheduler.After(after-time.Minute), scheduler.StartWithin(time.Minute))
}

func wantAheadOfBurst(site *site, key string, event action.EventType) {
	t := site.t
	t.Helper()
	// Else the workers too would find that the actions are missed.
	testkit.Check(t, site.kind.Pause(t.Context()))
	testkit.Run(t, site.s.Run)
	site.awaitRest()
	before := site.end()
	site.clock.Set(site.clock.Now().Add(time.Hour))

	var seq uint64
	testkit.Eventually(t, key+" has "+string(event), func() bool {
		last := site.last(key)
		seq = last.Seq
		return slices.ContainsFunc(last.Events, func(e action.Event) bool { return e.Type == event })
	})
	ahead := seq - before - 1
	t.Logf("%d records were written ahead of it", ahead)
	if ahead > burst/2 {
		t.Errorf("the %s of %s came behind %d records, in a burst of %d", event, key, ahead, burst)
	}
	testkit.Check(t, site.kind.Resume(t.Context()))
}
