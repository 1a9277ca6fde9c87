package guard

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
	"github.com/unless/unless/internal/rules"
)

const lateAtOnce = 32

// ApplyLate is the timekeeper's check. It applies the operations of some labels to the schedules of a shard that have
// arrived with them.
func (g *Guard) ApplyLate(ctx context.Context, shard int, arrived map[rules.Label][]index.Stamped) error {
	var labels, keys errgroup.Group
	labels.SetLimit(lateAtOnce)
	keys.SetLimit(lateAtOnce)
	for label, records := range arrived {
		labels.Go(func() error {
			holder, err := g.ReadOperations(ctx, label, 0)
			if err != nil {
				return g.passOver(ctx, err)
			}
			ops := holder.Timeline.Operations
			for _, r := range records {
				if mayCover(ops, r) {
					keys.Go(func() error { return g.passOver(ctx, g.applyToOne(ctx, shard, r.Entry, ops)) })
				}
			}
			return nil
		})
	}
	return errors.Join(labels.Wait(), keys.Wait())
}

func mayCover(ops []rules.Operation, r index.Stamped) bool {
	return slices.ContainsFunc(ops, func(o rules.Operation) bool {
		return o.Selects(r.Kind()) && !r.Stamp.After(o.IssuedAt)
	})
}

func (g *Guard) applyToOne(ctx context.Context, shard int, e index.Entry, ops []rules.Operation) error {
	last, err := g.ReadIndexed(ctx, g.log.Named(shard, e.Name), e.Seq)
	if err != nil || last.Seq == 0 {
		return err
	}
	_, err = g.Enforce(ctx, last, ops, []uint64{e.Seq})
	return err
}

// passOver reports and drops an error that no retry would mend, as one key must not stop a shard's timers.
// Its claim is still checked.
func (g *Guard) passOver(ctx context.Context, err error) error {
	if _, refused := errors.AsType[rulesError](err); refused {
		g.log.Namespace().Logger.WarnContext(ctx, "an operation could not be applied to a late schedule", "error", err)
		return nil
	}
	if g.log.ReportUnreadable(ctx, err) {
		return nil
	}
	return err
}

// AppliedThrough returns the record through which a shard's timekeeper has applied operations, or 0 if that is not known.
func (g *Guard) AppliedThrough(ctx context.Context, shard int) (uint64, error) {
	err := g.log.Losses().Allow(ctx, shard)
	if errors.Is(err, loss.ErrHeld) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return g.index.Applied(ctx, shard)
}
