package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	callers   = 64
	raceBurst = 1000
	// raceWindow is how far either side of the fire time a racing cancel is sent.
	raceWindow = 20 * time.Millisecond
)

type workload struct {
	name    string
	applies func(system string, sync syncMode) bool
	run     func(context.Context, system, *trial) error
}

// trial is one workload on one system.
type trial struct {
	results *results
	size    sizes
	system  string
	sync    syncMode
}

func isUnless(system string) bool { return strings.HasPrefix(system, nameEmbedded) }

func workloads() []workload {
	schedulers := func(system string, _ syncMode) bool { return system != nameBare }
	// An fsync can only make a peer later, so the peers are taken at their best.
	punctual := func(system string, sync syncMode) bool {
		return isUnless(system) || system != nameBare && sync == syncInterval
	}
	return []workload{
		{"calls", func(string, syncMode) bool { return true }, runCalls},
		{"bulk", func(system string, _ syncMode) bool { return system != nameBare && system != nameAsynq }, runBulk},
		{"drain", schedulers, runDrain},
		{"steady", punctual, runSteady},
		{"race", punctual, runRace},
	}
}

func (t *trial) record(m measure, value float64) { t.results.add(cell{m, t.sync, t.system}, value) }

// share shortens the trials of the one pairing that would otherwise take most of the run.
func (t *trial) share(count int) int {
	if t.system == nameNATS && t.sync == syncAlways {
		return count / 10
	}
	return count
}

// callCount is smaller where single calls are slow, so that a trial lasts seconds.
func (t *trial) callCount() int {
	if t.system == nameRiver || t.sync == syncAlways && t.system != nameAsynq {
		return min(t.share(t.size.calls), t.size.calls*2/5)
	}
	return t.size.calls
}

func (t *trial) rate(m measure, count int, work func() error) error {
	began := time.Now()
	err := work()
	t.record(m, float64(count)/time.Since(began).Seconds())
	return err
}

// check fails Unless for a run that was early or repeated, and notes it for a peer.
func (t *trial) check(m measure, runs *tally) error {
	faults := runs.faults()
	if faults != "" && isUnless(t.system) {
		return errors.New(faults)
	}
	t.results.note(cell{m, t.sync, t.system}, faults)
	return nil
}

func runCalls(ctx context.Context, sys system, t *trial) error {
	count, due := t.callCount(), time.Now().Add(time.Hour)
	err := t.rate(scheduleRate, count, func() error {
		return inParallel(ctx, callers, count, func(ctx context.Context, n int) error { return sys.schedule(ctx, n, due) })
	})
	if err != nil || t.system == nameBare {
		return err
	}
	if river, ok := sys.(*riverSystem); ok {
		if err := river.analyze(ctx); err != nil {
			return err
		}
	}
	return t.rate(cancelRate, count, func() error { return cancelAll(ctx, sys, count) })
}

func cancelAll(ctx context.Context, sys system, count int) error {
	return inParallel(ctx, callers, count, func(ctx context.Context, n int) error {
		cancelled, err := sys.cancel(ctx, n)
		if err == nil && !cancelled {
			err = fmt.Errorf("action %d was not cancelled", n)
		}
		return err
	})
}

func runBulk(ctx context.Context, sys system, t *trial) error {
	count, due := t.share(t.size.calls), time.Now().Add(time.Hour)
	err := t.rate(bulkRate, count, func() error { return sys.load(ctx, 0, count, func(int) time.Time { return due }) })
	loader, ok := sys.(*unless)
	if err != nil || !ok {
		return err
	}
	// A second scheduler shares the connection and nothing else. The peers keep nothing in their clients.
	stranger, err := openUnless(ctx, loader.lab, loader.js)
	if err != nil {
		return err
	}
	count = t.callCount()
	return t.rate(coldCancelRate, count, func() error { return cancelAll(ctx, stranger, count) })
}

// headStart is how long before the first fire time the workers must be running.
func (t *trial) headStart() time.Duration {
	if t.system == nameRiver {
		return 6 * time.Second // Its scheduler looks 5 seconds ahead, every 5 seconds.
	}
	return time.Second / 2
}

// prepare loads actions that are due from a whole second on, as asynq keeps no fractions, and starts the workers.
func (t *trial) prepare(ctx context.Context, sys system, count int, offset func(n int) time.Duration) (*tally, error) {
	const slowLoad = 10_000
	perSecond, ok := t.results.median(cell{bulkRate, t.sync, t.system})
	if !ok {
		if perSecond, ok = t.results.median(cell{scheduleRate, t.sync, t.system}); !ok {
			perSecond = slowLoad
		}
	}
	loading := time.Duration(2 * float64(count) / perSecond * float64(time.Second))
	start := time.Now().Add(loading + t.headStart() + time.Second).Truncate(time.Second)
	runs := newTally(0, count, func(n int) time.Time { return start.Add(offset(n)) })
	if err := errors.Join(sys.load(ctx, 0, count, runs.due), sys.work(ctx, runs.ran)); err != nil {
		return nil, err
	}
	if time.Now().After(start) {
		return nil, errors.New("the actions fell due before all were loaded; is the machine busy?")
	}
	return runs, nil
}

// runDrain counts from the first run to the last, so that a late start costs a peer nothing.
func runDrain(ctx context.Context, sys system, t *trial) error {
	count := t.share(t.size.drain)
	runs, err := t.prepare(ctx, sys, count, func(int) time.Duration { return 0 })
	if err != nil {
		return err
	}
	if err := runs.await(ctx, count); err != nil {
		return err
	}
	late := runs.lateness()
	t.record(drainRate, float64(count)/(late[count-1]-late[0]).Seconds())
	return t.check(drainRate, runs)
}

func runSteady(ctx context.Context, sys system, t *trial) error {
	count := t.size.steadyActions
	runs, err := t.prepare(ctx, sys, count, func(n int) time.Duration { return time.Duration(n) * time.Millisecond })
	if err != nil {
		return err
	}
	if err := runs.await(ctx, count); err != nil {
		return err
	}
	late := runs.lateness()
	t.record(latenessP50, percentileMillis(late, 50))
	t.record(latenessP99, percentileMillis(late, 99))
	t.results.addLateness(t.system, t.sync, late)
	return t.check(latenessP99, runs)
}

func runRace(ctx context.Context, sys system, t *trial) error {
	count := t.size.raceBursts * raceBurst
	runs, err := t.prepare(ctx, sys, count, func(n int) time.Duration { return time.Duration(n/raceBurst) * time.Second })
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
