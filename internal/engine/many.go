package engine

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
)

const (
	// windowItems are sent together. They fill one atomic batch on each of four shards.
	windowItems = 3800
	// While some windows are with the broker, another is prepared.
	windowsAtOnce = 3
	// comparisonsAtOnce bounds the declarations of a window whose encoded payloads are being compared.
	comparisonsAtOnce = 32
	// keepsAtOnce bounds the schedules of a window in the mode keep that are under way, as each has to read.
	keepsAtOnce = 1000
	// sendBytes bounds what a window holds in memory, and gives to the broker under one deadline.
	sendBytes = 32 << 20
)

// Schedules is a list of schedules of one kind. Each is built only when its turn
// comes, so that a long list's payloads are not all in memory at once.
type Schedules struct {
	Count int
	Key   func(i int) string
	// Build and Answer are called once for each, from several goroutines.
	Build  func(i int) command.Command
	Answer func(i int, decision rules.Decision, err error)
}

// ScheduleMany is [Engine.Execute] for each, in order for those with the same key.
func (e *Engine) ScheduleMany(ctx context.Context, list Schedules) {
	// One window that outwaits the default deadline ends them all, or an outage would be waited for once by each.
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	for _, round := range roundsOfDistinctKeys(list) {
		var windows errgroup.Group
		windows.SetLimit(windowsAtOnce)
		for window := range slices.Chunk(round, windowItems) {
			windows.Go(func() error {
				for len(window) > 0 {
					window = window[e.scheduleFirst(ctx, list, window, giveUp):]
				}
				return nil
			})
		}
		_ = windows.Wait()
	}
}

// roundsOfDistinctKeys gives the indexes of each key's first item, then those of each one's second, and so on.
func roundsOfDistinctKeys(list Schedules) (rounds [][]int) {
	seen := make(map[string]int, list.Count)
	for i := range list.Count {
		round := seen[list.Key(i)]
		if seen[list.Key(i)]++; round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], i)
	}
	return rounds
}

// scheduleFirst schedules as many of a window's items as fit in sendBytes, and returns their number.
func (e *Engine) scheduleFirst(ctx context.Context, list Schedules, window []int, giveUp func()) (count int) {
	ctx, cancel := e.commandContext(ctx)
	defer cancel()
	calls, checked := make([]call, len(window)), make([]*eventlog.Call, 0, len(window))
	for bytes := int64(0); count < len(window) && bytes < sendBytes; count++ {
		c, begun := list.Build(window[count]), &calls[count]
		if *begun = e.begin(ctx, &c); begun.Err == nil {
			checked, bytes = append(checked, &begun.Call), bytes+begun.reserved
		}
	}
	e.writeAll(ctx, calls[0].kind, checked)
	var comparisons errgroup.Group
	comparisons.SetLimit(comparisonsAtOnce)
	for n := range count {
		if errors.Is(calls[n].Err, rules.ErrComparePayloads) {
			comparisons.Go(func() error {
				e.compareAndDeclare(ctx, &calls[n])
				return nil
			})
		}
	}
	_ = comparisons.Wait()
	for n, i := range window[:count] {
		decision, err := e.end(ctx, &calls[n])
		if list.Answer(i, decision, err); errors.Is(err, context.DeadlineExceeded) {
			giveUp()
		}
	}
	return count
}

// writeAll is [Engine.write] for schedules on different keys. One in the mode keep may take more than one write,
// so it cannot be sent with the others.
func (e *Engine) writeAll(ctx context.Context, kind string, calls []*eventlog.Call) {
	var keeps []*eventlog.Call
	together := make([]*eventlog.Call, 0, len(calls))
	for _, c := range calls {
		if _, ok := asKeep(c.Command); ok {
			keeps = append(keeps, c)
		} else {
			together = append(together, c)
		}
	}
	e.Log.ExecuteAll(ctx, kind, together)

	var group errgroup.Group
	group.SetLimit(keepsAtOnce)
	for _, c := range keeps {
		group.Go(func() error {
			c.Decision, c.Err = e.write(ctx, kind, c.Key, c.Command)
			return nil
		})
	}
	_ = group.Wait()
}
