// Package export reads what is pending from the log itself, with memory that does not grow with the log.
//
// It is no snapshot. Each key is given as it is when it is reached, and none is missed that had something pending
// from the start of the export until then.
package export

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/labels/guard"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/rules"
)

// The omissions that are about a shard, and have no key.
const (
	// OmitDamaged is a record that cannot be read.
	OmitDamaged rules.Omission = "damaged"
	// OmitHeld is the records that a held shard lacks, after a loss or a restore. Cancels may be among them.
	OmitHeld rules.Omission = "held"
)

// readTimeout bounds each read, so that an export ends when the broker stays away.
const readTimeout = 30 * time.Second

// Export is one run. Its functions are called one at a time, and an error from either ends it.
type Export struct {
	Log   *eventlog.Store
	Guard *guard.Guard
	// Wants reports whether a kind is to be exported.
	Wants func(kind string) bool
	// Pending gets each action and series with its payload decoded. Those of one key come together.
	Pending func(kind, key string, schedule rules.Schedule) error
	LeftOut func(kind, key string, what rules.LeftOut) error
}

// Run returns nil only if it has read the whole log.
func (x Export) Run(ctx context.Context) error {
	for shard := range x.Log.Shards() {
		if err := x.shard(ctx, shard); err != nil {
			return fmt.Errorf("export shard %d: %w", shard, err)
		}
	}
	return nil
}

func (x Export) shard(ctx context.Context, shard int) error {
	lacking, err := x.lacksRecords(ctx, shard)
	if err == nil && lacking {
		err = x.LeftOut("", "", rules.LeftOut{Reason: OmitHeld})
	}
	if err != nil {
		return err
	}
	w := &walk{Export: x, shard: shard}
	return w.run(ctx)
}

func (x Export) lacksRecords(ctx context.Context, shard int) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := x.Log.Losses().Allow(ctx, shard)
	if !errors.Is(err, loss.ErrHeld) {
		return false, err
	}
	onlyClosed, err := x.Log.Losses().IsOnlyClosed(ctx, shard)
	return !onlyClosed, err
}

func (x Export) wantsKind(kind string) bool {
	return !strings.HasPrefix(kind, eventlog.InternalMark) && x.Wants(kind)
}

func (x Export) contents(record eventlog.Record) ([]rules.Schedule, []rules.LeftOut) {
	return record.Timeline.Since(x.Log.Horizon()).Export(x.Log.Now())
}

// key gives what a timeline's last record has.
func (x Export) key(ctx context.Context, last eventlog.Record) error {
	kind, key := last.Timeline.Kind, last.Timeline.Key
	pending, leftOut := x.contents(last)
	for _, schedule := range pending {
		found, err := x.load(ctx, last, &schedule)
		if err != nil {
			return fmt.Errorf("read the payload of %s %q: %w", kind, key, err)
		}
		if !found {
			continue
		}
		if err := x.Pending(kind, key, schedule); err != nil {
			return err
		}
	}
	for _, what := range leftOut {
		if err := x.LeftOut(kind, key, what); err != nil {
			return err
		}
	}
	return nil
}

// load gives a schedule its payload and its trace. It reports false if the action has been erased since it was read.
func (x Export) load(ctx context.Context, last eventlog.Record, schedule *rules.Schedule) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	kind, key := last.Timeline.Kind, last.Timeline.Key
	pointers := last.Timeline.Pointers(schedule.ID)
	input, err := history.Load(ctx, x.Log, last, rules.Attempt{
		Action:     action.Action{ID: schedule.ID, SeriesID: schedule.Import.SeriesID},
		PayloadSeq: pointers.Payload,
		HistorySeq: pointers.History,
		Items:      last.Timeline.ItemPointers(schedule.ID),
	})
	if errors.Is(err, eventlog.ErrNotFound) {
		present, readErr := x.Log.Last(ctx, kind, key)
		if readErr == nil && present.Timeline.Pointers(schedule.ID).Payload == 0 {
			return false, nil
		}
	}
	if err != nil {
		return false, err
	}
	schedule.TraceParent = input.Scheduled.TraceParent
	schedule.TraceState = input.Scheduled.TraceState
	schedule.Baggage = input.Scheduled.Baggage
	schedule.Payload, err = x.Log.Coder.DecodePayload(ctx, kind, key, input.Payload)
	return true, err
}
