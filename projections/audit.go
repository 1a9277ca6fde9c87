package projections

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/broker"
)

const auditReaders = 16

// suspect is a timeline with unsettled actions, whose end may have been removed unseen.
type suspect struct {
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
		case <-st.doubted:
		case <-ctx.Done():
			return nil
		}
	}
}

// audit drops the suspects whose last known record has left the log. Either the
// timeline went with it, or a newer record is on its way and brings it back.
func (st *Stats) audit(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	floors := make([]uint64, st.store.Shards())
	suspects := st.takeSuspects()
	for shard := range floors {
		floor, err := engine(st.store).ReadersFloor(ctx, shard)
		if err != nil {
			return err
		}
		floors[shard] = floor
	}
	for _, s := range suspects {
		if s.seq < floors[s.shard] {
			st.drop(s)
			continue
		}
		group.Go(func() error {
			msg, err := broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
				return engine(st.store).Namespace().Logs[s.shard].GetMsg(ctx, s.seq)
			})
			if err == nil && msg == nil {
				st.drop(s)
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

func (st *Stats) takeSuspects() (suspects []suspect) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if slices.Max(st.doubts) == 0 {
		return nil
	}
	for _, t := range st.kinds {
		for key, first := range t.timelines {
			if first.seq <= st.doubts[first.shard] && first.anyUnsettled() {
				suspects = append(suspects, suspect{tally: t, key: key, shard: first.shard, seq: first.seq})
			}
		}
	}
	clear(st.doubts)
	st.auditing = true
	// The broker reads a block at a time, so order saves it from reading one twice.
	slices.SortFunc(suspects, func(a, b suspect) int { return cmp.Compare(a.seq, b.seq) })
	return suspects
}

func (st *Stats) drop(s suspect) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if first := s.tally.timelines[s.key]; first != nil && first.seq == s.seq {
		s.tally.forget(s.key)
	}
}
