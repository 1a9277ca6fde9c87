package eventlog

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
)

// readSingly is how many records a scan reads before it makes a consumer. Most scans of a quiet log end within two.
const readSingly = 2

var errScanOver = errors.New("the scan is over")

// Visitor gets each record of a scan. One that cannot be read has only its sequence, and comes with the reason.
type Visitor func(record Record, unreadable error) (more bool, err error)

// Scan calls each with the records of a shard from seq on, until it returns false or the log ends.
func (s *Store) Scan(ctx context.Context, shard int, seq uint64, each Visitor) error {
	visit := func(seq uint64, header nats.Header, body []byte) (more bool, err error) {
		record, unreadable := Decode(shard, seq, header, body)
		record.Seq = seq
		if unreadable != nil {
			s.shards[shard].hasUnreadable.Store(true)
		}
		return each(record, unreadable)
	}
	for range readSingly {
		msg, err := broker.Next(ctx, s.shards[shard].log, ">", seq)
		if err != nil || msg == nil {
			return err
		}
		more, err := visit(msg.Sequence, msg.Header, msg.Data)
		if err != nil || !more {
			return err
		}
		seq = msg.Sequence + 1
	}
	more, err := s.ns.HasAfter(ctx, shard, seq-1)
	if !more {
		return err
	}
	err = s.ns.FollowBriefly(ctx, shard, seq-1, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		more, err := visit(meta.Sequence.Stream, msg.Headers(), msg.Data())
		if err == nil && (!more || meta.NumPending == 0) {
			return errScanOver
		}
		return err
	})
	if errors.Is(err, errScanOver) {
		return nil
	}
	return err
}
