package eventlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/rules"
)

const (
	// BlockBytes is the size of the largest file in which the broker keeps a stream's messages.
	BlockBytes = 8 << 20
	// DeleteTimeout bounds the delete of a record. It is less than a machine takes to come back from a power cut.
	DeleteTimeout = 10 * time.Second
	// floorMemory is how long reads trust the floor that they last saw.
	floorMemory = time.Second
)

var (
	// ErrFloorMoved says that another cleaner has raised the floor.
	ErrFloorMoved = errors.New("another process has cut the log")
	// ErrInterrupted says that the broker was away, so what was read before may no longer hold.
	ErrInterrupted = errors.New("the connection to the broker was lost meanwhile")
)

// Floor says where a shard's log begins.
//
// The broker can bring back a removed message after a crash, and may bring back an old
// state without the later one. So removal is not left to its memory: every record below the floor counts
// as gone, whether or not its bytes are. The floor is itself a record of the log, written after the carries
// that it relies on, so no backup or lost end can have the floor without them.
type Floor struct {
	// Seq is the lowest sequence that counts. It is 0 until the first cut.
	Seq uint64
	// Record is the place of the record that says so, and StoredAt the broker's time on it.
	Record   Position
	StoredAt time.Time
}

type knownFloor struct {
	seq, reconnects uint64
	readAt          time.Time
}

func (sh *shard) own(name string) Address { return Address{shard: sh, name: ownKind + "." + name} }

// ownRecord returns a record that every release can read, and that asks nothing of it.
func (s *Store) ownRecord(name string) Record {
	return Record{At: s.clock.Now(), Timeline: rules.Timeline{Kind: ownKind, Key: name}, metadata: metadata{Op: nuid.Next()}}
}

// Floor reads a shard's floor.
func (s *Store) Floor(ctx context.Context, shard int) (Floor, error) {
	msg, err := s.lastMessage(ctx, s.shards[shard].own("floor"))
	if err != nil || msg == nil {
		return Floor{}, err
	}
	return decodeFloor(shard, msg)
}

// FloorBefore returns the last floor that was stored before t, from sequence first up to a newer floor, or the zero value.
func (s *Store) FloorBefore(ctx context.Context, shard int, first uint64, newer Floor, t time.Time) (Floor, error) {
	var found *jetstream.RawStreamMsg
	for end := newer.Record.Seq; first < end; {
		middle := first + (end-first)/2
		msg, err := s.MessageFrom(ctx, s.shards[shard].own("floor"), middle)
		switch {
		case err != nil:
			return Floor{}, err
		case msg != nil && msg.Sequence < end && msg.Time.Before(t):
			found, first = msg, msg.Sequence+1
		default:
			end = middle
		}
	}
	if found == nil {
		return Floor{}, nil
	}
	return decodeFloor(shard, found)
}

func decodeFloor(shard int, msg *jetstream.RawStreamMsg) (Floor, error) {
	record, err := Decode(shard, msg.Sequence, msg.Header, msg.Data)
	return Floor{Seq: record.Floor, Record: record.Position(), StoredAt: msg.Time}, err
}

// rememberedFloor lasts briefly, and only for one connection, as removed records come back only when the broker restarts.
func (s *Store) rememberedFloor(sh *shard) (seq uint64, ok bool) {
	known := sh.floor.Load()
	if known == nil || known.reconnects != s.conn.Stats().Reconnects || time.Since(known.readAt) >= floorMemory {
		return 0, false
	}
	return known.seq, true
}

// recentFloor reads the floor unless it is remembered.
func (s *Store) recentFloor(ctx context.Context, sh *shard) (uint64, error) {
	if seq, ok := s.rememberedFloor(sh); ok {
		return seq, nil
	}
	now := knownFloor{reconnects: s.conn.Stats().Reconnects, readAt: time.Now()}
	floor, err := s.Floor(ctx, sh.number)
	if now.seq = floor.Seq; err == nil {
		sh.floor.Store(&now)
	}
	return floor.Seq, err
}

// Head returns the first sequence that counts, and then the last that was given out.
func (s *Store) Head(ctx context.Context, shard int) (first, end uint64, err error) {
	floor, err := s.ReadersFloor(ctx, shard)
	if err != nil {
		return 0, 0, err
	}
	info, err := s.ns.LogInfo(ctx, shard)
	if err != nil {
		return 0, 0, err
	}
	return max(floor, info.State.FirstSeq), info.State.LastSeq, nil
}

// RaiseFloor replaces the floor, unless another process has. It is sent only once: a
// copy that waited for the broker to come back could land in a log that has lost the carries.
func (s *Store) RaiseFloor(ctx context.Context, shard int, old Floor, seq uint64) (Floor, error) {
	at, record := s.shards[shard].own("floor"), s.ownRecord("floor")
	record.Floor = seq
	body, err := record.encode()
	if err != nil {
		return Floor{}, err
	}
	ack := at.writer.write(ctx, write{subject: at.Subject(), expect: old.Record.Seq, body: body})
	switch {
	case retry.Conflict(ack.Err):
		return Floor{}, ErrFloorMoved
	case ack.Err != nil:
		return Floor{}, WriteError(ack.Err, mayHaveLanded(ack.Err))
	}
	return Floor{Seq: seq, Record: Position{Seq: ack.Seq, Op: record.Op}}, nil
}

// IsStored reports whether the broker has a record at seq.
func (s *Store) IsStored(ctx context.Context, shard int, seq uint64) (bool, error) {
	msg, err := broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.shards[shard].log.GetMsg(ctx, seq)
	})
	return msg != nil, err
}

// Has returns [ErrAheadOfLog] unless the log still reaches to a place.
func (s *Store) Has(ctx context.Context, shard int, place Position) error {
	_, err := s.AskEnd(ctx, shard, place)
	return err
}

// Purge drops the records below seq, provided that the log still has the record which allows it.
// A purge takes no condition, and one past the end empties the stream. So it is sent once, just after the check.
func (s *Store) Purge(ctx context.Context, shard int, seq uint64, allowedBy Position) error {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	reconnects := s.conn.Stats().Reconnects
	if err := s.Has(ctx, shard, allowedBy); err != nil || seq <= 1 {
		return err
	}
	if s.InterruptedSince(reconnects) {
		return ErrInterrupted
	}
	if err := s.shards[shard].log.Purge(ctx, jetstream.WithPurgeSequence(seq)); err != nil {
		return fmt.Errorf("unless: cut the head of shard %d: %w", shard, err)
	}
	return nil
}

// AppendPadding appends a record that only takes up room.
func (s *Store) AppendPadding(ctx context.Context, shard, bytes int) error {
	record := s.ownRecord("padding")
	record.Data = make([]byte, bytes)
	err := retry.Do(ctx, func(ctx context.Context) error {
		return s.publishOwn(ctx, s.shards[shard].own("padding"), record)
	})
	if err != nil {
		return WriteError(err, false)
	}
	return nil
}

// publishOwn appends a record of the store's own, with no condition.
func (s *Store) publishOwn(ctx context.Context, at Address, record Record) error {
	body, err := record.encode()
	if err != nil {
		return err
	}
	_, err = s.js.Publish(ctx, at.Subject(), body)
	return err
}
