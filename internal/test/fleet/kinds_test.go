package fleet

import (
	"context"
	"fmt"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// handleKinds gives a process kinds named prefix-0 and so on.
func (p *process) handleKinds(prefix string, count int, handler scheduler.Handler[string]) (kinds []*scheduler.Kind[string]) {
	p.t.Helper()
	for i := range count {
		kind := testkit.Must(scheduler.Define[string](p.Scheduler, fmt.Sprint(prefix, "-", i)))(p.t)
		testkit.Check(p.t, kind.Handle(handler))
		kinds = append(kinds, kind)
	}
	return kinds
}

// scheduleOnEach makes one action due for each kind, and returns their keys.
func scheduleOnEach(t *testing.T, prefix string, kinds []*scheduler.Kind[string]) (keys []string) {
	t.Helper()
	for i, kind := range kinds {
		keys = append(keys, fmt.Sprint(prefix, "-", i))
		testkit.Must(kind.Schedule(t.Context(), keys[i], keys[i], scheduler.After(0)))(t)
	}
	return keys
}

func TestAProcessIsRefusedAKindPastTheLimit(t *testing.T) {
	t.Parallel()
	p := open(t, newBroker(t), fakeTime(), scheduler.Config{})
	succeed := func(context.Context, *scheduler.Job[string]) error { return nil }
	p.handleKinds("kind", 2000, succeed)
	wantError(t, p.jobs.Handle(succeed), "a process can handle 2000 kinds")
}

func TestKindsAreNotBoundByTheServersLimitOfConsumers(t *testing.T) {
	js := connect(t, nodeFromFile(t, `jetstream: {limits: {default_max_consumers: 10}}`).ClientURL())
	p := open(t, js, realTime(), scheduler.Config{})
	runs := newTally(t, p.Now)
	kinds := p.handleKinds("kind", 60, runs.handle)
	testkit.Run(t, p.Run)
	keys := scheduleOnEach(t, "key", kinds)
	runs.await(len(keys))
	runs.wantOnce(keys...)
	testkit.Check(t, p.Health(t.Context()))
}
