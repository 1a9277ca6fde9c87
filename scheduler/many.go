package scheduler

import (
	"context"
	"fmt"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/rules"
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
	results := make([]ItemResult, len(items))
	k.scheduler.engine().ScheduleMany(ctx, engine.Schedules{
		Count: len(items),
		Key:   func(i int) string { return items[i].Key },
		Build: func(i int) command.Command {
			return command.NewSchedule(k, items[i].Key, items[i].Payload, rules.When(items[i].When), items[i].Options)
		},
		Answer: func(i int, decision rules.Decision, err error) {
			results[i] = ItemResult{ScheduleResult: scheduleResult(decision), Err: publicError(err)}
		},
	})
	return results, summarise(results)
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
