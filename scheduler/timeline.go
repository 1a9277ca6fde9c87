package scheduler

import (
	"context"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/engine"
)

// Timeline is what is on record for one key.
type Timeline struct {
	// Actions has the remembered actions, in the order of their arrival.
	Actions []action.Action
	// Events is the history, oldest first, as far back as the retention and the last 10,000 commands.
	Events []action.Event
	// Series is zero if the key has none.
	Series action.Series
	// Skips has the instants at which no occurrence is to run, in order. Some may have passed.
	Skips []time.Time
}

// Timeline reads a key's actions and history. Both are empty for an unknown key.
func (k *Kind[T]) Timeline(ctx context.Context, key string) (Timeline, error) {
	ctx, cancel := engine.WithDeadline(ctx)
	defer cancel()
	records, err := history.Records(ctx, k.scheduler.engine().Log, k.name, key)
	if err != nil || len(records) == 0 {
		return Timeline{}, err
	}
	state := records[len(records)-1].Timeline
	texts := k.scheduler.engine().Log.Coder.Texts(k.name, key)
	timeline := Timeline{Actions: texts.Actions(ctx, state.Actions()), Series: state.SeriesView(), Skips: state.Skips}
	for _, record := range records {
		timeline.Events = append(timeline.Events, texts.Events(ctx, record.Events)...)
	}
	return timeline, nil
}
