package main

import (
	"context"
	"errors"
	"time"
)

// slowestLoad is the rate, in actions a second, for which a load is given time before its actions fall due.
const slowestLoad = 4000

// runDrain counts from the first run to the last, so that a late start costs a peer nothing.
func runDrain(ctx context.Context, sys system, t *trial) error {
	count := t.count(20_000)
	runs, err := t.prepare(ctx, sys, count, together)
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

// runGrowth records this process's CPU time for each run, from the one fire time of all to the last run.
// That is the time of the scheduler and of its embedded broker.
func runGrowth(m measure, size int) func(context.Context, system, *trial) error {
	return func(ctx context.Context, sys system, t *trial) error {
		count := t.count(size)
		runs, err := t.prepare(ctx, sys, count, together)
		if err != nil {
			return err
		}
		if err := sleepUntil(ctx, runs.due(0)); err != nil {
			return err
		}
		before := cpuTime()
		if err := runs.await(ctx, count); err != nil {
			return err
		}
		t.record(m, float64((cpuTime()-before).Microseconds())/float64(count))
		return t.check(m, runs)
	}
}

func together(int) time.Duration { return 0 }

// prepare loads actions that are due from a whole second on, as asynq keeps no fractions, and starts the workers.
func (t *trial) prepare(ctx context.Context, sys system, count int, offset func(n int) time.Duration) (*tally, error) {
	loading := time.Duration(count) * time.Second / slowestLoad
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

// headStart is how long before the first fire time the workers must be running.
func (t *trial) headStart() time.Duration {
	if t.System == nameRiver {
		return 6 * time.Second // Its scheduler looks 5 seconds ahead, every 5 seconds.
	}
	return time.Second / 2
}
