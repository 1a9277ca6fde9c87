package serve

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/timers/hint"
	"github.com/unless/unless/internal/wire"
)

// addFindings tells a test what has gone wrong, and what has not run.
func (c *fakeControl) addFindings(ctx context.Context, result *wire.AdvanceResult) error {
	untargeted, err := c.kindsWithNoTarget(ctx)
	if err != nil {
		return fmt.Errorf("look for due actions with no target: %w", err)
	}
	result.Unclaimed = append(result.Unclaimed, untargeted...)
	slices.Sort(result.Unclaimed)
	result.Unclaimed = slices.Compact(result.Unclaimed)
	if result.Failures, err = c.newFailedRows(ctx); err != nil {
		return fmt.Errorf("look for failed rows in the outbox: %w", err)
	}
	for _, failure := range c.time.Watch.TakeFailures() {
		result.Failures = append(result.Failures, wire.FailedAttempt(failure))
	}
	return nil
}

// kindsWithNoTarget lists the kinds that have fallen due though the server does not know them, as a misspelled one may.
func (c *fakeControl) kindsWithNoTarget(ctx context.Context) (kinds []string, err error) {
	namespace, worker := c.engine.Namespace, c.engine.Worker
	due, err := c.server.conn.js.Stream(ctx, namespace.StreamName("DUE"))
	if err != nil {
		return nil, err
	}
	prefix := namespace.Subject("due", "")
	info, err := due.Info(ctx, jetstream.WithSubjectFilter(prefix+">"))
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		queue, _, _ := strings.Cut(strings.TrimPrefix(subject, prefix), ".")
		known := worker.Handles(queue) || worker.LetsPull(queue)
		for _, cause := range hint.Causes() {
			known = known || cause.Queue() == queue
		}
		if !known {
			kinds = append(kinds, queue)
		}
	}
	return kinds, nil
}

// newFailedRows returns a page of the outbox's failed rows that no earlier advance has told of.
func (c *fakeControl) newFailedRows(ctx context.Context) ([]wire.FailedAttempt, error) {
	failures := []wire.FailedAttempt{}
	outbox := c.engine.Outbox()
	if outbox == nil {
		return failures, nil
	}
	rows, err := outbox.FailedRows(ctx, c.lastFailedRow)
	for _, row := range rows {
		c.lastFailedRow = row.Row
		failures = append(failures, wire.FailedAttempt{
			Kind: row.Kind, Key: row.Key, Attempt: row.Attempts, At: c.time.Now(),
			Error: "its row in the outbox was refused: " + row.Error,
		})
	}
	return failures, err
}
