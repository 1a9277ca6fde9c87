package main

import (
	"context"
	"fmt"
	"time"
)

const callers = 64

// runCalls schedules actions by single calls, and then cancels them all.
func runCalls(ctx context.Context, sys system, t *trial) error {
	count := t.count(20_000)
	if t.System == nameAsynq {
		// It needs more for a trial to last seconds.
		count = t.count(50_000)
	}
	due := time.Now().Add(time.Hour)
	err := t.rate(ctx, scheduleRate, count, func(ctx context.Context, n int) error { return sys.schedule(ctx, n, due) })
	if err != nil {
		return err
	}
	if river, ok := sys.(*riverSystem); ok {
		if err := river.analyze(ctx); err != nil {
			return err
		}
	}
	return t.rate(ctx, cancelRate, count, func(ctx context.Context, n int) error { return mustCancel(ctx, sys, n) })
}

// rate records how many calls a second the callers make.
func (t *trial) rate(ctx context.Context, m measure, count int, call func(context.Context, int) error) error {
	began := time.Now()
	err := inParallel(ctx, callers, count, call)
	t.record(m, float64(count)/time.Since(began).Seconds())
	return err
}

// cancelSample shows, on a hundred of them, that actions which are not yet due were stored and still wait.
func cancelSample(ctx context.Context, sys system, first, count int) error {
	const sample = 100
	return inParallel(ctx, callers, sample, func(ctx context.Context, i int) error {
		return mustCancel(ctx, sys, first+i*count/sample)
	})
}

func mustCancel(ctx context.Context, sys system, n int) error {
	cancelled, err := sys.cancel(ctx, n)
	if err == nil && !cancelled {
		err = fmt.Errorf("action %d was not cancelled", n)
	}
	return err
}
