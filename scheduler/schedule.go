package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/request"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/space"
)

// batchLanes is how many keys of one ScheduleMany are in flight at a time.
const batchLanes = 4000

// ScheduleResult is the answer to a schedule.
type ScheduleResult struct {
	Outcome action.Outcome
	// Action is the new action, or the one that made it a duplicate. It is zero if the schedule is stale.
	Action action.Action
	// Replaced has the waiting actions that this schedule cancelled.
	Replaced []action.Action
}

// Schedule records an action for a key, which is the caller's own id for the
// thing (1 to 512 bytes of text). The payload may be 256 KiB as JSON. The first case that fits gives the outcome:
//
//   - [action.Duplicate]: its [ID] is remembered; or it has none, and its [IssuedAt] and fire
//     time are those of a remembered action. If that action is cancelled, [action.Cancelled].
//   - [action.Stale]: its stamp is older than the retention, or than what the key still remembers.
//   - [action.Duplicate]: an action with the same fire time has already started or been missed;
//     or the mode is keep, and an action is waiting.
//   - [action.Cancelled]: a cancel or a later schedule overtook it. It is recorded, and will not run.
//   - [action.Scheduled]: it waits for its fire time.
func (k *Kind[T]) Schedule(ctx context.Context, key string, payload T, when When, options ...ScheduleOption) (ScheduleResult, error) {
	s := k.scheduler
	var command rules.Schedule
	var reserved int64
	defer func() { s.monitor.written(reserved) }()
	decision, err := s.execute(ctx, "schedule", k.name, key, func(ctx context.Context, now time.Time) (rules.Command, error) {
		var err error
		if command, err = request.Schedule(ctx, k, key, payload, rules.When(when), options, now); err != nil {
			return nil, err
		}
		cost := space.Cost(len(key), len(command.Payload))
		if err = s.monitor.reserve(ctx, cost); err == nil {
			reserved = cost
		}
		return command, err
	})
	if err != nil {
		return ScheduleResult{}, withRepeat(err, command.ID, command.IssuedAt)
	}
	return ScheduleResult{Outcome: decision.Outcome, Action: answered(decision), Replaced: decision.Replaced}, nil
}

// Item is one schedule of a [Kind.ScheduleMany].
type Item[T any] struct {
	Key     string
	Payload T
	When    When
	Options []ScheduleOption
}

// ItemResult is the answer to one [Item]: a result, or else an error.
type ItemResult struct {
	ScheduleResult
	Err error
}

// ScheduleMany is [Kind.Schedule] for each item, but much faster. It is not
// atomic: each item has its own result, at the same index. Items with the same
// key are scheduled in order. The error is nil if every item has an outcome;
// otherwise it counts those that failed, and wraps the first one's error.
func (k *Kind[T]) ScheduleMany(ctx context.Context, items []Item[T]) ([]ItemResult, error) {
	// One item that outwaits the default deadline ends them all, or an outage would be waited for once by each.
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	groups := groupByKey(items)
	results := make([]ItemResult, len(items))
	var taken atomic.Int64
	var lanes sync.WaitGroup
	for range min(len(groups), batchLanes) {
		lanes.Go(func() {
			for n := taken.Add(1); n <= int64(len(groups)); n = taken.Add(1) {
				for _, i := range groups[n-1] {
					item, result := &items[i], &results[i]
					result.ScheduleResult, result.Err = k.Schedule(ctx, item.Key, item.Payload, item.When, item.Options...)
					if errors.Is(result.Err, context.DeadlineExceeded) {
						giveUp()
					}
				}
			}
		})
	}
	lanes.Wait()
	return results, summarise(results)
}

func groupByKey[T any](items []Item[T]) (groups [][]int) {
	groupOf := make(map[string]int, len(items))
	for i := range items {
		group, ok := groupOf[items[i].Key]
		if !ok {
			group, groups = len(groups), append(groups, nil)
			groupOf[items[i].Key] = group
		}
		groups[group] = append(groups[group], i)
	}
	return groups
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
