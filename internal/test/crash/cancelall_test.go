//go:build fault

package crash

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var tagged = flag.Int("tagged", 10_000, "how many actions the cancel-all that is killed has to cancel")

func init() {
	newerVerbs["cancel all"] = func(ctx context.Context, s *scheduler.Scheduler, o order) report {
		return report{Number: o.Number, Operation: must(s.CancelAll(ctx, scheduler.Selector{Tag: o.Text}, scheduler.IssuedAt(o.At))).ID}
	}
	newerVerbs["await operation"] = func(ctx context.Context, s *scheduler.Scheduler, o order) report {
		return report{Number: o.Number, Operation: must(s.AwaitOperation(ctx, o.Text)).ID}
	}
}

// The test itself never awaits the operation, as that would do the work.
func TestACancelAllSurvivesKillsOfItsCallerAndItsWorkers(t *testing.T) {
	t.Parallel()
	const tag = "clinic:7"
	config := nodeConfig{Idle: true, Lease: 3 * time.Second}
	config.URL = start(t, nodeConfig{Dir: t.TempDir(), Sync: embedded.SyncInterval, Idle: true, Lease: config.Lease}).url
	c := connect(t, config.URL)
	matching, others, later := keysOf("matching", *tagged), keysOf("other", 100), keysOf("later", 100)
	c.scheduleAll(matching, 0, scheduler.After(year), scheduler.Tags("reminder", tag))
	c.scheduleAll(others, 0, scheduler.After(year), scheduler.Tags("reminder", tag+"0"))
	stamp := time.Now()
	c.scheduleAll(later, 0, scheduler.After(year), scheduler.Tags(tag))

	var id string
	read := func() scheduler.Operation { return testkit.Must(c.s.Operation(t.Context(), id))(t) }
	killAtWork := func(who string, victim *process, work func()) {
		killed := c.at(moment{who, recordSubjects, max(*tagged/10, 1), 0}, victim.kill)
		work()
		testkit.Receive(t, killed)
		if operation := read(); operation.Done {
			t.Fatalf("the operation was done before %s was killed; raise -tagged", who)
		} else {
			t.Logf("%s was killed, with the outcomes %v", who, operation.Outcomes)
		}
	}
	caller := start(t, config)
	killAtWork("the caller", caller, func() {
		id = testkit.Receive(t, caller.send(order{Verb: "cancel all", Text: tag, At: stamp})).Operation
		caller.send(order{Verb: "await operation", Text: id})
	})
	for i := range 2 {
		worker := start(t, config)
		killAtWork(fmt.Sprint("worker ", i), worker, worker.run)
	}
	start(t, config).run()
	for operation := read(); !operation.Done; operation = read() {
		testkit.Eventually(t, fmt.Sprint("the operation gets beyond ", operation.Outcomes), func() bool {
			now := read()
			return now.Done || !maps.Equal(now.Outcomes, operation.Outcomes)
		})
	}

	want := map[action.Outcome]int{action.Cancelled: *tagged}
	again := testkit.Must(c.s.CancelAll(t.Context(), scheduler.Selector{Tag: tag}, scheduler.IssuedAt(stamp)))(t)
	for _, got := range []scheduler.Operation{read(), again} {
		if got.ID != id || !got.Done || !maps.Equal(got.Outcomes, want) {
			t.Errorf("the operation is %+v, want %s to be done with %v", got, id, want)
		}
	}
	var reads errgroup.Group
	reads.SetLimit(64)
	for _, key := range matching {
		reads.Go(func() error {
			last, err := c.s.Store().Last(t.Context(), kindName, key)
			if a, _ := last.Action(key); err == nil && a.State != action.StateCancelled {
				err = fmt.Errorf("%s is %q, want it cancelled", key, a.State)
			}
			return err
		})
	}
	testkit.Check(t, reads.Wait())
	for _, key := range append(others, later...) {
		c.wantWaiting(key, payloadOf(key, 0))
	}
}
