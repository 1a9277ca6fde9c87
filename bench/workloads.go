package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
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
	name     string
	applies  func(system string, sync syncMode) bool
	settings func(syncMode) settings
	run      func(context.Context, system, *trial) error
	// long marks those that take minutes, and so get fewer rounds.
	long bool
}

// trial is one workload on one system.
type trial struct {
	// results is this trial's own, and earlier has those of the trials before it.
	results, earlier *results
	size             sizes
	system           string
	sync             syncMode
}

func isUnless(system string) bool { return strings.HasPrefix(system, nameEmbedded) }

func workloads() []workload {
	among := func(systems ...string) func(string, syncMode) bool {
		return func(system string, _ syncMode) bool { return slices.Contains(systems, system) }
	}
	synced := func(systems ...string) func(string, syncMode) bool {
		return func(system string, sync syncMode) bool { return sync == syncAlways && slices.Contains(systems, system) }
	}
	schedulers := among(nameEmbedded, nameSeparate, nameRiver, nameAsynq, nameNATS)
	// An fsync can only make a peer later, so the peers are taken at their best.
	punctual := func(system string, sync syncMode) bool {
		return schedulers(system, sync) && (isUnless(system) || sync == syncInterval)
	}
	return []workload{
		{name: "calls", applies: among(nameEmbedded, nameSeparate, nameRiver, nameAsynq, nameNATS, nameBare), settings: tuned, run: runCalls},
		{name: "bulk", applies: among(nameEmbedded, nameSeparate, nameRiver, nameNATS), settings: tuned, run: runBulk},
		{name: "drain", applies: schedulers, settings: tuned, run: runDrain},
		{name: "steady", applies: punctual, settings: tuned, run: runSteady},
		{name: "race", applies: punctual, settings: tuned, run: runRace},
		{name: "drain32", applies: synced(nameEmbedded, nameAsynq), settings: defaults, run: runDefaultDrain},
		{name: "http", applies: synced(nameEmbedded, nameHTTP), settings: defaults, run: runServedCalls},
		{name: "disk", applies: synced(nameEmbedded, nameAsynq), settings: defaults, run: runDisk, long: true},
		{name: "lives", applies: synced(nameEmbedded, nameNoRemoval, nameRiver), settings: shortRetention, run: runLives, long: true},
		{name: "flow", applies: synced(nameEmbedded, nameRiver, nameNoRemoval, nameCluster, nameClusterNoRemoval, nameNATSCluster), settings: shortRetention, run: runFlow, long: true},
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

// runServedCalls schedules beside running workers, as a service does.
func runServedCalls(ctx context.Context, sys system, t *trial) error {
	count, due := t.callCount(), time.Now().Add(time.Hour)
	runs := newTally(0, count, func(int) time.Time { return due })
	if err := sys.work(ctx, runs.ran); err != nil {
		return err
	}
	if err := t.rate(servedRate, count, func() error {
		return inParallel(ctx, callers, count, func(ctx context.Context, n int) error { return sys.schedule(ctx, n, due) })
	}); err != nil {
		return err
	}
	return errors.Join(cancelSample(ctx, sys, runs), t.check(servedRate, runs))
}

// cancelSample shows, on a hundred of them, that actions which are not yet due were stored and still wait.
func cancelSample(ctx context.Context, sys system, runs *tally) error {
	const sample = 100
	return inParallel(ctx, callers, sample, func(ctx context.Context, i int) error {
		return mustCancel(ctx, sys, runs.first+i*len(runs.ranAt)/sample)
	})
}

func mustCancel(ctx context.Context, sys system, n int) error {
	cancelled, err := sys.cancel(ctx, n)
	if err == nil && !cancelled {
		err = fmt.Errorf("action %d was not cancelled", n)
	}
	return err
}

func cancelAll(ctx context.Context, sys system, count int) error {
	return inParallel(ctx, callers, count, func(ctx context.Context, n int) error { return mustCancel(ctx, sys, n) })
}

func runBulk(ctx context.Context, sys system, t *trial) error {
	count, due := t.share(t.size.calls), time.Now().Add(time.Hour)
	err := t.rate(bulkRate, count, func() error { return sys.load(ctx, 0, count, func(int) time.Time { return due }) })
	loader, ok := sys.(*unless)
	if err != nil || !ok {
		return err
	}
	// A second scheduler shares the connection and nothing else. The peers keep nothing in their clients.
	stranger, err := openUnless(ctx, loader.lab, loader.js, loader.settings)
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
	perSecond, ok := t.earlier.median(cell{bulkRate, t.sync, t.system})
	if !ok {
		if perSecond, ok = t.earlier.median(cell{scheduleRate, t.sync, t.system}); !ok {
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

func runDrain(ctx context.Context, sys system, t *trial) error {
	return t.drain(ctx, sys, drainRate, t.share(t.size.drain))
}

func runDefaultDrain(ctx context.Context, sys system, t *trial) error {
	return t.drain(ctx, sys, defaultDrainRate, t.size.drain/5)
}

// drain counts from the first run to the last, so that a late start costs a peer nothing.
func (t *trial) drain(ctx context.Context, sys system, m measure, count int) error {
	runs, err := t.prepare(ctx, sys, count, func(int) time.Duration { return 0 })
	if err != nil {
		return err
	}
	if err := runs.await(ctx, count); err != nil {
		return err
	}
	late := runs.lateness()
	t.record(m, float64(count)/(late[count-1]-late[0]).Seconds())
	return t.check(m, runs)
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
