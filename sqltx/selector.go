package sqltx

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

// A cancel-all or an erase-all has a selector in place of a key. The broker applies it to the schedules that
// arrive after it too, so a relay sends these rows before all others, and no overdue schedule can outrun one.

// eraseWait is how long a relay waits for an erase-all to finish before it goes on to other rows.
const eraseWait = time.Second

var errStillErasing = errors.New("the broker has the erase-all, but has not finished it; matching schedules wait in the outbox until it has")

// CancelAll is [scheduler.Scheduler.CancelAll] as a row in tx. Without [scheduler.IssuedAt], it is stamped so that
// it covers the matching schedules that this outbox wrote before it, and none that it writes afterwards.
//
// Starts wait for it as for [Kind.Cancel]. To learn its outcomes, repeat it on the scheduler with the receipt's stamp.
func (o *Outbox[Tx]) CancelAll(ctx context.Context, tx Tx, selector scheduler.Selector, options ...scheduler.CancelOption) (Receipt, error) {
	return o.writeSelector(ctx, tx, selecting(command.With(command.Command{Operation: command.CancelAll}, options), selector))
}

// EraseAll is [scheduler.Scheduler.EraseAll] as a row in tx, stamped as in [Outbox.CancelAll]. The matching
// schedules that are still in the outbox lose their payloads, and never start.
//
// The row stays until the broker has finished. [Outbox.Problems] lists it if that takes long, and later matching schedules wait.
func (o *Outbox[Tx]) EraseAll(ctx context.Context, tx Tx, selector scheduler.Selector) (Receipt, error) {
	return o.writeSelector(ctx, tx, selecting(command.Command{Operation: command.EraseAll}, selector))
}

func (o *Outbox[Tx]) writeSelector(ctx context.Context, tx Tx, c command.Command) (Receipt, error) {
	if err := o.fix(&c); err != nil {
		return Receipt{}, err
	}
	return o.write(ctx, tx, &c)
}

func selecting(c command.Command, selector scheduler.Selector) command.Command {
	return c.Selecting(selector.Kind, selector.Tag, selector.Tenant)
}

func selectorOf(c *command.Command) scheduler.Selector {
	selector := scheduler.Selector{Kind: c.Kind, Tenant: c.Tenant}
	if tags := c.Tags.List(); len(tags) > 0 {
		selector.Tag = tags[0]
	}
	return selector
}

// selectorsOf returns every selector that matches a schedule.
func selectorsOf(c *command.Command) (selectors []scheduler.Selector) {
	for _, l := range labelsOf(c) {
		selectors = append(selectors, scheduler.Selector{Tag: l.tag, Tenant: l.tenant}, scheduler.Selector{Tag: l.tag, Tenant: l.tenant, Kind: c.Kind})
	}
	return selectors
}

// unfinished has the rows with a selector that one pass of a relay is not done with. The pass tries each only once.
type unfinished struct {
	seqs       map[int64]bool
	bySelector map[scheduler.Selector][]*row
	// problem is why a batch of them could not be settled. It holds up no row that they do not match.
	problem error
}

func (u *unfinished) add(r *row) {
	if u.full() {
		return
	}
	if u.seqs == nil {
		u.seqs, u.bySelector = make(map[int64]bool), make(map[scheduler.Selector][]*row)
	}
	u.seqs[r.seq] = true
	if r.unreadable == nil {
		selector := selectorOf(&r.Command)
		u.bySelector[selector] = append(u.bySelector[selector], r)
	}
}

// full reports that there may be more such rows than a pass keeps in memory.
func (u *unfinished) full() bool { return len(u.seqs) >= lookahead }

// holds reports whether a schedule must wait. It could start ahead of a cancel-all that
// covers it and has not reached the broker, or pass for a repeat of what an erase-all is about to erase.
func (u *unfinished) holds(r *row) bool {
	if len(u.seqs) == 0 || r.Operation != command.Schedule {
		return false
	}
	for _, selector := range selectorsOf(&r.Command) {
		if u.full() {
			return true
		}
		for _, all := range u.bySelector[selector] {
			if all.Operation == command.EraseAll || !r.IssuedAt.After(all.IssuedAt) {
				return true
			}
		}
	}
	return false
}

// relaySelectors sends the committed rows that have a selector. It reports whether they changed other rows of the pass.
func (o *Outbox[Tx]) relaySelectors(ctx context.Context, p *pass) (changed bool, err error) {
	// Once left is full, it no longer keeps a row that got no answer from being tried again for each batch.
	for after, last := int64(0), int64(0); !p.left.full() || p.silence == nil; {
		rows, err := o.readUntied(ctx, func() ([]*row, error) { return o.selectorsAfter(ctx, after) })
		if err != nil {
			return changed, err
		}
		erased, err := o.sendSelectors(ctx, rows, p)
		changed = changed || erased
		if err != nil || len(rows) < batchRows {
			return changed, err
		}
		// New ones may keep coming, so it goes no further than those that are there now.
		if last == 0 {
			if last, err = o.lastSeq(ctx); err != nil {
				return changed, err
			}
		}
		if after = rows[len(rows)-1].seq; after >= last {
			break
		}
	}
	return changed, nil
}

func (o *Outbox[Tx]) selectorsAfter(ctx context.Context, after int64) (rows []*row, err error) {
	err = o.table.Query(ctx, func(scan driver.Scan) error {
		var r row
		if err := scan(r.columns(&r.seq, &r.attempts, &r.retryAt, &r.tied)...); err != nil {
			return err
		}
		o.decode(&r)
		if r.unreadable == nil {
			o.kinds.see(&r.Command)
		}
		rows = append(rows, &r)
		return nil
	}, `
		SELECT `+commandColumns+`, seq, attempts, retry_at, `+isSelectorTied+` FROM unless_outbox this
		WHERE kind = '' AND action_key = $1 AND seq > $2 AND namespace = $3 AND format <= $4 AND NOT parked
		ORDER BY seq LIMIT $5`,
		[]byte{}, after, o.scheduler.Namespace(), rowFormat, batchRows)
	return rows, describe("read the outbox", err)
}

func (o *Outbox[Tx]) sendSelectors(ctx context.Context, rows []*row, p *pass) (changed bool, err error) {
	var ready []*row
	now := o.scheduler.Now().UnixMicro()
	for _, r := range rows {
		switch {
		case p.left.seqs[r.seq]:
		case r.retryAt > now || r.retryAt > 0 && p.openOnly:
			p.left.add(r)
		default:
			ready = append(ready, r)
		}
	}
	if changed, err = o.eraseMatching(ctx, ready, p); err != nil {
		return changed, err
	}
	deliveries := o.sendAll(ctx, ready)
	for _, d := range deliveries {
		if d.fate != sent {
			p.left.add(d.row)
		}
	}
	p.left.problem = cmp.Or(p.left.problem, o.settle(ctx, deliveries, p))
	return changed, nil
}

// giveSelector is done with a cancel-all once the broker has it, and with an erase-all once the broker has finished it.
func (o *Outbox[Tx]) giveSelector(ctx context.Context, r *row) error {
	operation, err := engine.Of(o.scheduler).ExecuteAll(ctx, r.Command)
	if err != nil || operation.Done || r.Operation == command.CancelAll {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, min(eraseWait, o.config.SendTimeout/2))
	defer cancel()
	if _, err = o.scheduler.AwaitOperation(waiting, operation.ID); err != nil && waiting.Err() != nil {
		return errStillErasing
	}
	return err
}
