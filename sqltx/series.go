package sqltx

import (
	"context"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

// Skip is [scheduler.Kind.Skip] as a row in tx, stamped as in [Kind.Schedule]. Starts wait for it as for a cancel.
//
// The zero time is refused. The next occurrence depends on the series that the key has
// when the row arrives, so a row that is sent twice could skip two different occurrences.
func (k *Kind[T, Tx]) Skip(ctx context.Context, tx Tx, key string, at time.Time, options ...scheduler.StampOption) (Receipt, error) {
	if at.IsZero() {
		return Receipt{}, input.Refuse("at", "is needed, as an outbox cannot fix which occurrence is the next; scheduler.Preview gives a series' times")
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

// giveSeries keeps an overdue occurrence from starting before the later rows that take it back. It sends the key's skips and
// cancels first. They stay in the outbox, and are sent again in their turn. A longer grace, as a single action gets,
// would last as long as the series, and would make a repeat of the row a different declaration.
func (o *Outbox[Tx]) giveSeries(ctx context.Context, series *row) (action.Outcome, error) {
	if !series.followed {
		return o.execute(ctx, series.Command)
	}
	first, err := firstOccurrence(series.Command)
	if err != nil {
		return "", err
	}
	if first.IsZero() || first.After(o.scheduler.Now().Add(doomedGrace)) {
		return o.execute(ctx, series.Command)
	}
	sequel, err := o.sequelOf(ctx, series, first)
	if err != nil {
		return "", err
	}
	if sequel.replaced {
		return action.Cancelled, nil // None of its occurrences is to run, so it is not sent.
	}
	if err := o.giveAhead(ctx, sequel.overrides); err != nil {
		return "", err
	}
	if sequel.heir != nil {
		return o.execute(ctx, withTimesOf(series, sequel.heir))
	}
	return o.execute(ctx, series.Command)
}

// withTimesOf returns a later declaration as if it had been given in the place of the series whose times it keeps.
// The series then has the times of the first and the payload of the second, and the second's own row changes nothing.
func withTimesOf(series, heir *row) command.Command {
	c, recurrence := heir.Command, *heir.Recurrence
	recurrence.From, recurrence.TimeZone = series.Recurrence.From, series.Recurrence.TimeZone
	c.Recurrence, c.ZoneOfFrom, c.IssuedAt = &recurrence, series.ZoneOfFrom, series.IssuedAt
	return c
}

// firstOccurrence returns the first fire time that the declaration would have on a new key, or zero.
func firstOccurrence(c command.Command) (time.Time, error) {
	declaration, err := checkAtStamp(&c)
	if err != nil {
		return time.Time{}, err
	}
	decision, err := rules.Decide(rules.Timeline{Kind: c.Kind, Key: c.Key}, declaration, c.IssuedAt, forever)
	return decision.Series.NextDueAt, err
}

// sequel is what the key's later rows do to a series.
type sequel struct {
	// overrides has the skips and cancels.
	overrides []*row
	// replaced says that a declaration with times of its own replaces the series before its first occurrence.
	replaced bool
	// heir is the last declaration before the first occurrence that keeps the series' times, or nil.
	heir *row
}

func (o *Outbox[Tx]) sequelOf(ctx context.Context, series *row, first time.Time) (found sequel, err error) {
	var erased bool
	var encoded []byte
	err = o.table.Query(ctx, func(scan driver.Scan) error {
		r := &row{Command: command.Command{Kind: series.Kind, Key: series.Key}}
		if err := scan(r.columns(&r.Payload)...); err != nil {
			return err
		}
		o.decode(r)
		switch {
		case r.unreadable != nil || erased:
		case r.Operation == command.Erase:
			erased = true // It was committed after the batch was read, and no row may overtake it.
		case r.overridesSeries():
			found.overrides = append(found.overrides, r)
		case r.Repeats() && r.IssuedAt.After(series.IssuedAt) && r.IssuedAt.Before(first):
			switch {
			case r.Tenant != "" && series.Tenant != "" && r.Tenant != series.Tenant:
				// It will be refused, as the key is the first tenant's.
			case inherits(r, series) && r.Recurrence.Count > 0 && series.Recurrence.Count == 0:
				// Its count begins at its own stamp, so it cannot be given with the series' start.
			case inherits(r, series):
				found.heir = r
			case !sameTerms(r, series):
				found.replaced = true
			case command.IsEncoded(r.Payload) || command.IsEncoded(series.Payload):
				encoded = r.Payload // It is decoded after the query, as the codec may need a connection too.
			default:
				found.replaced = found.replaced || !command.SamePayload(r.Payload, series.Payload)
			}
		}
		return nil
	}, `
		SELECT `+commandColumns+`, payload FROM unless_outbox
		WHERE kind = $1 AND action_key = $2 AND seq > $3 AND namespace = $4 AND format <= $5 AND NOT parked
		ORDER BY seq LIMIT $6`,
		series.Kind, []byte(series.Key), series.seq, o.scheduler.Namespace(), rowFormat, lookahead)
	found.replaced = found.replaced || encoded != nil && o.payloadDiffers(ctx, series, encoded)
	return found, describe("read the outbox", err)
}

func (r *row) overridesSeries() bool {
	return r.Operation == command.Skip || r.Operation == command.Cancel && r.ID == "" && r.Item == ""
}

// inherits reports whether a later declaration counts from the series' times, and reaches as far as those.
func inherits(r, series *row) bool {
	when := func(r *row) rules.When { return rules.StoredRepeat(*r.Recurrence, r.ZoneOfFrom) }
	until := r.Recurrence.Until
	return when(r).TakesTimesFrom(when(series)) && (until.IsZero() || !until.Before(series.Recurrence.From))
}

// payloadDiffers reports false if it cannot decode both, so that no series is left out on a guess.
func (o *Outbox[Tx]) payloadDiffers(ctx context.Context, series *row, other []byte) bool {
	e := engine.Of(o.scheduler)
	a, errA := e.DecodePayload(ctx, series.Kind, series.Key, series.Payload)
	b, errB := e.DecodePayload(ctx, series.Kind, series.Key, other)
	return errA == nil && errB == nil && !command.SamePayload(a, b)
}

func sameTerms(a, b *row) bool {
	return *a.Recurrence == *b.Recurrence && a.ZoneOfFrom == b.ZoneOfFrom && a.Terms == b.Terms
}
