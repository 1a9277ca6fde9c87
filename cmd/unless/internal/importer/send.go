package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/sheet"
	"github.com/unless/unless/internal/wire"
)

const (
	// batchBytes stays well within the server's limits of size and time, also on a slow line.
	batchBytes = wire.MaxBatchBytes / 4
	// itemOverhead covers an item's JSON beyond its key, labels and payload.
	itemOverhead = 256
)

// importer checks rows against the server, sends them, and notes their outcomes in the report.
//
// A row's id makes a repeat harmless for as long as its key remembers it. A key
// forgets by number and by age, which its history and the row's stamp make up for.
type importer struct {
	client   *client.Client
	report   *importReport
	keys     []*importedKey
	choices  importChoices
	backfill bool
	// began is the server's time before the check.
	began   time.Time
	advance func(rows int)
}

// send carries the plan out. Actions are cancelled last, so that a failure never leaves a key with nothing.
func (im *importer) send(ctx context.Context) error {
	im.advance(len(im.rowsWith(stepNone)))
	if err := im.replace(ctx, (*importedKey).needsRoom); err != nil {
		return err
	}
	if err := im.schedule(ctx, im.rowsWith(stepSchedule, stepRelabel)); err != nil {
		return err
	}
	if err := forEach(ctx, im.rowsWith(stepUpdate), im.update); err != nil {
		return err
	}
	return im.replace(ctx, (*importedKey).hasItsRows)
}

func (im *importer) rowsWith(steps ...rowStep) (rows []*importedRow) {
	for i := range im.report.Rows {
		if row := &im.report.Rows[i]; slices.Contains(steps, row.step) {
			rows = append(rows, row)
		}
	}
	return rows
}

// needsRoom reports whether the key cannot hold its new rows beside the actions that they replace.
func (k *importedKey) needsRoom() bool { return len(k.rows)+len(k.replaced) > sheet.MaxRowsOfKey }

// hasItsRows reports whether every row that was sent for the key has an action.
func (k *importedKey) hasItsRows() bool {
	return !slices.ContainsFunc(k.rows, func(row *importedRow) bool {
		return row.step == stepSchedule && row.Outcome != action.Scheduled && row.Outcome != action.Duplicate
	})
}

// replace cancels the actions that the file lacks, on the keys that are ready for it.
func (im *importer) replace(ctx context.Context, ready func(*importedKey) bool) error {
	// A key that forgets a cancel takes every schedule up to its stamp for stale, so this one is older than the rows'.
	stamp := cmp.Or(im.choices.issuedAt, im.began).Add(-time.Microsecond)
	keys := slices.DeleteFunc(slices.Clone(im.keys), func(k *importedKey) bool {
		return len(k.replaced) == 0 || !ready(k)
	})
	outcomes, err := client.Each(ctx, keys, func(ctx context.Context, k *importedKey) ([]action.Outcome, error) {
		return im.cancelReplaced(ctx, k, stamp)
	})
	for _, outcome := range slices.Concat(outcomes...) {
		im.report.Replaced[outcome]++
	}
	return err
}

func (im *importer) cancelReplaced(ctx context.Context, k *importedKey, stamp time.Time) ([]action.Outcome, error) {
	var outcomes []action.Outcome
	for len(k.replaced) > 0 {
		request := wire.CancelRequest{
			Kind: k.kind, Key: k.key, ID: k.replaced[0], IssuedAt: stamp, Reason: reasonReplaced,
		}
		result, err := client.Post[wire.CancelResult](ctx, im.client, "v1/cancel", request)
		if err != nil {
			return outcomes, err
		}
		outcomes = append(outcomes, result.Outcome)
		k.replaced = k.replaced[1:]
	}
	return outcomes, nil
}

func (im *importer) update(ctx context.Context, row *importedRow) error {
	request := wire.UpdateRequest{Kind: row.Kind, Key: row.Key, ID: row.ID, Tenant: row.Tenant, Payload: row.Payload}
	if request.Payload == nil {
		request.Payload = json.RawMessage("null")
	}
	result, err := client.Post[wire.Result](ctx, im.client, "v1/update", request)
	im.advance(1)
	if problem, ok := errors.AsType[*wire.Problem](err); ok && isAboutRow(problem) {
		row.refusal = problem.Detail
		return nil
	}
	row.Outcome = result.Outcome
	return err
}

// isAboutRow is false if the broker is away or full, so that the next rows would fare no better.
func isAboutRow(problem *wire.Problem) bool {
	return problem.Code == wire.CodeInvalid || problem.Code == wire.CodeTooLarge
}

func (im *importer) schedule(ctx context.Context, rows []*importedRow) error {
	// A key's past rows start as they arrive, and must do so in order.
	slices.SortStableFunc(rows, func(a, b *importedRow) int {
		return fireTime(a.ScheduleRequest, im.began).Compare(fireTime(b.ScheduleRequest, im.began))
	})
	for len(rows) > 0 {
		n := 0
		for size := 0; n < min(len(rows), wire.MaxBatchItems) && size < batchBytes; n++ {
			row := rows[n]
			size += len(row.Payload) + len(row.Key) + len(row.Tenant) + len(row.Tags.String()) + itemOverhead
		}
		if err := im.sendBatch(ctx, rows[:n]); err != nil {
			return err
		}
		im.advance(n)
		rows = rows[n:]
	}
	return nil
}

func (im *importer) sendBatch(ctx context.Context, rows []*importedRow) error {
	var batch wire.BatchRequest
	for _, row := range rows {
		request := row.ScheduleRequest
		request.IssuedAt = im.stamp(row)
		batch.Items = append(batch.Items, request)
	}
	answer, err := client.Post[wire.BatchResult](ctx, im.client, "v1/schedule/batch", batch)
	if err != nil {
		return err
	}
	if len(answer.Results) != len(rows) {
		return fmt.Errorf("%w: it has %d results for %d rows", client.ErrNotUnless, len(answer.Results), len(rows))
	}
	for i, result := range answer.Results {
		switch row := rows[i]; {
		case result.Error != nil && isAboutRow(result.Error):
			row.refusal = result.Error.Detail
		case result.Error != nil:
			err = result.Error
		case result.ScheduleResult == nil:
			err = fmt.Errorf("%w: a result is empty", client.ErrNotUnless)
		case row.step == stepRelabel && result.Outcome == action.Scheduled:
			row.Outcome = action.Updated
		default:
			row.Outcome = result.Outcome
		}
	}
	return err
}

// stamp dates a row before the check, so that a cancel which comes while the import runs still covers it.
//
// A past row is dated at its fire time. Once the retention has passed, and with it the memory of the row's id, the server
// then answers stale and does not run it again.
func (im *importer) stamp(row *importedRow) time.Time {
	stamp := cmp.Or(im.choices.issuedAt, im.began)
	switch {
	case row.step == stepRelabel:
		// It must be later than the action that it replaces.
		return im.began
	case row.After != nil, row.At.Before(stamp) && im.backfill:
		// These may run at once. Under one shared stamp, the first that their key forgot would make the others stale.
		return im.choices.issuedAt
	case row.At.Before(stamp):
		return row.At
	}
	return stamp
}

func fireTime(request wire.ScheduleRequest, now time.Time) time.Time {
	if request.After != nil {
		return now.Add(time.Duration(*request.After))
	}
	return request.At
}
