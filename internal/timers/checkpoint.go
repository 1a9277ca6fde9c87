package timers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/labels/index"
	"github.com/unless/unless/internal/loss"
)

// checkpointFormat was 1 while due hints could also be in a stream READY. They are found again by a rebuild.
const checkpointFormat = 2

// errOvertaken says that another timekeeper, or a repair, has written the checkpoint.
var errOvertaken = errors.New("the checkpoint was changed by another process")

// checkpoint says that every hint of the records up to Seq is in TIMERS or DUE,
// or is needless. The other fields show whether those streams are still the ones that hold those hints.
type checkpoint struct {
	Format int    `json:"v"`
	Seq    uint64 `json:"seq"`
	loss.Extent
	Timers span `json:"timers"`
	Due    span `json:"due"`
	// Labels says that the index has every record up to Seen, which package index reads here.
	Labels labelSpan `json:"labels"`
	// Held says that hints were dropped because the shard was held, so it is not to be trusted once that is released.
	Held bool `json:"held,omitempty"`
}

// span has the sequence that a stream was made with, and the last that it acknowledged.
type span struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	damage
}

type labelSpan struct {
	index.State
	damage
}

func (s span) within(stream jetstream.Stream) bool {
	info := stream.CachedInfo()
	return s.First == info.Config.FirstSeq && s.Last <= info.State.LastSeq
}

// openCheckpoint reads the checkpoint. If it cannot be trusted, the shard's timers are rebuilt from the log.
func (s *timerStore) openCheckpoint(ctx context.Context) error {
	stored, revision, err := s.loadCheckpoint(ctx)
	if err != nil {
		return err
	}
	s.saved, s.revision = stored.checkpoint, revision
	s.held, s.rebuilding = stored.held, stored.rebuildCause != ""
	s.catchUpTo = stored.logEnd
	if stored.rebuildCause == "" {
		return nil
	}
	if stored.logEnd > 0 && stored.checkpoint != (checkpoint{}) {
		s.ns.Logger.WarnContext(ctx, "rebuilding timers from the log", "shard", s.shard, "cause", stored.rebuildCause)
	}
	timers := stored.Timers.CachedInfo()
	labels := stored.Labels.CachedInfo()
	err = s.writeCheckpoint(ctx, checkpoint{
		Format: checkpointFormat, Extent: loss.Extent{WholeFrom: 1},
		Timers: span{First: timers.Config.FirstSeq, damage: stored.timersDamage},
		Due:    span{First: stored.Due.CachedInfo().Config.FirstSeq, damage: stored.dueDamage},
		Labels: labelSpan{index.NewState(labels), stored.labelsDamage},
	})
	if err == nil && labels.State.Msgs > 0 {
		err = s.Labels.Purge(ctx, s.shard, labels.State.LastSeq)
	}
	if err != nil || timers.State.Msgs == 0 {
		return err
	}
	// This bound is from before the new checkpoint, so it spares all that is written after it.
	return broker.PurgeThrough(ctx, s.Timers, s.subject(">"), timers.State.LastSeq)
}

// inspection is a stored checkpoint beside the streams as they are now.
type inspection struct {
	broker.Derived
	checkpoint   checkpoint
	logEnd       uint64
	held         bool
	timersDamage damage
	dueDamage    damage
	labelsDamage damage
	// rebuildCause says why the checkpoint cannot be trusted, or is empty.
	rebuildCause string
}

