package crash

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// site is a folder that a node has left, opened in the test's own process on a clock that stands still.
type site struct {
	*client
	clock *clock.Fake
}

func openAhead(t *testing.T, dir string, ahead time.Duration) *site {
	t.Helper()
	js := testkit.Broker(t, embedded.Config{Dir: dir, Sync: embedded.SyncAlways}).JetStream()
	fake := clock.NewFake(time.Now().Add(ahead))
	options := engine.Options{Clock: fake}
	s := testkit.Must(testkit.Open(t.Context(), options, js, scheduler.Config{Logger: testkit.Logger(t)}))(t)
	return &site{client: newClient(t, js, s), clock: fake}
}

// handle sets a handler that succeeds, and returns a function that gives its calls so far.
func (s *site) handle() (ran func() []run) {
	var mu sync.Mutex
	var runs []run
	testkit.Check(s.t, s.kind.Handle(func(_ context.Context, job *scheduler.Job[string]) error {
		mu.Lock()
		defer mu.Unlock()
		runs = append(runs, run{job.Key, job.Payload})
		return nil
	}, scheduler.Concurrency(64)))
	return func() []run {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(runs)
	}
}

func (s *site) awaitRest() {
	s.t.Helper()
	testkit.Eventually(s.t, "the scheduler has nothing to do", func() bool {
		resting, _, err := engine.Of(s.s).Rest(s.t.Context())
		testkit.Check(s.t, err)
		return resting
	})
}
