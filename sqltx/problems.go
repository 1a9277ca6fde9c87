package sqltx

import (
	"context"
	"encoding/json"
	"time"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

// Backlog describes the rows that are in an outbox.
type Backlog struct {
	// Waiting counts the rows that are yet to be sent, and Oldest is when the first of them was written.
	Waiting int
	Oldest  time.Time
	// Parked counts the rows that can never be sent.
	Parked int
}

// Backlog counts the committed rows. Alert on an old Oldest, and on any Parked.
func (o *Outbox[Tx]) Backlog(ctx context.Context) (backlog Backlog, err error) {
	var oldest int64
	err = o.db.Query(ctx, func(scan driver.Scan) error { return scan(&backlog.Waiting, &oldest, &backlog.Parked) }, `
		SELECT COUNT(*) FILTER (WHERE NOT parked), COALESCE(MIN(written_at) FILTER (WHERE NOT parked), 0), COUNT(*) FILTER (WHERE parked)
		FROM unless_outbox WHERE namespace = $1`, o.scheduler.Namespace())
	if backlog.Waiting > 0 {
		backlog.Oldest = time.UnixMicro(oldest).UTC()
	}
	return backlog, describe("count the outbox", err)
}

// Problem is a row that a relay has failed to send.
type Problem struct {
	// Row is the row's number, for [Outbox.Discard] and for paging.
	Row int64
	// Kind and Key name the timeline that it is for. A cancel-all or an erase-all has a Selector in their place.
	Kind, Key string
	Selector  scheduler.Selector
	// Command is the row's JSON as it was written. Operation and Receipt have what could be read of it.
	Command   string
	Operation Operation
	Receipt
	// Payload is a schedule's. It is nil, and Encrypted is true, if this process cannot decode it.
	Payload   json.RawMessage
	Encrypted bool
	// LastError says why the latest of the Attempts failed.
	LastError string
	Attempts  int
	// Parked says that the row can never be sent, and is no longer tried.
	Parked bool
}

// Problems lists up to 100 rows that have failed, oldest first. Give 0 for after,
// and then the last Row of each page.
func (o *Outbox[Tx]) Problems(ctx context.Context, after int64) (problems []Problem, err error) {
	err = o.db.Query(ctx, func(scan driver.Scan) error {
		var p Problem
		var r row
		var key, payload []byte
		if err := scan(r.columns(&p.Row, &p.Kind, &key, &payload, &p.LastError, &p.Attempts, &p.Parked)...); err != nil {
			return err
		}
		p.Key, p.Payload, p.Command = string(key), payload, string(r.stored.text)
		r.Kind, r.Key = p.Kind, p.Key
		o.decode(&r)
		r.salvage()
		p.Operation, p.Receipt = Operation(r.Operation), receiptOf(&r.Command)
		if r.Operation.SelectsMany() {
			p.Selector = selectorOf(&r.Command)
		}
		problems = append(problems, p)
		return nil
	}, `
		SELECT `+commandColumns+`, seq, kind, action_key, payload, problem, attempts, parked FROM unless_outbox
		WHERE namespace = $1 AND seq > $2 AND attempts > 0 ORDER BY seq LIMIT $3`, o.scheduler.Namespace(), after, engine.OutboxPageSize)
	if err != nil {
		return nil, describe("list the outbox's problems", err)
	}
	for i := range problems {
		p := &problems[i]
		if p.Payload, err = engine.Of(o.scheduler).DecodePayload(ctx, p.Kind, p.Key, p.Payload); err != nil {
			p.Payload, p.Encrypted = nil, true
		}
	}
	return problems, nil
}

// Discard deletes a row that [Outbox.Problems] lists, and reports whether there
// was one. If the row is not parked, a relay that has just read it may still send it.
func (o *Outbox[Tx]) Discard(ctx context.Context, row int64) (found bool, err error) {
	deleted, err := o.db.Exec(ctx, `DELETE FROM unless_outbox WHERE namespace = $1 AND seq = $2 AND attempts > 0`, o.scheduler.Namespace(), row)
	return deleted > 0, describe("discard a row of the outbox", err)
}
