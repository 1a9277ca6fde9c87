package scheduler_test

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestSealedSeriesAndCancelledIDsOutlastTheCleaner(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	options := engine.Options{Clock: site.clock, SyncDelay: time.Millisecond}
	config := scheduler.Config{Shards: 2, Retention: time.Hour}
	k := define(t, testkit.Must(testkit.Open(t.Context(), options, site.broker.JetStream(), config))(t), "k")
	k.start()
	nextYear := scheduler.At(site.clock.Now().Add(year))
	keys := []string{"jane-1", "jane-2", "jane-3", "jane-4"}
	for _, key := range keys {
		k.schedule(action.Scheduled, key, "secret", nextYear, scheduler.ID("renewal"))
		k.cancel(action.Cancelled, key)
	}
	k.schedule(action.Scheduled, "sealed", "x", scheduler.Every(time.Hour))
	k.cancel(action.Cancelled, "sealed", scheduler.Seal())
	cut := func(after time.Duration) {
		awaitCut := testkit.MarkLog(t, k.s)
		site.jump(after)
		awaitCut()
	}
	cut(70 * day)
	cut(70 * day)

	k.wantNotInLog(site, "secret", "jane")
	for _, key := range keys {
		k.schedule(action.Cancelled, key, "secret", nextYear, scheduler.ID("renewal"))
	}
	k.schedule(action.Cancelled, "sealed", "x", scheduler.Every(time.Hour))

	cut(year)
	k.wantNotInLog(site, "tombstones")
	testkit.Must(k.Erase(k.ctx(), "sealed"))(t)
	k.schedule(action.Scheduled, "sealed", "x", scheduler.Every(time.Hour))
}
