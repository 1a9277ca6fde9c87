package crash

import (
	"slices"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestTheHintsOfCancelledActionsLeaveTimers(t *testing.T) {
	t.Parallel()
	const (
		count = 10_000
		// A hint is no shorter than the hash that names its timeline.
		leastHintBytes = 22
	)
	config := nodeConfig{Dir: t.TempDir(), Retention: time.Hour}
	p := start(t, config)
	c := connect(t, p.url)
	// This hint shares its bucket with the dead ones.
	p.schedule(anchor, anchor, year)
	keys := keysOf("renewal", count)
	// These have no ids of the caller's. Each would leave a tombstone, and a cut that must copy one for every key does not pay.
	items := make([]scheduler.Item[string], count)
	for i, key := range keys {
		items[i] = scheduler.Item[string]{Key: key, Payload: key, When: scheduler.After(year)}
	}
	testkit.Must(c.kind.ScheduleMany(t.Context(), items))(t)
	testkit.Eventually(t, "TIMERS has the hints", func() bool { return c.stream(timersStream).Bytes > count*leastHintBytes })

	c.cancelAll(keys)
	p.kill()

	site := openAhead(t, config.Dir, 2*config.Retention)
	ran := site.handle()
	testkit.Run(t, site.s.Run)
	testkit.Eventually(t, "TIMERS is rid of them", func() bool { return site.stream(timersStream).Bytes < count*leastHintBytes/100 })

	site.awaitRest()
	site.clock.Set(site.clock.Now().Add(year))
	site.awaitRest()
	if got := ran(); !slices.Equal(got, []run{{anchor, anchor}}) {
		t.Errorf("a year on, these ran: %v", got)
	}
}
