package fleet

import (
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// forgetful is a server whose whole store can go back in time while its clients run on.
type forgetful struct {
	*node
	t      *testing.T
	door   door
	clock  *clock.Fake
	synced string
}

func newForgetful(t *testing.T) *forgetful {
	t.Helper()
	n := startNode(t, &server.Options{JetStream: true})
	return &forgetful{node: n, t: t, door: newDoor(n), clock: fakeTime(), synced: t.TempDir()}
}

func (f *forgetful) open(through door) (*process, jetstream.JetStream) {
	f.t.Helper()
	js := connect(f.t, "", nats.InProcessServer(through))
	return open(f.t, js, f.clock, scheduler.Config{Shards: 1}), js
}

// sync notes the store as it is now. No process may be running.
func (f *forgetful) sync() {
	f.stop()
	testkit.Check(f.t, os.CopyFS(f.synced, os.DirFS(f.options.StoreDir)))
	f.start(f.t)
	f.door.leadTo(f.node)
}

// cutPower loses all that was written since the sync. Clients come back through the usual door.
func (f *forgetful) cutPower() {
	f.stop()
	testkit.Check(f.t, os.RemoveAll(f.options.StoreDir))
	testkit.Check(f.t, os.CopyFS(f.options.StoreDir, os.DirFS(f.synced)))
	f.start(f.t)
	f.door.leadTo(f.node)
}

func (f *forgetful) scheduleAndSync() action.Action {
	p, js := f.open(f.door)
	made := p.schedule("cancelled", scheduler.After(time.Minute))
	js.Conn().Close()
	f.sync()
	return made
}

func (f *forgetful) wantHeld(p *process, runs *tally) {
	f.t.Helper()
	f.clock.Set(f.clock.Now().Add(time.Minute))
	testkit.Eventually(f.t, "the shard is held, or the action runs", func() bool {
		return runs.keys() > 0 || p.log.has("a process saw")
	})
	equal(f.t, "the number of runs", runs.keys(), 0)
	p.scheduleHeld("meanwhile")
	equal(f.t, "the number of runs", runs.keys(), 0)
}

func TestAStoreThatGoesBackUnderARunningProcessIsHeld(t *testing.T) {
	t.Parallel()
	f := newForgetful(t)
	made := f.scheduleAndSync()
	p, _ := f.open(f.door)
	runs := newTally(t, f.clock.Now)
	p.work(runs.handle)
	gone, js := f.open(f.door)
	gone.cancel("cancelled")
	js.Conn().Close()
	p.settle()
	p.timeline("cancelled") // The cache has the cancel, which must not outlast the loss.

	f.cutPower()
	f.wantHeld(p, runs)

	testkit.Check(t, p.Repair(t.Context()))
	testkit.Eventually(t, "the accepted log runs", func() bool { return runs.ran(made.Key) && runs.ran("meanwhile held") })
	p.awaitHealth()
}

func TestAProcessThatOnlyGaveTheLostCancelHoldsTheShard(t *testing.T) {
	t.Parallel()
	f := newForgetful(t)
	f.scheduleAndSync()
	late := newDoor(f.node)
	caller, _ := f.open(late)
	caller.cancel("cancelled")
	f.cutPower()

	// The log uses the cancel's sequence again before its writer is back.
	p, _ := f.open(f.door)
	p.scheduleMany("other", 3, allAfter(day))
	late.leadTo(f.node)
	testkit.Eventually(t, "the caller finds the loss", func() bool { return caller.log.has("it has another record where") })
	runs := newTally(t, f.clock.Now)
	p.work(runs.handle)
	f.wantHeld(p, runs)
}

func TestARestartThatLosesNothingHoldsNothing(t *testing.T) {
	t.Parallel()
	f := newForgetful(t)
	p, _ := f.open(f.door)
	runs := newTally(t, f.clock.Now)
	p.work(runs.handle)
	made := p.schedule("key", scheduler.After(time.Minute))
	p.settle()
	f.stop()
	f.start(t)
	f.door.leadTo(f.node)
	f.clock.Set(made.DueAt)
	runs.await(1)
	equal(t, "whether a loss was reported", p.log.has("lost records"), false)
}
