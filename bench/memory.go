package main

import (
	"context"
	"fmt"
)

// runMemory records the most memory that "unless serve" had resident while it took a load and indexed it.
func runMemory(m measure, size int) func(context.Context, system, *trial) error {
	return func(ctx context.Context, sys system, t *trial) error {
		program, ok := sys.(*served)
		if !ok {
			return fmt.Errorf("%s is no process of its own", t.System)
		}
		count := t.count(size)
		if err := program.load(ctx, 0, count, spreadOverTwoYears()); err != nil {
			return err
		}
		if err := program.awaitIndex(ctx); err != nil {
			return err
		}
		peak, err := program.process.peakResidentBytes()
		if err != nil {
			return err
		}
		t.record(m, peak/megabyte)
		return cancelSample(ctx, sys, 0, count)
	}
}
