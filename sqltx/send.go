package sqltx

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/eventlog"
)

// doomedGrace is how long a schedule waits for the later row that cancels or debounces it.
const doomedGrace = time.Minute

var (
	errStale        = errors.New("stale: the stamp is older than the retention or than what the key remembers, so nothing was scheduled")
	errNoOccurrence = errors.New("stale: the series has no occurrence left, so nothing was scheduled")
)

// fate is what came of a row in one pass.
type fate int

const (
	untried fate = iota
	sent
	// unanswered is no fault of the row's, so it is tried again at once.
	unanswered
	// failed may mend, as when storage or the key is full, or the writer's clock is ahead.
	failed
	hopeless
	// dropped is a schedule or a skip whose key was erased after it.
	dropped
)

type delivery struct {
	*row
	fate    fate
	outcome action.Outcome
	problem error
}

func (o *Outbox[Tx]) send(ctx context.Context, d *delivery) {
	if d.unreadable != nil {
		d.fate, d.problem = hopeless, d.unreadable
		if !d.damaged() {
			d.fate = failed
		}
		return
	}
	if d.Operation == command.Schedule && d.eraseFollows {
		d.fate = dropped // If it were sent, it could start before the erase arrives.
		return
	}
	if d.held || d.Operation != command.Cancel && d.behind != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, o.config.SendTimeout)
	defer cancel()
	d.outcome, d.problem = o.give(ctx, d.row)
	switch {
	case d.problem == nil:
		d.fate = sent
	case errors.Is(d.problem, errErased):
		d.fate = dropped
	case errors.Is(d.problem, errStale), errors.Is(d.problem, errNoOccurrence), isOtherTenants(d.problem):
		d.fate = hopeless
	case ctx.Err() != nil || isOutage(d.problem):
		d.fate = unanswered
	default:
		d.fate = failed
	}
}

// isOutage reports whether an error says nothing of the row itself. Such a row was not refused, so starts wait for it.
func isOutage(err error) bool {
	if _, ok := errors.AsType[databaseError](err); ok {
		return true
	}
	outages := []error{nats.ErrConnectionClosed, eventlog.ErrUnknownOutcome, eventlog.ErrBrokerStopped, broker.ErrClosed}
	return retry.Transient(err) || slices.ContainsFunc(outages, func(outage error) bool { return errors.Is(err, outage) })
}

// isOtherTenants reports whether a row was refused because its key belongs to another
// tenant. Tried again, it would take effect at some later day, when that tenant has let the key go.
func isOtherTenants(err error) bool {
	refusal, ok := errors.AsType[*action.InputError](err)
	return ok && refusal.Field == "tenant"
}

func (o *Outbox[Tx]) give(ctx context.Context, r *row) (action.Outcome, error) {
	switch r.Operation {
	case command.Erase:
		return o.giveErase(ctx, r)
	case command.Cancel:
		return o.giveCancel(ctx, r)
	case command.Skip:
		return o.giveSkip(ctx, r)
	case command.Pause, command.Resume:
		return o.execute(ctx, r.Command)
	case command.CancelAll, command.EraseAll:
		return "", o.giveSelector(ctx, r)
	default:
		return o.giveSchedule(ctx, r)
	}
}

func (o *Outbox[Tx]) giveSchedule(ctx context.Context, r *row) (action.Outcome, error) {
	// Full storage refuses a cancel while its schedule is not on the broker. No start waits for a refused row, so the
	// schedule would run if it found room first.
	if err := o.giveAhead(ctx, r.refused); err != nil {
		return "", err
	}
	if err := o.givePausesAhead(ctx, r); err != nil {
		return "", err
	}
	give := o.giveSingle
	if r.Repeats() {
		give = o.giveSeries
	}
	outcome, err := give(ctx, r)
	if err != nil || outcome != action.Stale {
		return outcome, err
	}
	erasedAt, err := o.erasedAt(ctx, r)
	if err != nil {
		return "", err
	}
	if !r.IssuedAt.After(erasedAt) {
		return outcome, errErased
	}
	// Such a declaration is in the history too, where it would pass for one that took effect.
	if r.Repeats() {
		if first, err := firstOccurrence(r.Command); err == nil && first.IsZero() {
			return outcome, errNoOccurrence
		}
	}
	// A busy key soon forgets an action, and then calls even a repeat stale. Its history knows better.
	history, err := o.scheduler.Store().History(ctx, r.Kind, r.Key)
	if err != nil {
		return "", err
	}
	for _, record := range history {
		if slices.ContainsFunc(record.Events, r.made) {
			return action.Duplicate, nil
		}
	}
	return outcome, errStale
}

// giveAhead sends rows before the schedule that they take back. They stay in the outbox, and go again in their turn.
func (o *Outbox[Tx]) giveAhead(ctx context.Context, rows []*row) error {
	for _, r := range rows {
		// A row that is invalid or dropped is reported in its turn, and must not hold the schedule up.
		_, err := o.give(ctx, r)
		if _, invalid := errors.AsType[*action.InputError](err); err != nil && !invalid && !errors.Is(err, errErased) {
			return err
		}
	}
	return nil
}

// made reports whether the event shows that the row has taken effect. For a series or a
// debounce the latest stamp wins, so the event of a later one leaves the row nothing to do either.
func (r *row) made(event action.Event) bool {
	switch {
	case r.Repeats():
		return (event.Type == action.SeriesDeclared || event.Type == action.SeriesRedeclared) && !event.IssuedAt.Before(r.IssuedAt)
	case r.Mode == action.ModeDigest:
		adds := event.Type == action.TaskScheduled || event.Type == action.TaskDebounced
		return adds && event.Item == r.Item && !event.IssuedAt.Before(r.IssuedAt)
	case r.Mode == action.ModeDebounce:
		debounces := event.Type == action.TaskDebounced || event.Type == action.TaskScheduled && event.Mode == action.ModeDebounce
		return debounces && !event.IssuedAt.Before(r.IssuedAt)
	}
	isOwn := event.ActionID == actionID(r.ID, event.Step)
	return event.Type == action.TaskScheduled && isOwn && event.IssuedAt.Equal(r.IssuedAt)
}

func (o *Outbox[Tx]) giveSingle(ctx context.Context, r *row) (action.Outcome, error) {
	if err := o.holdIfDoomed(ctx, r); err != nil {
		return "", err
	}
	return o.execute(ctx, r.Command)
}

// holdIfDoomed lengthens the grace of a schedule that a later row cancels or debounces. After
// an outage it may be overdue, and a worker that has no outbox would start it in the moment between the two.
func (o *Outbox[Tx]) holdIfDoomed(ctx context.Context, r *row) error {
	dueAt := r.DueAt
	if r.MaxWait > 0 {
		dueAt = clock.Sooner(dueAt, r.IssuedAt.Add(r.MaxWait))
	}
	if !r.followed || dueAt.After(o.scheduler.Now().Add(doomedGrace)) {
		return nil
	}
	doomed, err := o.doomed(ctx, r)
	if doomed {
		r.Grace = max(r.Grace, doomedGrace)
		for _, limit := range [...]time.Duration{r.StartWithin, r.GiveUpAfter, r.When.ShortestGap(r.IssuedAt)} {
			if limit > 0 {
				r.Grace = min(r.Grace, limit-1)
			}
		}
	}
	return err
}
