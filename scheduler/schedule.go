package scheduler

import (
	"context"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
)

// ScheduleResult is the answer to a schedule.
type ScheduleResult struct {
	// Outcome is scheduled, duplicate, cancelled or stale.
	Outcome action.Outcome
	// Action is the new action, or the one that made it a duplicate. It is zero if the schedule is stale,
	// or repeats a cancelled action of which the key remembers only the id.
	Action action.Action
	// Actions has the steps of a [Sequence], of which Action is the first. For a repeat, it has those that the key
	// still remembers.
	Actions []action.Action
	// Replaced has the waiting actions that this schedule cancelled.
	Replaced []action.Action
	// Spared has the waiting actions that it did not replace, because they were due by its stamp or were issued after it.
	// They will still run. It is empty in the modes add, keep and debounce.
	Spared []action.Action
	// Series is the key's series after a schedule that repeats. Action is then its next occurrence, if it has one.
	Series action.Series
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
//
// With [action.ModeDebounce] it changes the key's debounced action in place, until that
// action starts. With [Cron], [RRule], [Every] or [EveryMonths] it declares the key's series. The
// outcome is then duplicate if the key already has an identical series, cancelled if a
// cancel or a later declaration overtook it, and stale if it has no occurrence left.
func (k *Kind[T]) Schedule(ctx context.Context, key string, payload T, when When, options ...ScheduleOption) (ScheduleResult, error) {
	decision, err := k.scheduler.engine().Execute(ctx, command.NewSchedule(k, key, payload, rules.When(when), options))
	return scheduleResult(decision), publicError(err)
}

func scheduleResult(decision rules.Decision) ScheduleResult {
	return ScheduleResult{
		Outcome: decision.Outcome, Action: decision.Action(), Replaced: decision.Replaced, Spared: decision.Spared, Series: decision.Series,
		Actions: decision.Steps(),
	}
}
