package store_test

import (
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/store"
	"github.com/unless/unless/internal/testkit"
)

// BenchmarkRemoval removes completed actions that lie behind a gigabyte of other records, after a lull.
// A shard's writes may have to wait for a removal, so the first one's time bounds their delay.
func BenchmarkRemoval(b *testing.B) {
	const (
		later, perCall = 1_000_000, 1000
		// lull outlasts the 2 minutes for which the broker keeps a block's index.
		lull     = 150 * time.Second
		sweepers = 16
	)
	w := newWorld(b, embedded.SyncAlways)
	st := w.store()
	for i := range b.N + 1 {
		w.complete(st, strconv.Itoa(i))
	}
	// The trial of one that comes before every benchmark is spared the minutes.
	if b.N > 1 {
		filler := w.schedule("later", "", time.Hour)
		filler.Payload = make([]byte, 400)
		for from := 0; from < later; from += perCall {
			calls := make([]*store.Call, perCall)
			for i := range calls {
				calls[i] = &store.Call{Key: "later " + strconv.Itoa(from+i), Command: filler}
			}
			st.ExecuteAll(b.Context(), kind, calls)
			testkit.Check(b, calls[0].Err)
		}
		testkit.Check(b, retry.Pause(b.Context(), lull))
	}
	w.clock.Set(w.clock.Now().Add(st.Retention() + time.Second))

	began := time.Now()
	w.execute(st, strconv.Itoa(b.N), rules.Upkeep{})
	first := time.Since(began)
	b.ResetTimer()
	var removing errgroup.Group
	removing.SetLimit(sweepers)
	for i := range b.N {
		removing.Go(func() error {
			_, _, err := st.Execute(b.Context(), kind, strconv.Itoa(i), rules.Upkeep{})
			return err
		})
	}
	testkit.Check(b, removing.Wait())
	b.StopTimer()
	if left := w.log().CachedInfo().State.Msgs; left != 0 && left != later {
		b.Fatalf("%d records are left", left)
	}
	b.ReportMetric(first.Seconds()*1000, "first-ms")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "keys/s")
}

// complete takes an action through its three records.
func (w *world) complete(st *store.Store, key string) {
	w.t.Helper()
	id := "at " + w.clock.Now().String()
	w.execute(st, key, w.schedule(id, "", 0))
	w.execute(st, key, rules.Start{Claim: id, Lease: time.Minute, MaxAttempts: 1})
	w.execute(st, key, rules.Finish{Claim: id, Ending: rules.EndSuccess})
}
