package eventlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

// staleReads is how often a read is repeated that is older than a record known to exist.
const staleReads = 6

// ErrNotFound says that an action or its payload is not, or no longer, remembered.
var ErrNotFound = errors.New("unless: no such action is remembered")

// ErrStaleRead says that a read gave less than the log is known to have. A later one may do better.
var ErrStaleRead = errors.New("a timeline was read from before records that its log has")

// Last returns a timeline's newest record, without what has outlived the retention.
// Its Seq is 0 if the timeline remembers nothing.
func (s *Store) Last(ctx context.Context, kind, key string) (Record, error) {
	last, err := s.LastWhole(ctx, kind, key)
	if err != nil || last.Seq == 0 {
		return last, err
	}
	return last.Visible(&last, s.Horizon()), nil
}

// LastWhole is [Store.Last] with all of the record's events.
func (s *Store) LastWhole(ctx context.Context, kind, key string) (Record, error) {
	if err := rules.Validate(kind, key, rules.Upkeep{}, s.clock.Now()); err != nil {
		return Record{}, err
	}
	at := s.Locate(kind, key)
	last, err := s.ReadKey(ctx, at, kind, key, 0)
	if err != nil {
		return Record{}, err
	}
	last.Timeline = last.Timeline.AsOf(s.Now(), s.Horizon())
	last.Timeline.Tombstones = nil // They only turn schedules away.
	if last.Timeline.Empty() {
		return Blank(at, kind, key), nil
	}
	return last, nil
}

// ReadAt returns the record at seq on the same timeline as near. Its Seq is 0 if there is none.
func (s *Store) ReadAt(ctx context.Context, near Record, seq uint64) (Record, error) {
	if seq == 0 {
		return Record{}, nil
	}
	at := s.AddressOf(&near)
	msg, err := at.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return at.log.GetMsg(ctx, seq)
	})
	if err != nil {
		return Record{}, fmt.Errorf("unless: read a record: %w", err)
	}
	if msg == nil || msg.Subject != at.Subject() {
		return Record{}, nil
	}
	record, err := Decode(at.number, msg.Sequence, msg.Header, msg.Data)
	record.learnKey(near.Timeline.Key)
	return record, err
}

// ReadKey is [Store.Read] for a caller that knows the kind, and the key unless it has only an anonymous record.
func (s *Store) ReadKey(ctx context.Context, at Address, kind, key string, known uint64) (Record, error) {
	record, err := s.Read(ctx, at, known)
	record.learnKey(key)
	switch {
	case err != nil:
		return Record{}, err
	case record.Seq == 0:
		record = Blank(at, kind, key)
		record.absent = true
	case key != "" && record.Timeline.Key != key:
		return Record{}, &UnreadableError{why: fmt.Errorf("%w: it belongs to another key", ErrDamaged), shard: at.number, seq: record.Seq}
	}
	return record, nil
}

// Read returns a timeline's last record. One that lies below the floor has only its
// sequence and key left, which the next write needs.
func (s *Store) Read(ctx context.Context, at Address, known uint64) (Record, error) {
	record, err := s.readStored(ctx, at, known)
	if err != nil || record.Seq == 0 || !record.At.Before(s.Horizon()) {
		return record, err
	}
	floor, err := s.recentFloor(ctx, at.shard)
	if err != nil || record.Seq >= floor {
		return record, err
	}
	// A carry comes before its floor, so only a read after the floor's shows that there was none.
	if record, err = s.readStored(ctx, at, record.Seq); err != nil || record.Seq == 0 || record.Seq >= floor {
		return record, err
	}
	gone := Blank(at, record.Timeline.Kind, record.Timeline.Key)
	gone.Seq = record.Seq
	return gone, nil
}

// readStored asks the broker for the last record. It gives a lagging replica a moment to reach known.
func (s *Store) readStored(ctx context.Context, at Address, known uint64) (Record, error) {
	var backoff retry.Backoff
	for tries := 1; ; tries++ {
		msg, err := s.lastMessage(ctx, at)
		if err != nil {
			return Record{}, err
		}
		if msg == nil {
			at.cache.drop(at.name)
			return Record{}, nil
		}
		if msg.Sequence < known {
			if tries < staleReads && backoff.Wait(ctx) == nil {
				continue
			}
			at.cache.drop(at.name)
		}
		record, err := Decode(at.number, msg.Sequence, msg.Header, msg.Data)
		if err == nil {
			at.cache.put(at.name, &record, msg.Data, rests(&record, false))
		}
		return record, err
	}
}

func (s *Store) lastMessage(ctx context.Context, at Address) (*jetstream.RawStreamMsg, error) {
	msg, err := at.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return at.log.GetLastMsgForSubject(ctx, at.Subject())
	})
	if err != nil {
		return nil, fmt.Errorf("unless: read a timeline: %w", err)
	}
	return msg, nil
}

// Count returns how many records a timeline has and where its shard ends, from one answer of the broker.
func (s *Store) Count(ctx context.Context, at Address) (records, end uint64, err error) {
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return at.log.Info(ctx, jetstream.WithSubjectFilter(at.Subject()))
	})
	if err != nil {
		return 0, 0, err
	}
	return info.State.Subjects[at.Subject()], info.State.LastSeq, nil
}

// get makes one read. A replicated stream's reads wait in the broker's one queue for all requests. If more were
// sent than it can answer in time, each would be sent again, and the queue would never get shorter.
func (sh *shard) get(
	ctx context.Context, request func(context.Context) (*jetstream.RawStreamMsg, error),
) (*jetstream.RawStreamMsg, error) {
	if sh.reads != nil {
		if err := sh.reads.Acquire(ctx, 1); err != nil {
			return nil, retry.GaveUp(ctx, nil)
		}
		defer sh.reads.Release(1)
	}
	return broker.Read(ctx, request)
}

// MessageFrom returns a timeline's first record at or after seq as it is stored, or nil.
func (s *Store) MessageFrom(ctx context.Context, at Address, seq uint64) (*jetstream.RawStreamMsg, error) {
	return at.get(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return at.log.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(at.Subject()))
	})
}

// KnownSince returns a record to pass to [Store.ExecuteAfter], for a caller that knows only the sequence of one. It is
// the cached record if that is as new. Otherwise it has only the sequence, so that a read from a replica that lags
// behind it is repeated.
func (s *Store) KnownSince(kind, key string, seq uint64) Record {
	if cached, ok := s.recall(s.Locate(kind, key), seq); ok {
		return cached
	}
	return Record{Seq: seq, Timeline: rules.Timeline{Kind: kind, Key: key}}
}

// ReadUncached reads a timeline's last record, which must be at seq or later. It spares the cache, which is for busy
// keys.
func (s *Store) ReadUncached(ctx context.Context, at Address, seq uint64) (Record, error) {
	msg, err := s.lastMessage(ctx, at)
	if err != nil {
		return Record{}, err
	}
	if msg == nil || msg.Sequence < seq {
		return Record{}, ErrStaleRead
	}
	return Decode(at.number, msg.Sequence, msg.Header, msg.Data)
}
