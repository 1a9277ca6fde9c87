package server

import (
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestAPauseOfCleaningKeepsEndedRecordsUntilItIsResumed(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	const path = "/v1/cleaning/pause"
	r.refused(r.do(http.MethodPost, path, `{}`), http.StatusBadRequest, "for", "missing")
	r.refused(r.do(http.MethodPost, path, `{"for":"25h"}`), http.StatusBadRequest, "for", "24 hours")
	r.refused(r.do(http.MethodPost, path, `{"for":"-1s"}`), http.StatusBadRequest, "for", "between 0")
	hasRecords := func() bool { return get[wire.Stats](r, "/v1/stats").Storage.OldestRecordAge != nil }

	r.schedule("pay", "key", time.Hour, "")
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"pay","key":"key"}`)
	r.Advance(7 * day)
	// Each pause is renewed before it ends, until the records are long past the retention.
	for range 10 {
		paused := post[wire.CleaningPauseResult](r, path, `{"for":"1d"}`)
		equal(t, "the pause", paused, wire.CleaningPauseResult{Paused: true, Until: r.Now().Add(day).UTC()})
		r.Advance(20 * time.Hour)
	}
	equal(t, "actions that are remembered", len(r.timeline("pay", "key").Actions), 0)
	equal(t, "cleaning is paused", testkit.Engine(r.Scheduler()).Namespace().CleaningPaused(r.Now()), true)
	equal(t, "the log has records", hasRecords(), true)
	// Records go only some real seconds after the floor has passed them, so the floor shows a cut much sooner.
	log := testkit.Engine(r.Scheduler())
	for shard := range log.Shards() {
		equal(t, "the floor", testkit.Must(log.Floor(t.Context(), shard))(t).Seq, 0)
	}

	equal(t, "the answer to 0", post[wire.CleaningPauseResult](r, path, `{"for":"0"}`), wire.CleaningPauseResult{})
	testkit.Eventually(t, "the records are removed", func() bool { return !hasRecords() })
}
