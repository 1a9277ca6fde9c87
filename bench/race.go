package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	raceBurst = 1000
	// raceWindow is how far either side of the fire time a racing cancel is sent.
	raceWindow = 20 * time.Millisecond
)

// runRace cancels each action at about its fire time, and counts those that ran although they were told cancelled.
func runRace(ctx context.Context, sys system, t *trial) error {
	count := t.count(3 * raceBurst)
	burstOffset := func(n int) time.Duration { return time.Duration(n/raceBurst) * time.Second }
	runs, err := t.prepare(ctx, sys, count, burstOffset)
	if err != nil {
		return err
	}
	told := make([]bool, count)
	if err := inParallel(ctx, count, count, func(ctx context.Context, n int) (err error) {
		if err = sleepUntil(ctx, runs.due(n).Add(rand.N(2*raceWindow)-raceWindow)); err == nil {
			told[n], err = sys.cancel(ctx, n)
		}
		return err
	}); err != nil {
		return err
	}
	// Every action that was not cancelled must run. Then any wrong run gets a second to show.
	err = until(ctx, func() error {
		for n, cancelled := range told {
			if !cancelled && runs.ranAt[n].Load() == 0 {
				return fmt.Errorf("action %d was neither cancelled nor run", n)
			}
		}
		return nil
	})
	if err := errors.Join(err, sleepUntil(ctx, time.Now().Add(time.Second))); err != nil {
		return err
	}
	var cancelled, wrong float64
	for n := range told {
		if told[n] {
			cancelled++
			if runs.ranAt[n].Load() != 0 {
				wrong++
			}
		}
	}
	t.record(raceCancelled, cancelled)
	t.record(raceWrong, wrong)
	return t.check(raceWrong, runs)
}
