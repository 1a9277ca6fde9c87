package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/internal/api/wire"
)

const (
	// rememberedActions is how many settled actions a key remembers the ids of.
	rememberedActions = 16
	// batchBytes stays well within the server's limits of size and time, also on a slow line.
	batchBytes = wire.MaxBatchBytes / 4
	// itemOverhead covers an item's JSON beyond its key, labels and payload.
	itemOverhead = 256
)

// importer sends checked rows, and notes their outcomes in the report.
//
// A row's id makes a repeat harmless for as long as its key remembers it. A key
// forgets by number and by age, which skipKnown and stamped make up for.
type importer struct {
	client   *client.Client
	report   *importReport
	now      time.Time
	backfill bool
	advance  func(rows int)
}

func (im *importer) send(ctx context.Context) error {
	rows := make([]*importedRow, len(im.report.Rows))
	for i := range rows {
		rows[i] = &im.report.Rows[i]
	}
	if err := im.skipKnown(ctx, rows); err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, func(row *importedRow) bool { return row.Outcome != "" })
	im.advance(len(im.report.Rows) - len(rows))
	// A key's past rows start as they arrive, and must do so in order.
	slices.SortStableFunc(rows, func(a, b *importedRow) int {
		return fireTime(a.ScheduleRequest, im.now).Compare(fireTime(b.ScheduleRequest, im.now))
	})
	for len(rows) > 0 {
		n := 0
		for size := 0; n < min(len(rows), wire.MaxBatchItems) && size < batchBytes; n++ {
			size += len(rows[n].Payload) + len(rows[n].Key) + len(rows[n].Tenant) + len(rows[n].Tags.String()) + itemOverhead
		}
		if err := im.sendBatch(ctx, rows[:n]); err != nil {
			return err
		}
		im.advance(n)
		rows = rows[n:]
	}
	return nil
}

// skipKnown deals with keys that have more rows than they remember. Their history reaches further back.
func (im *importer) skipKnown(ctx context.Context, rows []*importedRow) error {
	byKey := map[wire.KeyRequest][]*importedRow{}
	for _, row := range rows {
		key := wire.KeyRequest{Kind: row.Kind, Key: row.Key}
		byKey[key] = append(byKey[key], row)
	}
	for key, rows := range byKey {
		if len(rows) <= rememberedActions {
			continue
		}
		timeline, err := client.Get[wire.Timeline](ctx, im.client, "v1/timeline", query("kind", key.Kind, "key", key.Key))
		if err != nil {
			return err
		}
		known := map[string]action.Outcome{}
		for _, event := range timeline.Events {
			if known[event.ActionID] = action.Duplicate; event.Type == action.TaskCancelled {
				known[event.ActionID] = action.Cancelled
			}
		}
		for _, row := range rows {
			if outcome := known[row.ID]; outcome != "" {
				im.settle(row, outcome)
			}
		}
	}
	return nil
}

func (im *importer) sendBatch(ctx context.Context, rows []*importedRow) error {
	var batch wire.BatchRequest
	for _, row := range rows {
		batch.Items = append(batch.Items, im.stamped(row.ScheduleRequest))
	}
	answer, err := client.Post[wire.BatchResult](ctx, im.client, "v1/schedule/batch", batch)
	if err != nil {
		return err
	}
	if len(answer.Results) != len(rows) {
		return fmt.Errorf("%w: it has %d results for %d rows", client.ErrNotUnless, len(answer.Results), len(rows))
	}
	for i, result := range answer.Results {
		switch {
		case result.Error == nil && result.ScheduleResult != nil:
			im.settle(rows[i], result.Outcome)
		case result.Error == nil:
			err = fmt.Errorf("%w: a result is empty", client.ErrNotUnless)
		case result.Error.Code == wire.CodeInvalid || result.Error.Code == wire.CodeTooLarge:
			im.report.Problems = append(im.report.Problems, sheet.Problem{Line: rows[i].Line, Message: result.Error.Detail})
		default:
			// The broker is away or full, so the next batch would fare no better.
			err = result.Error
		}
	}
	return err
}

// stamped dates a past row at its fire time. Once the retention has passed, and with
// it the memory of the row's id, the server then answers stale and does not run it again.
func (im *importer) stamped(request wire.ScheduleRequest) wire.ScheduleRequest {
	if !im.backfill && request.After == nil && request.At.Before(im.now) {
		request.IssuedAt = request.At
	}
	return request
}

func (im *importer) settle(row *importedRow, outcome action.Outcome) {
	row.Outcome = outcome
	im.report.Outcomes[outcome]++
}

func fireTime(request wire.ScheduleRequest, now time.Time) time.Time {
	if request.After != nil {
		return now.Add(time.Duration(*request.After))
	}
	return request.At
}
