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

// It logs the CPU time that the scheduler and its broker use while idle, and asserts only that the writes do not grow with the kinds.
func TestTwoThousandKindsRunBeforeAndAfterIdling(t *testing.T) {
	const count, idling = 2000, 15 * time.Second
	js := newBroker(t)
	p := open(t, js, realTime(), scheduler.Config{})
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
	writes := func() (sum uint64) {
		for info := range js.ListStreams(t.Context()).Info() {
			sum += info.State.LastSeq
		}
		return sum
	}
	testkit.Eventually(t, "every hint is purged", func() bool { return stream(t, js, "DUE").CachedInfo().State.Msgs == 0 })
	cpuBefore, writesBefore := cpu(), writes()
	testkit.Check(t, retry.Pause(t.Context(), idling))
	used, written := cpu()-cpuBefore, writes()-writesBefore
	t.Logf("%d idle kinds take %.1f%% of a core, and %.1f writes a second", count, 100*used.Seconds()/idling.Seconds(), float64(written)/idling.Seconds())
	if written >= count/4 {
		t.Errorf("%d idle kinds made %d writes", count, written)
	}

	keys = append(keys, scheduleOnEach(t, "after", kinds)...)
	runs.await(len(keys))
	runs.wantOnce(keys...)
	p.awaitHealth()
}