func (s *timerStore) loadCheckpoint(ctx context.Context) (found inspection, revision uint64, err error) {
	// The streams are looked at last, so that they cannot seem to be behind the checkpoint.
	brief, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	value, revision, loadErr := kv.Load(brief, s.Checkpoints, broker.CheckpointKey(s.shard))
	if found.Derived, err = s.ns.Provide(ctx); err != nil {
		return found, 0, err
	}
	if loadErr != nil {
		return found, 0, fmt.Errorf("read the checkpoint: %w", loadErr)
	}
	log := s.Logs[s.shard]
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) { return log.Info(ctx) })
	if err != nil {
		return found, 0, fmt.Errorf("inspect the log: %w", err)
	}
	found.logEnd = info.State.LastSeq

	// A checkpoint that is ahead of the log is the evidence of a loss, so this comes before it can be replaced.
	err = s.losses.Check(ctx, s.shard)
	found.held = errors.Is(err, loss.ErrHeld)
	if err != nil && !found.held {
		return found, 0, err
	}
	if found.timersDamage, err = s.findDamage(ctx, found.Timers); err != nil {
		return found, 0, fmt.Errorf("inspect TIMERS: %w", err)
	}
	if found.dueDamage, err = s.findDamage(ctx, found.Due); err != nil {
		return found, 0, fmt.Errorf("inspect DUE: %w", err)
	}
	if found.labelsDamage, err = s.findDamage(ctx, found.Labels); err != nil {
		return found, 0, fmt.Errorf("inspect LABELS: %w", err)
	}

	c := &found.checkpoint
	switch {
	case json.Unmarshal(value, c) != nil || c.Format != checkpointFormat:
		found.rebuildCause = "there is no checkpoint of the present format"
	case !c.Timers.within(found.Timers):
		found.rebuildCause = "TIMERS is not as the checkpoint left it"
	case !c.Due.within(found.Due):
		found.rebuildCause = "DUE is not as the checkpoint left it"
	case found.timersDamage.isNew(c.Timers.damage):
		found.rebuildCause = "TIMERS is damaged"
	case found.dueDamage.isNew(c.Due.damage):
		found.rebuildCause = "DUE is damaged"
	case !c.Labels.Within(found.Labels.CachedInfo()):
		found.rebuildCause = "LABELS is not as the checkpoint left it"
	case found.labelsDamage.isNew(c.Labels.damage):
		found.rebuildCause = "LABELS is damaged"
	case c.Held && !found.held:
		found.rebuildCause = "the shard was held"
	case c.Seen > found.logEnd:
		found.rebuildCause = "the checkpoint is ahead of the log"
	case c.SeenAt != 0:
		// A log that lost its end uses those sequences again.
		msg, err := broker.Next(ctx, log, ">", c.Seen)
		if err != nil {
			return found, 0, fmt.Errorf("inspect the log: %w", err)
		}
		if msg != nil && msg.Sequence == c.Seen && msg.Time.UnixNano() != c.SeenAt {
			found.rebuildCause = "the log has another record where the checkpoint stopped"
		}
	}
	return found, revision, nil
}

// audit ends the run if its checkpoint was overtaken or no longer holds.
func (s *timerStore) audit(ctx context.Context) error {
	stored, revision, err := s.loadCheckpoint(ctx)
	switch {
	case err != nil:
		return err
	case revision != s.revision || stored.rebuildCause != "" || stored.held != s.held:
		return errOvertaken
	}
	if err := s.checkEnd(ctx, stored.logEnd); err != nil {
		return err
	}
	return s.list(ctx)
}

func (s *timerStore) saveCheckpoint(ctx context.Context, reached checkpoint) error {
	if reached.Seq <= s.saved.Seq && reached.Seen <= s.saved.Seen {
		return nil
	}
	s.mu.Lock()
	reached.Timers = s.progress.Timers
	s.mu.Unlock()
	return s.writeCheckpoint(ctx, reached)
}

func (s *timerStore) writeCheckpoint(ctx context.Context, c checkpoint) error {
	c.Held = s.held
	value, err := json.Marshal(c)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	revision, err := kv.Swap(ctx, s.Checkpoints, broker.CheckpointKey(s.shard), value, s.revision)
	switch {
	case retry.Conflict(err):
		return errOvertaken
	case err != nil:
		return fmt.Errorf("write the checkpoint: %w", err)
	}
	s.saved, s.revision = c, revision
	return nil
}
