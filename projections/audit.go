package projections

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/eventlog"
)

const auditReaders = 16

// candidate is a timeline with unsettled actions, whose end may have been removed unseen.
type candidate struct {
	tally *tally
	key   keyHash
	shard uint8
	seq   uint64
}

// keepAuditing makes the stats ready, and then audits after each miss.
func (st *Stats) keepAuditing(ctx context.Context) error {
	for {
		if err := st.projection.Sync(ctx); err != nil {
			return err
		}
		if err := st.audit(ctx); err != nil {
			return fmt.Errorf("unless: check the stats against the log: %w", err)
		}
		select {
		case <-st.auditDue:
		case <-ctx.Done():
			return nil
		}
	}
}

// audit drops the candidates whose last known record has left the log. Either the
// timeline went with it, or a newer record is on its way and brings it back.
func (st *Stats) audit(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	floors := make([]uint64, st.store.Shards())
	candidates := st.takeCandidates()
	for shard := range floors {
		floor, err := eventlog.Of(st.store).ReadersFloor(ctx, shard)
		if err != nil {
			return err
		}
		floors[shard] = floor
	}
	for _, c := range candidates {
		if c.seq < floors[c.shard] {
			st.drop(c)
			continue
		}
		group.Go(func() error {
			stored, err := eventlog.Of(st.store).IsStored(ctx, int(c.shard), c.seq)
			if err == nil && !stored {
				st.drop(c)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.ready, st.auditing = true, false
	return nil
}

func (st *Stats) takeCandidates() (candidates []candidate) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if slices.Max(st.auditThrough) == 0 {
		return nil
	}
	for _, t := range st.kinds {
		for key, first := range t.timelines {
			if first.seq <= st.auditThrough[first.shard] && first.anyUnsettled() {
				candidates = append(candidates, candidate{tally: t, key: key, shard: first.shard, seq: first.seq})
			}
		}
	}
	clear(st.auditThrough)
	st.auditing = true
	// The broker reads a block at a time, so order saves it from reading one twice.
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.seq, b.seq) })
	return candidates
}

func (st *Stats) drop(c candidate) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if first := c.tally.timelines[c.key]; first != nil && first.seq == c.seq {
		c.tally.drop(c.key, eventlog.Of(st.store).Now())
	}
}
