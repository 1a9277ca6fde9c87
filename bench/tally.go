package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// tally notes what the handlers really did for the actions from first on.
type tally struct {
	first int
	due   func(n int) time.Time
	// ranAt has the Unix nanoseconds of each action's first run.
	ranAt         []atomic.Int64
	runs, repeats atomic.Int64
}

func newTally(first, count int, due func(int) time.Time) *tally {
	return &tally{first: first, due: due, ranAt: make([]atomic.Int64, count)}
}

func (t *tally) ran(n int) {
	switch i := n - t.first; {
	case i < 0 || i >= len(t.ranAt):
	case t.ranAt[i].CompareAndSwap(0, time.Now().UnixNano()):
		t.runs.Add(1)
	default:
		t.repeats.Add(1)
	}
}

// await waits until this many actions have run.
func (t *tally) await(ctx context.Context, runs int) error {
	return until(ctx, func() error {
		if got := t.runs.Load(); got < int64(runs) {
			return fmt.Errorf("only %d of %d actions ran", got, runs)
		}
		return nil
	})
}

// lateness returns how late each action that ran was, in rising order.
func (t *tally) lateness() (sorted []time.Duration) {
	for i := range t.ranAt {
		if at := t.ranAt[i].Load(); at != 0 {
			sorted = append(sorted, time.Unix(0, at).Sub(t.due(t.first+i)))
		}
	}
	slices.Sort(sorted)
	return sorted
}

// faults describes the runs that were early or repeated, or is empty.
func (t *tally) faults() string {
	early, _ := slices.BinarySearch(t.lateness(), 0)
	switch repeats := t.repeats.Load(); {
	case repeats > 0:
		return fmt.Sprintf("%d actions ran twice, and %d early", repeats, early)
	case early > 0:
		return fmt.Sprintf("%d%% of the actions ran early", (100*early+len(t.ranAt)-1)/len(t.ranAt))
	}
	return ""
}

func percentileMillis(sorted []time.Duration, percent float64) float64 {
	return float64(sorted[min(int(float64(len(sorted))*percent/100), len(sorted)-1)]) / float64(time.Millisecond)
}

// inParallel makes count calls from this many goroutines, and stops at the first error.
func inParallel(ctx context.Context, goroutines, count int, call func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range goroutines {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < count; i = int(next.Add(1) - 1) {
				if err := call(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
