package timers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/loss"
)

// maxDeleted is the longest list of deleted messages that an audit asks for.
const maxDeleted = 100_000

// damage is what is known to be wrong with a stream. The checkpoint records it, so that the same damage causes only one rebuild.
type damage struct {
	// LostBytes is the broker's own report.
	LostBytes uint64 `json:"lost_bytes,omitempty"`
	// Unreadable is the stream's first message, if the broker counts it but cannot read it. It is never delivered, so it stays first.
	Unreadable uint64 `json:"unreadable,omitempty"`
}

func (d damage) isNew(known damage) bool {
	return d.LostBytes != 0 && d.LostBytes != known.LostBytes || d.Unreadable != 0 && d.Unreadable != known.Unreadable
}

func (s *timerStore) findDamage(ctx context.Context, stream jetstream.Stream) (found damage, err error) {
	state := stream.CachedInfo().State
	if stream.CachedInfo().Config.Replicas > 1 || state.NumDeleted > maxDeleted {
		return found, nil
	}
	first, err := broker.Next(ctx, stream, ">", state.FirstSeq)
	if err != nil {
		return found, err
	}
	info, err := s.ns.Details(ctx, stream)
	if err != nil {
		return found, err
	}
	if state.Msgs > 0 && info.State.FirstSeq == state.FirstSeq && (first == nil || first.Sequence != state.FirstSeq) {
		found.Unreadable = state.FirstSeq
	}
	found.LostBytes = broker.LostBytes(info)
	return found, nil
}

// checkLoaded is for a window that seems to have no page left. The broker passes over a damaged message, but still counts it.
func (s *timerStore) checkLoaded(ctx context.Context, id windowID) error {
	state, subject := s.windows[id], s.subject(id.String())
	info, err := s.Timers.Info(ctx, jetstream.WithSubjectFilter(subject))
	if err != nil || info.State.Subjects[subject] <= state.pages {
		return err
	}
	// Another timekeeper may have added one just now.
	if added, err := broker.Next(ctx, s.Timers, subject, state.loaded+1); err != nil || added != nil {
		state.exhausted = false
		return err
	}
	s.ns.Logger.WarnContext(ctx, "rebuilding timers from the log", "shard", s.shard, "cause", "a message in TIMERS cannot be read")
	return cmp.Or(s.writeCheckpoint(ctx, checkpoint{}), errOvertaken)
}

// checkGap looks at the records before seq that the tail did not get.
func (k *shardKeeper) checkGap(ctx context.Context, after, seq uint64) error {
	if err := k.losses.CheckGap(ctx, k.shard, after+1, seq-1); !errors.Is(err, loss.ErrHeld) {
		return err
	}
	return nil // The hold is stored, and ends this run.
}

// checkEnd finds damage in the log's last records, which no later one shows as a gap.
func (s *timerStore) checkEnd(ctx context.Context, end uint64) error {
	s.mu.Lock()
	seen := s.progress.Seen
	s.mu.Unlock()
	if seen >= end {
		return nil
	}
	switch more, err := s.ns.HasAfter(ctx, s.shard, seen); {
	case err != nil:
		return fmt.Errorf("inspect the log: %w", err)
	case more:
		return nil
	}
	return s.checkGap(ctx, seen, end+1)
}

// rebuildAfterDamage ends the run with no checkpoint, so that the next one finds the page's hints in the log.
func (s *timerStore) rebuildAfterDamage(ctx context.Context, seq uint64, why error) error {
	trouble := fmt.Errorf("sequence %d of TIMERS: %w, so the timers are rebuilt from the log", seq, why)
	s.ns.Health.ReportFor(ctx, 2*auditEvery, health.DamagedRecord, "timers of shard "+strconv.Itoa(s.shard), trouble)
	if err := s.writeCheckpoint(ctx, checkpoint{}); err != nil {
		return err
	}
	return errOvertaken
}
