package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// diskFirst numbers the actions so that all keys are equally long.
	diskFirst = 1_000_000
	// diskMarkers is enough actions, due at once, to land at the end of every shard.
	diskMarkers = 100
	// diskRest is how long a folder's size must hold still.
	diskRest = 2 * time.Second
)

// runDisk divides the size of the server's whole folder by the number of pending actions.
func runDisk(ctx context.Context, sys system, t *trial) error {
	count := t.count(500_000)
	if t.System == nameAsynq {
		// Only Unless needs many, so that the open block of each stream counts for little.
		count /= 5
	}
	pending := newTally(diskFirst, count, spreadOverTwoYears())
	now := time.Now()
	markers := newTally(0, diskMarkers, func(int) time.Time { return now })
	if err := sys.work(ctx, func(n int) {
		pending.ran(n)
		markers.ran(n)
	}); err != nil {
		return err
	}
	if err := sys.load(ctx, diskFirst, diskFirst+count, pending.due); err != nil {
		return err
	}
	// Once the markers have run, Unless has also stored the timers of all that came before them.
	if err := sys.load(ctx, 0, diskMarkers, markers.due); err != nil {
		return err
	}
	if err := markers.await(ctx, diskMarkers); err != nil {
		return err
	}
	var dir string
	switch sys := sys.(type) {
	case *unless:
		dir = sys.dir
	case *asynqSystem:
		dir = sys.server.dir
		written, err := diskBytes(dir)
		if err := errors.Join(err, sys.compact(ctx)); err != nil {
			return err
		}
		t.note(diskEach, fmt.Sprintf("%.0f before the append-only file was rewritten", written/float64(count)))
	}
	size, err := restingBytes(ctx, dir)
	if err != nil {
		return err
	}
	t.record(diskEach, size/float64(count))
	return errors.Join(cancelSample(ctx, sys, diskFirst, count), t.check(diskEach, pending), t.check(diskEach, markers))
}

// restingBytes waits until a folder changes by less than a thousandth, as leases and checkpoints never stop.
func restingBytes(ctx context.Context, dir string) (float64, error) {
	for before := 0.0; ; {
		size, err := diskBytes(dir)
		if err != nil || max(size-before, before-size) < size/1000 {
			return size, err
		}
		if err := sleepUntil(ctx, time.Now().Add(diskRest)); err != nil {
			return 0, fmt.Errorf("the size of the data never came to rest: %w", err)
		}
		before = size
	}
}
