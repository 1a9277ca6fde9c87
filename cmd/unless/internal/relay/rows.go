package relay

import (
	"cmp"
	"context"
	"strings"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/sqltx"
)

// maxTextBytes is how much of a row's command, kind or key is shown. A damaged one may have any length.
const maxTextBytes = 4 << 10

// FailedRows returns a page of the rows after a number that are parked or wait for a retry.
func (r *Relay) FailedRows(ctx context.Context, after int64) ([]wire.OutboxRow, error) {
	outbox, err := r.opened()
	if err != nil {
		return nil, err
	}
	problems, err := outbox.Problems(ctx, after)
	rows := make([]wire.OutboxRow, len(problems))
	for i, problem := range problems {
		rows[i] = showRow(problem)
	}
	return rows, err
}

func showRow(p sqltx.Problem) wire.OutboxRow {
	return wire.OutboxRow{
		Row: p.Row, Parked: p.Parked, Attempts: p.Attempts, Error: strings.TrimPrefix(p.LastError, "unless: "),
		Operation: input.ClipText(string(p.Operation), maxTextBytes),
		Kind:      input.ClipText(cmp.Or(p.Kind, p.Selector.Kind), maxTextBytes),
		Key:       input.ClipText(p.Key, maxTextBytes),
		Command:   input.ClipText(p.Command, maxTextBytes),
		Payload:   input.ClipText(string(p.Payload), wire.MaxBodyBytes),
		Encrypted: p.Encrypted,
	}
}

// Discard deletes a row that [Relay.FailedRows] lists, and reports whether there was one.
func (r *Relay) Discard(ctx context.Context, row int64) (bool, error) {
	outbox, err := r.opened()
	if err != nil {
		return false, err
	}
	return outbox.Discard(ctx, row)
}
