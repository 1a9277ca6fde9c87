//go:build fault && unix

package fleet

import (
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// It logs the CPU time that the scheduler and its broker use while idle, and asserts nothing about it.
func TestOverAThousandKindsRunBeforeAndAfterIdling(t *testing.T) {
	const count, settling, idling = 1100, 12 * time.Second, 45 * time.Second
	p := open(t, newBroker(t), realTime(), scheduler.Config{})
	runs := newTally(t, p.Now)
	kinds := p.handleKinds("kind", count, runs.handle)
	testkit.Run(t, p.Run)
	keys := scheduleOnEach(t, "before", kinds)
	runs.await(count)

	cpu := func() time.Duration {
		var usage syscall.Rusage
		testkit.Check(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	testkit.Check(t, retry.Pause(t.Context(), settling))
	before := cpu()
	testkit.Check(t, retry.Pause(t.Context(), idling)) // As long as an idle pull, so that each kind makes one.
	t.Logf("%d idle kinds take %.1f%% of a core", count, 100*(cpu()-before).Seconds()/idling.Seconds())

	keys = append(keys, scheduleOnEach(t, "after", kinds)...)
	runs.await(len(keys))
	runs.wantOnce(keys...)
	p.awaitHealth()
}
