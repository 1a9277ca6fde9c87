package sqltx

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

// Skip is [scheduler.Kind.Skip] as a row in tx, stamped as in [Kind.Schedule]. Like a cancel, it can arrive too late.
//
// The zero time is refused. The next occurrence depends on the series that the key has
// when the row arrives, so a repeat could skip another than the first arrival did.
func (k *Kind[T, Tx]) Skip(ctx context.Context, tx Tx, key string, at time.Time, options ...scheduler.StampOption) (Receipt, error) {
	if at.IsZero() {
		return Receipt{}, rules.Refuse("at", "is needed, as an outbox cannot fix which occurrence is the next; scheduler.Preview gives a series' times")
	}
	c := command.With(command.Command{Operation: command.Skip, Kind: k.kind.Name(), Key: key, DueAt: at.UTC()}, options)
	if err := k.outbox.fix(&c); err != nil {
		return Receipt{}, err
	}
	return k.outbox.write(ctx, tx, &c)
}

// giveSkip keeps a skip from outliving an erase, after which it would apply to the key's next series.
func (o *Outbox[Tx]) giveSkip(ctx context.Context, r *row) (action.Outcome, error) {
	erasedAt, err := o.erasedAt(ctx, r)
	if err != nil {
		return "", err
	}
	if !r.IssuedAt.After(erasedAt) {
		return "", errErased
	}
	return o.execute(ctx, r.Command)
}

// sendOverridesFirst sends the later rows that skip, cancel or replace an overdue series, whose occurrence could
// otherwise start before they arrive. They stay in the outbox, and are sent again in their turn.
// A longer grace would not do here: it would last as long as the series, and make a repeat a different declaration.
func (o *Outbox[Tx]) sendOverridesFirst(ctx context.Context, series *row) error {
	if !series.followed {
		return nil
	}
	first, err := rules.Repeat(*series.Recurrence).Preview(series.IssuedAt, 1)
	if err != nil || len(first) == 0 || first[0].After(o.scheduler.Now().Add(doomedGrace)) {
		return err
	}
	overrides, err := o.overrides(ctx, series)
	if err != nil {
		return err
	}
	for _, r := range overrides {
		// A row that is refused or dropped is reported in its turn, and must not hold the series up.
		_, err := o.give(ctx, r)
		if _, refused := errors.AsType[*action.InputError](err); err != nil && !refused && !errors.Is(err, errErased) && !errors.Is(err, errStale) {
			return err
		}
	}
	return nil
}

// overrides returns the key's later skips and cancels, and then its newest declaration if the series has been changed.
func (o *Outbox[Tx]) overrides(ctx context.Context, series *row) (overrides []*row, err error) {
	var newest *row
	var changed, erased bool
	err = o.db.Query(ctx, func(scan driver.Scan) error {
		r := &row{Command: command.Command{Kind: series.Kind, Key: series.Key}}
		var column []byte
		if err := scan(&column, &r.Payload); err != nil {
			return err
		}
		switch _, r.unreadable = decode(column, &r.Command); {
		case r.unreadable != nil || erased:
		case r.Operation == command.Erase:
			erased = true // It was committed after the batch was read, and no row may overtake it.
		case r.Operation == command.Skip, r.Operation == command.Cancel && r.ID == "":
			overrides = append(overrides, r)
		case r.Repeats() && r.IssuedAt.After(series.IssuedAt):
			changed = changed || !sameSeries(r, series)
			if newest == nil || r.IssuedAt.After(newest.IssuedAt) {
				newest = r
			}
		}
		return nil
	}, `
		SELECT command, payload FROM unless_outbox
		WHERE kind = $1 AND action_key = $2 AND seq > $3 AND namespace = $4 AND format BETWEEN $5 AND $6 AND NOT parked
		ORDER BY seq LIMIT $7`,
		series.Kind, []byte(series.Key), series.seq, o.scheduler.Namespace(), format, laterFormat, lookahead)
	if changed {
		overrides = append(overrides, newest)
	}
	return overrides, describe("read the outbox", err)
}

func sameSeries(a, b *row) bool {
	return *a.Recurrence == *b.Recurrence && bytes.Equal(a.Payload, b.Payload) &&
		a.Grace == b.Grace && a.StartWithin == b.StartWithin && a.GiveUpAfter == b.GiveUpAfter
}
