package sqltx

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/sqltx/internal/driver"
)

// isOpen is the SQL for a row that the broker has neither taken nor refused. A start waits for these rows alone.
// It must not wait for a refused one: if a key or the storage is full, only running actions can make room.
const isOpen = `retry_at = 0 AND NOT parked`

var errNewerRows = errors.New("it has rows from a newer release, which may be cancels; upgrade this program")

// holdStarts makes the scheduler's workers catch up with the outbox before they start an action that it covers.
func (o *Outbox[Tx]) holdStarts() {
	source := catchup.Source{Name: "the outbox", Covers: o.kinds.covers, CatchUp: o.catchUp}
	o.leaveGate = engine.Of(o.scheduler).CatchUp.Add(source)
}

// catchUp returns once the broker has taken or refused every row that was committed when it was called.
func (o *Outbox[Tx]) catchUp(ctx context.Context) error {
	err := o.relayOpenRows(ctx)
	if !isClosedPool(err) || !o.abandoned() {
		return err
	}
	o.config.Logger.WarnContext(ctx, "the outbox's database was closed, so actions no longer wait for its cancels")
	o.leaveGate()
	return nil
}

func (o *Outbox[Tx]) relayOpenRows(ctx context.Context) error {
	open, err := o.newestOpenRows(ctx)
	if err != nil || o.allAnswered(open) {
		return err
	}
	p := pass{last: open[0].seq, openOnly: true}
	if err := o.relay(ctx, &p); err != nil {
		return err
	}
	if p.silence != nil {
		return describe("relay", p.silence)
	}
	isNewer := func(r openRow) bool { return r.format > rowFormat }
	if len(open) > batchRows || slices.ContainsFunc(open, isNewer) {
		return o.awaitNewerRows(ctx, p.last)
	}
	return nil
}

type openRow struct {
	seq    int64
	format int
}

// newestOpenRows returns the open rows, newest first, up to one more than a batch holds.
func (o *Outbox[Tx]) newestOpenRows(ctx context.Context) (open []openRow, err error) {
	err = o.table.Query(ctx, func(scan driver.Scan) error {
		var r openRow
		err := scan(&r.seq, &r.format)
		open = append(open, r)
		return err
	}, `SELECT seq, format FROM unless_outbox WHERE namespace = $1 AND `+isOpen+` ORDER BY seq DESC LIMIT $2`,
		o.scheduler.Namespace(), batchRows+1)
	return open, describe("read the outbox", err)
}

// noteAnswered remembers the rows of a batch that the broker has taken or refused. The table shows that only after
// a write, and on SQLite a write waits for any transaction, even that of a handler which itself waits for a start.
func (o *Outbox[Tx]) noteAnswered(deliveries []delivery) {
	var seqs []int64
	for _, d := range deliveries {
		if d.fate != untried && d.fate != unanswered {
			seqs = append(seqs, d.seq)
		}
	}
	if len(seqs) > 0 {
		o.answered.Store(&seqs)
	}
}

func (o *Outbox[Tx]) allAnswered(open []openRow) bool {
	answered := o.answered.Load()
	return !slices.ContainsFunc(open, func(r openRow) bool {
		return answered == nil || !slices.Contains(*answered, r.seq)
	})
}

// awaitNewerRows gives a process of a newer release the time to send the rows that this one cannot read.
func (o *Outbox[Tx]) awaitNewerRows(ctx context.Context, last int64) error {
	var pause retry.Backoff
	for began := time.Now(); ; {
		var found bool
		err := o.table.Query(ctx, func(scan driver.Scan) error { return scan(&found) },
			`SELECT EXISTS (SELECT 1 FROM unless_outbox WHERE namespace = $1 AND `+isOpen+` AND seq <= $2 AND format > $3)`,
			o.scheduler.Namespace(), last, rowFormat)
		if err != nil || !found {
			return describe("read the outbox", err)
		}
		if time.Since(began) > o.config.SendTimeout || pause.Wait(ctx) != nil {
			return describe("read the outbox", errNewerRows)
		}
	}
}

// abandoned reports whether a program that has closed the pool goes on without it, as when it has opened another with
// a new password. That takes time to tell: a program that is ending may close its pool just before it stops its
// scheduler, and nothing may start in between.
func (o *Outbox[Tx]) abandoned() bool {
	o.closedAt.CompareAndSwap(nil, new(time.Now()))
	return time.Since(*o.closedAt.Load()) >= o.config.SendTimeout
}
