package sqltx

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/scheduler"
)

// maxPausesAhead is well below what a key remembers, since a schedule is stale once a later pause is forgotten.
const maxPausesAhead = 8

// PauseCountdown is [scheduler.Kind.PauseCountdown] as a row in tx, stamped as in [Kind.Schedule].
// Starts wait for it as for a cancel.
func (k *Kind[T, Tx]) PauseCountdown(
	ctx context.Context, tx Tx, key string, d time.Duration, options ...scheduler.StampOption,
) (Receipt, error) {
	return k.changeCountdown(ctx, tx, command.With(command.Command{Operation: command.Pause, Key: key, For: &d}, options))
}

// ResumeCountdown is [scheduler.Kind.ResumeCountdown] as a row in tx, stamped as in [Kind.Schedule].
func (k *Kind[T, Tx]) ResumeCountdown(
	ctx context.Context, tx Tx, key string, options ...scheduler.StampOption,
) (Receipt, error) {
	return k.changeCountdown(ctx, tx, command.With(command.Command{Operation: command.Resume, Key: key}, options))
}

func (k *Kind[T, Tx]) changeCountdown(ctx context.Context, tx Tx, c command.Command) (Receipt, error) {
	c.Kind, c.PauseOf = k.kind.Name(), rules.OfCountdown
	if err := k.outbox.fix(&c); err != nil {
		return Receipt{}, err
	}
	return k.outbox.write(ctx, tx, &c)
}

func (r *row) isOfCountdown() bool {
	return r.Operation == command.Pause || r.Operation == command.Resume
}

// notePause tells a schedule of a later pause of its key.
func (r *row) notePause(pause *row) {
	isSingle := r.unreadable == nil && r.Operation == command.Schedule && !r.Repeats()
	if isSingle && pause.seq > r.seq {
		r.pauses = append(r.pauses, pause)
		slices.SortFunc(r.pauses, func(a, b *row) int { return cmp.Compare(a.seq, b.seq) })
		r.pauses = r.pauses[:min(len(r.pauses), maxPausesAhead)]
	}
}

// givePausesAhead sends the pauses that follow a schedule before it. After an outage the action may be overdue
// but for those, and a worker that has no outbox would start it before they arrive.
func (o *Outbox[Tx]) givePausesAhead(ctx context.Context, r *row) error {
	if r.MaxWait == 0 && r.DueAt.After(o.scheduler.Now().Add(doomedGrace)) {
		return nil
	}
	return o.giveAhead(ctx, r.pauses)
}
