package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/retry"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/space"
)

const (
	// staleReads is how often a read is repeated that is older than a record known to exist.
	staleReads = 6
	maxHistory = 10_000
)

// ErrNotFound says that an action or its payload is not, or no longer, remembered.
var ErrNotFound = errors.New("unless: no such action is remembered")

// Last returns a timeline's newest record. Its Seq is 0 if there is none.
func (s *Store) Last(ctx context.Context, kind, key string) (Record, error) {
	if err := rules.Validate(kind, key, rules.Upkeep{}, s.clock.Now()); err != nil {
		return Record{}, err
	}
	return s.readKey(ctx, s.locate(kind, key), kind, key, 0)
}

// History returns a timeline's records, oldest first, up to the newest 10,000.
func (s *Store) History(ctx context.Context, kind, key string) ([]Record, error) {
	record, err := s.Last(ctx, kind, key)
	if err != nil {
		return nil, err
	}
	var history []Record
	needed := record.Timeline.Needs()
	for record.Seq != 0 && len(history) < maxHistory {
		record.data = nil
		history = append(history, record)
		newer := record
		if record, err = s.at(ctx, newer, newer.Prev); err != nil {
			return nil, err
		}
		// Retention leaves gaps, but never takes a record that the state needs.
		if older, _ := slices.BinarySearch(needed, newer.Seq); record.Seq == 0 && older > 0 {
			if record, err = s.at(ctx, newer, needed[older-1]); err != nil {
				return nil, err
			}
		}
	}
	slices.Reverse(history)
	return history, nil
}

// Payload returns the payload of an action that the record remembers or schedules,
// byte for byte. It returns [ErrNotFound] once retention or an erase has removed it.
func (s *Store) Payload(ctx context.Context, record Record, actionID string) ([]byte, error) {
	seq := record.Timeline.PayloadSeq(actionID)
	if slices.ContainsFunc(record.Events, func(e action.Event) bool { return e.Type == action.TaskScheduled && e.ActionID == actionID }) {
		seq = record.Seq
	}
	_, data, err := s.Data(ctx, record, seq)
	return data, err
}

// Data returns the record at seq on the same timeline as near, and the payload
// or progress that came with it. It returns [ErrNotFound] if there is no such record.
func (s *Store) Data(ctx context.Context, near Record, seq uint64) (record Record, data []byte, err error) {
	record = near
	if near.Seq != seq || near.data == nil {
		record, err = s.at(ctx, near, seq)
	}
	if err == nil && record.Seq == 0 {
		err = ErrNotFound
	}
	return record, slices.Clone(record.data), err
}

// at returns the record at seq on the same timeline as near. Its Seq is 0 if there is none.
func (s *Store) at(ctx context.Context, near Record, seq uint64) (Record, error) {
	if seq == 0 {
		return Record{}, nil
	}
	at := s.locate(near.Timeline.Kind, near.Timeline.Key)
	msg, err := space.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.space.Logs[at.number].GetMsg(ctx, seq)
	})
	if err != nil {
		return Record{}, fmt.Errorf("unless: read a record: %w", err)
	}
	if msg == nil || msg.Subject != at.subject() {
		return Record{}, nil
	}
	return decode(at.number, msg.Sequence, msg.Header, msg.Data)
}

func (s *Store) readKey(ctx context.Context, at address, kind, key string, known uint64) (Record, error) {
	record, err := s.read(ctx, at, known)
	switch {
	case err != nil:
		return Record{}, err
	case record.Seq == 0:
		return blank(at, kind, key), nil
	case record.Timeline.Key != key:
		return Record{}, fmt.Errorf("%w: sequence %d of shard %d belongs to another key", errDamaged, record.Seq, at.number)
	}
	return record, nil
}

// read asks the broker for the last record. It gives a lagging replica a moment to reach known.
func (s *Store) read(ctx context.Context, at address, known uint64) (Record, error) {
	var backoff retry.Backoff
	for tries := 1; ; tries++ {
		msg, err := space.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return s.space.Logs[at.number].GetLastMsgForSubject(ctx, at.subject())
		})
		if err != nil {
			return Record{}, fmt.Errorf("unless: read a timeline: %w", err)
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
		record, err := decode(at.number, msg.Sequence, msg.Header, msg.Data)
		if err == nil {
			at.cache.put(at.name, &record, msg.Data)
		}
		return record, err
	}
}

// count returns how many records a timeline has and where its shard ends, from one answer of the broker.
func (s *Store) count(ctx context.Context, at address) (records, end uint64, err error) {
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return s.space.Logs[at.number].Info(ctx, jetstream.WithSubjectFilter(at.subject()))
	})
	if err != nil {
		return 0, 0, err
	}
	return info.State.Subjects[at.subject()], info.State.LastSeq, nil
}
