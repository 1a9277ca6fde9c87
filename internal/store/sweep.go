package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/space"
)

const (
	// keptRecords is how far back the history of a remembered action outlives the retention.
	keptRecords = 64
	// maxLinks is the longest history that is removed record by record. It takes in 25 failed attempts.
	maxLinks = 2 * keptRecords
	// linksPatience is less than a machine takes to come back from a power cut.
	linksPatience = 10 * time.Second
)

// planSweep decides whether this record asks for old ones to be removed, or when one should.
func (r *Record) planSweep(previous *Record, command rules.Command, outcome action.Outcome, retention time.Duration) {
	due := func(t time.Time) bool { return !t.IsZero() && !t.After(r.At) }
	_, upkeep := command.(rules.Upkeep)
	wanted := r.Timeline.Empty() || due(previous.SweepAt) || due(previous.Timeline.ForgetsAt(retention))
	switch {
	case outcome == action.Erased && r.endsHistory() || wanted && upkeep:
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
func (s *Store) sweep(ctx context.Context, at address, record Record) error {
	if !record.Sweeps {
		return nil
	}
	if record.Timeline.Empty() {
		at.cache.drop(at.name)
	}
	if s.sweepByLinks(ctx, at, record) {
		return nil
	}
	if err := s.sweepBySubject(ctx, at, record); err != nil {
		return fmt.Errorf("unless: the command was recorded, but old records are not yet removed: %w", err)
	}
	return nil
}

// sweepByLinks deletes from a short history record by record, oldest first, and reports whether that surely did it all.
func (s *Store) sweepByLinks(ctx context.Context, at address, last Record) (done bool) {
	// A delete names only a sequence, which a log that has lost its end gives to another key. So it is sent
	// once, soon after the read, and never where it would wait for a broker that is away.
	ctx, cancel := context.WithTimeout(ctx, linksPatience)
	defer cancel()
	conn := s.space.Conn
	reconnects := conn.Stats().Reconnects
	remove := func(seq uint64) error {
		if !conn.IsConnected() || conn.Stats().Reconnects != reconnects {
			return nats.ErrDisconnected
		}
		return s.space.Logs[at.number].DeleteMsg(ctx, seq)
	}

	needless, staying, ok := s.followLinks(ctx, last)
	if !ok {
		return false
	}
	for _, seq := range slices.Backward(needless) {
		// Another process may be sweeping too. The count below finds a record that is still there.
		if err := remove(seq); err != nil && !errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
			return false
		}
	}
	// An earlier sweep may have left records behind a gap. With the last record gone, one of those would be the state.
	if left, end, err := s.count(ctx, at); err != nil || end < last.Seq || left > staying {
		return false
	}
	return !last.Timeline.Empty() || remove(last.Seq) == nil
}

// followLinks sorts the records from the last one back to the first or to a gap. The last is among those that stay.
func (s *Store) followLinks(ctx context.Context, last Record) (needless []uint64, staying uint64, ok bool) {
	horizon := last.At.Add(-s.Retention())
	for seq, links := last.Seq, 0; seq != 0; links++ {
		// Even the last is read: after a restore, its sequence may be another key's.
		old, err := s.at(ctx, last, seq)
		switch {
		case err != nil || links == maxLinks || seq == last.Seq && old.Op != last.Op:
			return nil, 0, false
		case old.Seq == 0:
		case seq != last.Seq && (last.endsHistory() || old.At.Before(horizon) && !last.keeps(old)):
			needless = append(needless, seq)
		default:
			staying++
		}
		seq = old.Prev
	}
	return needless, staying, true
}

// sweepBySubject copes with any history. But a search or purge by subject visits every block from the key's
// first record to its last, while the shard's writes wait, and after a retention that is the whole log.
func (s *Store) sweepBySubject(ctx context.Context, at address, last Record) error {
	log := s.space.Logs[at.number]
	switch {
	case last.Timeline.Empty():
		return space.PurgeThrough(ctx, log, at.subject(), last.Seq)
	case last.endsHistory():
		return space.PurgeThrough(ctx, log, at.subject(), last.Prev)
	default:
		return s.trim(ctx, log, at, last)
	}
}

// endsHistory reports whether no record before this one is to stay.
func (r Record) endsHistory() bool {
	return r.Timeline.Empty() || slices.ContainsFunc(r.Events, func(e action.Event) bool { return e.Type == action.TimelineErased })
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
