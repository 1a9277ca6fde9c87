package sqltx

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
)

// An erase is the one row whose order matters: no later row of its key may be done with until it is done. A later schedule
// could otherwise pass for a repeat of an action that is about to be erased.

var (
	errErased      = errors.New("the key was erased after this row was written")
	errStillRuns   = errors.New("too_late: an action of the key is started, retrying or compensating; wait for it, or write a cancel with force to the outbox")
	errBehindErase = errors.New("an earlier erase of the key is not done; this cancel was sent, and is kept to be sent again after it")
)

// Erase is [scheduler.Kind.Erase] as a row in tx, stamped as in [Kind.Schedule]. The relay also
// removes the key's earlier schedules from the outbox, parked ones too. What is issued after it is kept.
//
// While an action of the key is started, retrying or compensating, the erase counts as a cancel, and
// is tried again until it succeeds. [Outbox.Problems] lists it meanwhile, and the key's later schedules and skips wait.
func (k *Kind[T, Tx]) Erase(ctx context.Context, tx Tx, key string, options ...scheduler.KeyOption) (Receipt, error) {
	c := command.With(command.Command{Operation: command.Erase, Kind: k.kind.Name(), Key: key}, options)
	if err := k.outbox.fix(&c); err != nil {
		return Receipt{}, err
	}
	return k.outbox.write(ctx, tx, &c)
}

// noteErase tells a row of an erase of its key that is still in the outbox.
func (r *row) noteErase(erase *row) {
	if rules.OtherTenants(erase.Tenant, r.Tenant) {
		return
	}
	r.eraseFollows = r.eraseFollows || erase.seq > r.seq
	if erase.seq < r.seq && (r.behind == nil || erase.seq > r.behind.seq) {
		r.behind = erase
	}
}

// dropErased deletes the payloads and the parked rows that come before each erase. It needs no broker, and
// reaches rows that no relay is about to read. Cancels stay: one may be a seal, or stop the handler that holds the erase up.
func (o *Outbox[Tx]) dropErased(ctx context.Context, rows []*row, result *RelayResult) error {
	for _, r := range rows {
		if r.Operation != command.Erase || r.unreadable != nil {
			continue
		}
		if err := o.dropBefore(ctx, r, result); err != nil {
			return err
		}
	}
	return nil
}

// dropBefore also reads the rows whose kind or key is empty, since a damaged one may have those in its command.
func (o *Outbox[Tx]) dropBefore(ctx context.Context, erase *row, result *RelayResult) error {
	for after, more := int64(0), true; more; {
		earlier, err := o.readStored(ctx, `
			WHERE kind IN ($1, '') AND action_key IN ($2, $3) AND seq > $4 AND seq < $5 AND namespace = $6 AND format <= $7
			ORDER BY seq LIMIT $8`,
			erase.Kind, []byte(erase.Key), []byte{}, after, erase.seq, o.scheduler.Namespace(), rowFormat, lookahead)
		if err != nil {
			return err
		}
		var erased []int64
		for _, r := range earlier {
			after = r.seq
			ofKey := r.Kind == erase.Kind && r.Key == erase.Key && !rules.OtherTenants(erase.Tenant, r.Tenant)
			if ofKey && (r.parked || r.hasPayload) {
				erased = append(erased, r.seq)
			}
		}
		deleted, err := o.remove(ctx, erased)
		if err != nil {
			return err
		}
		o.countDropped(ctx, deleted, result)
		more = len(earlier) == lookahead
	}
	return nil
}

// countDropped names no key, as the log would keep what was erased.
func (o *Outbox[Tx]) countDropped(ctx context.Context, rows int64, result *RelayResult) {
	if rows > 0 {
		result.Dropped += int(rows)
		o.config.Logger.InfoContext(ctx, "rows of erased keys were dropped from the outbox", "rows", rows)
	}
}

// giveErase fails while a handler holds the erase up. It cancels what waits
// then, which would otherwise start between that handler's end and the next try.
func (o *Outbox[Tx]) giveErase(ctx context.Context, erase *row) (action.Outcome, error) {
	outcome, err := o.execute(ctx, erase.Command)
	if err != nil || outcome != action.TooLate {
		return outcome, err
	}
	cancel := command.Command{
		Operation: command.Cancel, Kind: erase.Kind, Key: erase.Key, Terms: rules.Terms{Tenant: erase.Tenant}, IssuedAt: erase.IssuedAt, Reason: "erased",
	}
	if _, err := o.execute(ctx, cancel); err != nil {
		return "", err
	}
	return "", errStillRuns
}

// giveCancel keeps a cancel's reason from outliving an erase, and an erase from undoing a later cancel.
func (o *Outbox[Tx]) giveCancel(ctx context.Context, r *row) (action.Outcome, error) {
	cancel := r.Command
	if r.behind != nil {
		// It cannot wait, as it may be what stops the handler. It goes under the erase's stamp, because a key
		// takes no schedule from before a cancel that it has forgotten, and the erase makes it forget this one.
		cancel.IssuedAt, cancel.Reason = r.behind.IssuedAt, ""
		if _, err := o.execute(ctx, cancel); err != nil {
			return "", err
		}
		return "", errBehindErase
	}
	if r.eraseFollows {
		cancel.Reason = ""
	}
	if cancel.Reason != "" {
		erasedAt, err := o.erasedAt(ctx, r)
		if err != nil {
			return "", err
		}
		if !r.IssuedAt.After(erasedAt) {
			cancel.Reason = ""
		}
	}
	return o.execute(ctx, cancel)
}

// erasedAt returns the stamp of the newest erase that the row's key remembers, or zero.
func (o *Outbox[Tx]) erasedAt(ctx context.Context, r *row) (time.Time, error) {
	last, err := eventlog.Of(o.scheduler.Store()).Last(ctx, r.Kind, r.Key)
	return last.Timeline.ErasedAt, err
}
