package projections_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// withDamagedRecord has the keys a0, a1 and b0 in its one shard. The third record, before b0's, is damaged.
func withDamagedRecord(t *testing.T) *scheduler.Scheduler {
	s := testkit.Scheduler(t, testkit.Broker(t, embedded.Config{}).JetStream(), scheduler.Config{Shards: 1})
	kind := define(t, s, "k")
	scheduleKeys(t, kind, "a", 2, time.Hour)
	testkit.Damage(t, s, "k", "a0")
	scheduleKeys(t, kind, "b", 1, time.Hour)
	return s
}

func TestAProjectionAndTheStatsCarryOnPastADamagedRecord(t *testing.T) {
	t.Parallel()
	s := withDamagedRecord(t)
	testkit.Damage(t, s, "k", "b0") // A log that ends in one must not keep Sync waiting.
	var saved projections.Checkpoint
	records := 0
	p := testkit.Must(projections.New(s.Store(), projections.Config{Apply: func(_ context.Context, batch projections.Batch) error {
		saved, records = batch.Checkpoint, records+len(batch.Records)
		return nil
	}}))(t)
	for range 2 {
		from := saved
		stop := testkit.Run(t, func(ctx context.Context) error { return p.Run(ctx, from) })
		testkit.Check(t, p.Sync(bounded(t)))
		if stop(); records != 3 {
			t.Fatalf("%d records were applied", records)
		}
	}
	testkit.AwaitTrouble(t, s, "damaged")

	older := projections.Checkpoint(withOldSkip(string(saved)))
	if err := p.Run(bounded(t), older); !errors.Is(err, eventstore.ErrAheadOfLog) {
		t.Errorf("a checkpoint that has skipped a record which can now be read gave %v", err)
	}

	stats := testkit.Must(projections.NewStats(s.Store(), projections.StatsConfig{}))(t)
	testkit.Run(t, stats.Run)
	if got := testkit.Must(stats.Read(bounded(t)))(t); got[0].Counts[action.StateWaiting] != 3 {
		t.Errorf("the stats are %+v", got)
	}
}

func TestAGroupCarriesOnPastADamagedRecord(t *testing.T) {
	t.Parallel()
	s, keys := withDamagedRecord(t), make(chan string, 16)
	hear := func(want ...string) {
		t.Helper()
		group := testkit.Must(projections.NewGroup(s.Store(), projections.GroupConfig{Name: "g", Handle: func(_ context.Context, e *projections.Event) error {
			keys <- e.Key
			return nil
		}}))(t)
		defer testkit.Run(t, group.Run)()
		for _, key := range want {
			if got := testkit.Receive(t, keys); got != key {
				t.Fatalf("heard of %s, want %s", got, key)
			}
		}
	}
	hear("a0", "a1", "b0")
	places := testkit.Must(engine.Of(s).Handles.JS.KeyValue(t.Context(), "UNLESS_default_GROUPS"))(t)
	saved := string(testkit.Must(places.Get(t.Context(), "place.g.0"))(t).Value())
	// The group delivers what an earlier release has skipped, by beginning again.
	testkit.Must(places.PutString(t.Context(), "place.g.0", withOldSkip(saved)))(t)
	hear("a0", "a1", "b0")
}

// withOldSkip makes a saved place that of an earlier release, which could not read the second record.
func withOldSkip(saved string) string {
	return strings.Replace(saved, `"seq":`, `"unread":"_2_2","seq":`, 1)
}
