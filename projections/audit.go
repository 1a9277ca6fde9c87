package projections

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/space"
)

const auditReaders = 16

// suspect is a timeline with unsettled actions, whose end may have been removed unseen.
type suspect struct {
	tally *tally
	key   keyHash
	shard uint8
	seq   uint64
}

// keepAuditing makes the figures ready, and then audits after each miss.
func (f *Figures) keepAuditing(ctx context.Context) error {
	for {
		if err := f.projection.Sync(ctx); err != nil {
			return err
		}
		if err := f.audit(ctx); err != nil {
			return fmt.Errorf("unless: check the figures against the log: %w", err)
		}
		select {
		case <-f.doubted:
		case <-ctx.Done():
			return nil
		}
	}
}

// audit drops the suspects whose last known record has left the log. Either the
// timeline went with it, or a newer record is on its way and brings it back.
func (f *Figures) audit(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for _, s := range f.takeSuspects() {
		group.Go(func() error {
			msg, err := space.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
				return engine(f.store).Space().Logs[s.shard].GetMsg(ctx, s.seq)
			})
			if err == nil && msg == nil {
				f.drop(s)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ready, f.auditing = true, false
	return nil
}

func (f *Figures) takeSuspects() (suspects []suspect) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.Max(f.doubts) == 0 {
		return nil
	}
	for _, t := range f.kinds {
		for key, first := range t.timelines {
			if first.seq <= f.doubts[first.shard] && first.anyUnsettled() {
				suspects = append(suspects, suspect{tally: t, key: key, shard: first.shard, seq: first.seq})
			}
		}
	}
	clear(f.doubts)
	f.auditing = true
	// The broker reads a block at a time, so order saves it from reading one twice.
	slices.SortFunc(suspects, func(a, b suspect) int { return cmp.Compare(a.seq, b.seq) })
	return suspects
}

func (f *Figures) drop(s suspect) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if first := s.tally.timelines[s.key]; first != nil && first.seq == s.seq {
		s.tally.forget(s.key)
	}
}
