//go:build release && unix

package crash

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

func TestUpgradeCutsPastWhatTheOldReleaseSwept(t *testing.T) {
	t.Parallel()
	config := nodeConfig{Dir: t.TempDir(), Retention: time.Second}
	old := startProgram(t, buildOldNode(t), config)
	cancelled := cancelInWaves(old)
	swept := connect(t, old.url).end()
	old.stop()

	// A node that is not in Run does not cut. On a copy, it shows that the folder has the fault.
	uncut := nodeConfig{Dir: t.TempDir(), Idle: true}
	testkit.Check(t, os.CopyFS(uncut.Dir, os.DirFS(config.Dir)))
	p := start(t, uncut)
	p.wantForgotten(cancelled)
	p.schedule("another", "", year)
	p.kill()
	back := start(t, uncut).remembered(cancelled)
	t.Logf("without a cut, a kill brings back %v", back)
	if back == nil {
		t.Fatal("the old release's folder brings nothing back, so this test would show nothing")
	}

	// All that the log has is live, so the cut cannot pay.
	p = start(t, config)
	connect(t, p.url).awaitCutPast(swept)
	p.kill()
	p = start(t, config)
	p.wantForgotten(cancelled)
	connect(t, p.url).wantWaiting(anchor, anchor)
}

func TestUpgradeByRollingDeployRunsEveryAction(t *testing.T) {
	t.Parallel()
	const size = 1000
	program := buildOldNode(t)
	broker := start(t, nodeConfig{Dir: t.TempDir(), Retention: time.Second, Idle: true})
	c := connect(t, broker.url)
	member := nodeConfig{URL: broker.url, SyncDelay: 200 * time.Millisecond}
	old, present := startProgram(t, program, member), start(t, member)
	all := []*process{old, present}

	keys := keysOf("visit", 48)
	scheduledSeqs := map[string]uint64{}
	for i, key := range keys {
		all[i%2].schedule(key, payloadOf(key, size), year)
		scheduledSeqs[key] = c.last(key).ScheduledSeq(key)
	}
	wantUnchanged := func(keys []string) {
		t.Helper()
		for _, key := range keys {
			if got := c.wantWaiting(key, payloadOf(key, size)); got != scheduledSeqs[key] {
				t.Fatalf("the ScheduledSeq of %s has gone from %d to %d", key, scheduledSeqs[key], got)
			}
		}
	}
	carry := func(name string, waiting []string) {
		t.Helper()
		end := c.end()
		for i, key := range keysOf(name, 8) {
			all[i%2].schedule(key, payloadOf(key, largePayload), time.Hour)
			all[i/2%2].cancel(key)
		}
		c.awaitCutPast(end)
		wantUnchanged(waiting)
	}
	fire := func(by *process, keys []string) {
		t.Helper()
		for _, key := range keys {
			by.reschedule(key, 100*time.Millisecond)
		}
		for _, key := range keys {
			testkit.Eventually(t, key+" has run and is settled", func() bool {
				a, remembered := c.last(key).Action(key)
				return !remembered || a.State.Settled()
			})
		}
	}

	carry("first", keys)
	// The old release's write drops every field that it does not know.
	for _, key := range keys {
		old.reschedule(key, 2*year)
	}
	wantUnchanged(keys)
	carry("second", keys)

	cancelled, together, oldAlone, presentAlone := keys[:12], keys[12:24], keys[24:36], keys[36:]
	for i, key := range cancelled {
		all[i/2%2].cancel(key)
	}
	fire(old, together[:6])
	fire(present, together[6:])
	carry("third", keys[24:])

	// Each release must keep time for, and run, what was carried, with no help from the other.
	present.stop()
	fire(old, oldAlone)
	old.stop()
	present = start(t, member)
	fire(present, presentAlone)
	present.stop()

	var ran []string
	for _, r := range slices.Concat(all[0].ran(), all[1].ran(), present.ran()) {
		if ran = append(ran, r.Key); r.Payload != payloadOf(r.Key, size) {
			t.Errorf("%s ran with the payload %.40q", r.Key, r.Payload)
		}
	}
	slices.Sort(ran)
	if want := slices.Sorted(slices.Values(keys[len(cancelled):])); !slices.Equal(ran, want) {
		t.Errorf("these ran:\n%v\nwant:\n%v", ran, want)
	}
}
