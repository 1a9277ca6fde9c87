package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// livesDelay is how far ahead each action is scheduled.
	livesDelay = time.Second
	// livesKept is one in how many actions is left to run.
	livesKept = 10
	// livesPerSecond sizes the tally. It is no larger than needed, since a large heap makes garbage collection rarer.
	livesPerSecond = 20_000
	// removalLimit is three retentions. Removal has kept up if nothing stored is older than this
	// when the callers stop, and if all is gone this long after.
	removalLimit = 15 * time.Second
	// removalPatience is how long removal that has fallen behind is waited for.
	removalPatience = time.Minute
)

// remover is a system that removes settled actions.
type remover interface {
	// oldest returns when the oldest record of an action that is still stored was written, or zero if there is none.
	oldest(ctx context.Context) (time.Time, error)
}

func removalKeptUp(oldestSeconds, removedSeconds float64) bool {
	return max(oldestSeconds, removedSeconds) <= removalLimit.Seconds()
}

// runLives has each caller schedule an action and, nine times in ten, cancel it at once, while the rest run and all are removed.
func runLives(ctx context.Context, sys system, t *trial) error {
	most := int(t.Length.Seconds()) * livesPerSecond
	dueMillis, cancelled := make([]int32, most), make([]bool, most)
	epoch := time.Now()
	runs := newTally(0, most, func(n int) time.Time { return epoch.Add(time.Duration(dueMillis[n]) * time.Millisecond) })
	if err := sys.work(ctx, runs.ran); err != nil {
		return err
	}

	var lives, cancels atomic.Int64
	began := time.Now()
	group, calling := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() (err error) {
			for err == nil && time.Since(began) < t.Length {
				n := int(lives.Add(1) - 1)
				if n >= most {
					return fmt.Errorf("the tally holds only %d lives a second", livesPerSecond)
				}
				dueMillis[n] = int32((time.Since(epoch) + livesDelay).Milliseconds())
				if err = sys.schedule(calling, n, runs.due(n)); err == nil && n%livesKept != 0 {
					if cancelled[n], err = sys.cancel(calling, n); cancelled[n] {
						cancels.Add(1)
					}
				}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	ended, count := time.Now(), int(lives.Load())
	t.record(livesRate, float64(count)/ended.Sub(began).Seconds())

	if store, ok := sys.(remover); ok {
		if err := t.awaitRemoval(ctx, store, ended); err != nil {
			return err
		}
	}
	if err := runs.await(ctx, count-int(cancels.Load())); err != nil {
		return err
	}
	// The last cancelled action gets a second past its fire time to show a wrong run.
	if err := sleepUntil(ctx, ended.Add(livesDelay+time.Second)); err != nil {
		return err
	}
	for n := range count {
		if ran := runs.ranAt[n].Load() != 0; ran == cancelled[n] {
			return fmt.Errorf("action %d: told cancelled is %t, and ran is %t", n, cancelled[n], ran)
		}
	}
	return t.check(livesRate, runs)
}

// awaitRemoval records how far removal was behind when the callers stopped, and how long it then took to finish.
func (t *trial) awaitRemoval(ctx context.Context, store remover, ended time.Time) error {
	oldest, err := store.oldest(ctx)
	if err != nil {
		return err
	}
	if oldest.IsZero() {
		return errors.New("no record was found within the retention, so removal cannot be checked")
	}
	age := ended.Sub(oldest).Seconds()
	for !oldest.IsZero() && time.Since(ended) < removalPatience {
		if err := sleepUntil(ctx, time.Now().Add(200*time.Millisecond)); err != nil {
			return err
		}
		if oldest, err = store.oldest(ctx); err != nil {
			return err
		}
	}
	took := time.Since(ended).Seconds()
	t.record(livesOldest, age)
	t.record(livesRemoved, took)
	if !oldest.IsZero() {
		t.note(livesRemoved, "records were still left when the wait ended")
	} else if !removalKeptUp(age, took) {
		t.note(livesRemoved, "removal fell behind")
	}
	return nil
}
