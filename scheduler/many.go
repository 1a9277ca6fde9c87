package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/eventlog"
)

const (
	// windowItems are sent together. They fill one atomic batch on each of four shards.
	windowItems = 3800
	// While some windows are with the broker, another is prepared.
	windowsAtOnce = 3
	// sendBytes bounds what a window holds in memory, and gives to the broker under one deadline.
	sendBytes = 32 << 20
)

// Item is one schedule of a [Kind.ScheduleMany].
type Item[T any] struct {
	// Key, Payload, When and Options are the arguments of [Kind.Schedule].
	Key     string
	Payload T
	When    When
	Options []ScheduleOption
}

// ItemResult is the answer to one [Item]: a result, or else an error.
type ItemResult struct {
	ScheduleResult
	// Err is what [Kind.Schedule] would have returned.
	Err error
}

// ScheduleMany is [Kind.Schedule] for each item, but much faster. It is not
// atomic: each item has its own result, at the same index. Items with the same
// key are scheduled in order. The error is nil if every item has an outcome;
// otherwise it counts those that failed, and wraps the first one's error.
func (k *Kind[T]) ScheduleMany(ctx context.Context, items []Item[T]) ([]ItemResult, error) {
	// One window that outwaits the default deadline ends them all, or an outage would be waited for once by each.
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	results := make([]ItemResult, len(items))
	for _, round := range roundsOfDistinctKeys(items) {
		var windows errgroup.Group
		windows.SetLimit(windowsAtOnce)
		for window := range slices.Chunk(round, windowItems) {
			windows.Go(func() error {
				for len(window) > 0 {
					sent := window[:k.scheduleFirst(ctx, items, results, window)]
					if slices.ContainsFunc(sent, func(i int) bool { return errors.Is(results[i].Err, context.DeadlineExceeded) }) {
						giveUp()
					}
					window = window[len(sent):]
				}
				return nil
			})
		}
		_ = windows.Wait()
	}
	return results, summarise(results)
}

// roundsOfDistinctKeys gives the indexes of each key's first item, then those of each one's second, and so on.
func roundsOfDistinctKeys[T any](items []Item[T]) (rounds [][]int) {
	seen := make(map[string]int, len(items))
	for i := range items {
		round := seen[items[i].Key]
		if seen[items[i].Key]++; round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], i)
	}
	return rounds
}

// scheduleFirst schedules as many of a window's items as fit in sendBytes, and returns their number.
func (k *Kind[T]) scheduleFirst(ctx context.Context, items []Item[T], results []ItemResult, window []int) (count int) {
	ctx, cancel := k.scheduler.beginCall(ctx)
	defer cancel()
	schedules, calls := make([]scheduling, len(window)), make([]*eventlog.Call, 0, len(window))
	for bytes := int64(0); count < len(window) && bytes < sendBytes; count++ {
		s := &schedules[count]
		if *s = k.beginSchedule(ctx, &items[window[count]]); s.Err == nil {
			calls, bytes = append(calls, &s.Call), bytes+s.reserved
		}
	}
	k.scheduler.store.ExecuteAll(ctx, k.name, calls)
	for n, i := range window[:count] {
		results[i].ScheduleResult, results[i].Err = k.endSchedule(ctx, &schedules[n])
	}
	return count
}

func summarise(results []ItemResult) error {
	failed, first := 0, 0
	for i := len(results) - 1; i >= 0; i-- {
		if results[i].Err != nil {
			failed, first = failed+1, i
		}
	}
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d items failed, first item %d: %w", failed, len(results), first, results[first].Err)
}
