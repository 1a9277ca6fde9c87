package eventlog

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/timers/hint"
)

// clockSlack is how far behind a timekeeper's clock a worker waits in place.
const clockSlack = time.Second

// probeKeys is how many keys are tried to find one of a given shard.
const probeKeys = 4096

var errHintAhead = errors.New("the hint is ahead of this process's clock or view of the log")

// ResolveHint finds out whether a hint's timeline has something due, and returns the record if so. It is more than a read: it
// sleeps up to a second for a hint that is early, and writes an upkeep if only a write can show that the read was current.
//
// A hint may be dropped only on proof that it is needless, as nothing else would wake its timeline. A result of not due with no
// error is that proof. After an error the caller must keep the hint.
func (s *Store) ResolveHint(ctx context.Context, h hint.Hint, trustCache bool) (record Record, due bool, err error) {
	at := Address{shard: s.shards[h.Shard], name: h.Name}
	if !h.Upkeep {
		if err := s.losses.Allow(ctx, h.Shard); err != nil {
			return Record{}, false, err
		}
	}
	found := false
	if trustCache {
		record, found = s.recall(at, h.Seq)
	}
	if !found {
		if record, err = s.Read(ctx, at, h.Seq); err != nil {
			return Record{}, false, err
		}
	}
	if record.Seq < h.Seq {
		if gone, err := s.CheckMissing(ctx, at, h); err != nil || gone && record.Seq == 0 {
			return record, false, err
		}
	}
	wake := record.wakes.Run
	if h.Upkeep {
		wake = record.wakes.Upkeep
	}
	wakeAt := time.Unix(0, wake)
	switch early := wakeAt.Sub(s.clock.Now()); {
	case record.Seq == 0:
		return record, false, s.proveRemoved(ctx, at, h)
	case h.Upkeep && record.Seq >= h.Seq && record.upkeepAt().IsZero():
		return record, false, nil // The first release also asked for a wake when a retention ended.
	case wake != 0 && early <= 0:
		return record, true, nil
	case record.Seq < h.Seq:
		// The read is stale, or the log has lost its end. A write tells which, and brings hints of its own.
		_, _, err = s.ExecuteAfter(ctx, record, rules.Upkeep{})
		return record, false, err
	case record.Seq > h.Seq || wake != h.At:
		return record, false, nil
	case early <= clockSlack:
		return record, true, clock.Sleep(ctx, s.clock, wakeAt)
	default:
		return record, false, errHintAhead
	}
}

// CheckMissing holds the shard if nothing explains why a hint's record is gone. It reports whether it is known to be gone for good.
func (s *Store) CheckMissing(ctx context.Context, at Address, h hint.Hint) (gone bool, err error) {
	if floor, err := s.recentFloor(ctx, at.shard); err != nil || h.Seq < floor {
		return true, err
	}
	// The read was stale if the timeline has a later record by now, as after an erase.
	err = s.losses.CheckHint(ctx, h.Shard, h.Seq, func(ctx context.Context) (bool, error) {
		floor, err := s.Floor(ctx, h.Shard)
		if err != nil || h.Seq < floor.Seq {
			return true, err
		}
		last, err := s.lastMessage(ctx, at)
		return last != nil && last.Sequence >= h.Seq, err
	})
	if err != nil {
		return false, err
	}
	return s.losses.Accepted(ctx, h.Shard, h.Seq)
}

// proveRemoved needs one answer that shows both the subject empty and the
// stream past the hint. "Not found" alone could come from a replica that lags.
func (s *Store) proveRemoved(ctx context.Context, at Address, h hint.Hint) error {
	switch records, end, err := s.Count(ctx, at); {
	case err != nil:
		return err
	case records > 0:
		return errHintAhead
	case end < h.Seq:
		return s.proveLost(ctx, h)
	}
	return nil
}

// proveLost tells a log that has lost its end, as after a restore, from a stale view of it. It writes a record: if that gets a
// sequence no higher than the hint's, the end is lost. The hint has only its key's hash, so the write is an upkeep of some other
// key of the shard, which is harmless.
func (s *Store) proveLost(ctx context.Context, h hint.Hint) error {
	for n := range probeKeys {
		if key := "probe-" + strconv.Itoa(n); s.Locate(h.Kind(), key).number == h.Shard {
			written, _, err := s.Execute(ctx, h.Kind(), key, rules.Upkeep{})
			if err != nil || written.Seq <= h.Seq {
				return err
			}
			break
		}
	}
	return errHintAhead
}

// LeaseUntil reads when the lease of the attempt on a hint's timeline lapses. It returns the zero time if none is running.
func (s *Store) LeaseUntil(ctx context.Context, h hint.Hint) (time.Time, error) {
	if h.Shard < 0 || h.Shard >= len(s.shards) {
		return time.Time{}, nil
	}
	record, err := s.Read(ctx, Address{shard: s.shards[h.Shard], name: h.Name}, h.Seq)
	if s.ReportUnreadable(ctx, err) {
		err = nil
	}
	return record.Timeline.LeaseUntil(), err
}
