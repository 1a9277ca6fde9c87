package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/space"
)

// keptRecords is how far back the history of a remembered action outlives the retention.
const keptRecords = 64

// planSweep decides whether this record asks for old ones to be removed, or when one should.
func (r *Record) planSweep(previous *Record, command rules.Command, outcome action.Outcome, retention time.Duration) {
	due := func(t time.Time) bool { return !t.IsZero() && !t.After(r.At) }
	_, upkeep := command.(rules.Upkeep)
	wanted := r.Timeline.Empty() || due(previous.SweepAt) || due(previous.Timeline.ForgetsAt(retention))
	switch {
	case outcome == action.Erased || wanted && upkeep:
		r.Sweeps = true
	case wanted:
		r.SweepAt = r.At // A caller should not wait for it.
	case previous.SweepAt.IsZero() && r.Number%keptRecords == 0:
		r.SweepAt = r.At.Add(retention)
	default:
		r.SweepAt = previous.SweepAt
	}
}

// sweep removes the records that a stored record has no more use for. No later
// state can need them either, and every removal is bounded by its sequence.
func (s *Store) sweep(ctx context.Context, at address, record Record) (err error) {
	if !record.Sweeps {
		return nil
	}
	log := s.space.Logs[at.number]
	switch {
	case record.Timeline.Empty():
		at.cache.drop(at.name)
		err = space.PurgeThrough(ctx, log, at.subject(), record.Seq)
	case slices.ContainsFunc(record.Events, func(e action.Event) bool { return e.Type == action.TimelineErased }):
		err = space.PurgeThrough(ctx, log, at.subject(), record.Prev)
	default:
		err = s.trim(ctx, log, at, record)
	}
	if err != nil {
		return fmt.Errorf("unless: the command was recorded, but old records are not yet removed: %w", err)
	}
	return nil
}

// trim removes the history that has outlived the retention, oldest first.
func (s *Store) trim(ctx context.Context, log jetstream.Stream, at address, last Record) error {
	horizon := last.At.Add(-s.Retention())
	// Up to the first record that stays, one purge does the work of many deletes.
	var purgeThrough uint64
	anyKept := false
	for seq := uint64(0); ; {
		msg, err := space.Next(ctx, log, at.subject(), seq+1)
		if err != nil {
			return err
		}
		if msg == nil || msg.Sequence >= last.Seq {
			break
		}
		old, err := decode(at.number, msg.Sequence, msg.Header, msg.Data)
		if err != nil {
			return err
		}
		if seq = old.Seq; !old.At.Before(horizon) {
			break
		}
		switch {
		case last.keeps(old):
			anyKept = true
		case !anyKept:
			purgeThrough = seq
		default:
			if err := deleteRecord(ctx, log, seq); err != nil {
				return err
			}
		}
	}
	return space.PurgeThrough(ctx, log, at.subject(), purgeThrough)
}

func (r Record) keeps(old Record) bool {
	remembered := func(e action.Event) bool { return r.Timeline.PayloadSeq(e.ActionID) != 0 }
	return slices.Contains(r.Timeline.Needs(), old.Seq) ||
		r.Number-old.Number <= keptRecords && slices.ContainsFunc(old.Events, remembered)
}

func deleteRecord(ctx context.Context, log jetstream.Stream, seq uint64) error {
	err := retry.Do(ctx, func(ctx context.Context) error { return log.DeleteMsg(ctx, seq) })
	if err == nil {
		return nil
	}
	// Another process may have been sweeping too.
	still, readErr := space.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return log.GetMsg(ctx, seq) })
	if readErr == nil && still == nil {
		return nil
	}
	return err
}
