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
// Like [Kind.Cancel], it can arrive too late. To learn its outcomes, repeat it on the scheduler with the receipt's stamp.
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

// relaySelectors sends the committed rows that have a selector. It reports whether they changed other rows.
func (o *Outbox[Tx]) relaySelectors(ctx context.Context, left *unfinished, result *RelayResult) (changed bool, err error) {
	for after, more := int64(0), true; more && !left.full(); {
		var ready []*row
		var read int
		err := o.db.Query(ctx, func(scan driver.Scan) error {
			var r row
			var column []byte
			var retryAt int64
			if err := scan(&r.seq, &column, &r.attempts, &retryAt); err != nil {
				return err
			}
			after, read = r.seq, read+1
			_, r.unreadable = decode(column, &r.Command)
			switch {
			case left.seqs[r.seq]:
			case retryAt > o.scheduler.Now().UnixMicro():
				left.add(&r)
			default:
				ready = append(ready, &r)
			}
			return nil
		}, `
			SELECT seq, command, attempts, retry_at FROM unless_outbox
			WHERE kind = '' AND action_key = $1 AND seq > $2 AND namespace = $3 AND format <= $4 AND NOT parked
			ORDER BY seq LIMIT $5`,
			[]byte{}, after, o.scheduler.Namespace(), rowFormat, batchRows)
		if err != nil {
			return changed, describe("read the outbox", err)
		}
		erased, err := o.eraseMatching(ctx, ready, result)
		if err != nil {
			return changed, err
		}
		deliveries := o.sendAll(ctx, ready)
		for _, d := range deliveries {
			if d.fate != sent {
				left.add(d.row)
			}
		}
		left.problem = cmp.Or(left.problem, o.settle(ctx, deliveries, result))
		changed, more = changed || erased, read == batchRows
	}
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
