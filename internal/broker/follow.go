package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// quietSpell is how long a follower trusts silence before it asks the stream itself.
	quietSpell      = 2 * time.Second
	prefetchBytes   = 4 << 20
	prefetchHeaders = 2000
	prefetchSmall   = 256
	// prefetchRecords replaces the bound in bytes where that cannot be used. A record may be large, so it is low.
	prefetchRecords = 64
	// batchOfBytePull is how many messages the client asks for in a pull that is bounded in bytes.
	batchOfBytePull = 1_000_000
	followerLinger  = time.Minute
)

var errFellBehind = errors.New("records did not arrive")

// Follow calls each for every record of a shard after seq, in order and with no
// gap. It returns when the context ends, or at the first doubt: the broker may
// have restarted, so the caller decides where it is safe to go on from.
func (s *Namespace) Follow(ctx context.Context, shard int, seq uint64, headersOnly bool, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	return s.follow(ctx, s.handles.Logs[shard], fmt.Sprint("shard ", shard), "", seq, headersOnly, each)
}

// FollowSubject is [Namespace.Follow] for the small messages of a stream that match a filter, from the first.
func (s *Namespace) FollowSubject(ctx context.Context, stream jetstream.Stream, filter string, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	return s.follow(ctx, stream, filter, filter, 0, false, each)
}

func (s *Namespace) follow(ctx context.Context, log jetstream.Stream, name, filter string, seq uint64, headersOnly bool, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	consumer, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
		return log.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: seq + 1, HeadersOnly: headersOnly, FilterSubject: filter,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: followerLinger,
		})
	})
	if err != nil {
		return fmt.Errorf("follow %s: %w", name, err)
	}
	defer s.dropConsumer(ctx, log, consumer.CachedInfo().Name)
	prefetch := prefetchWithin(consumer.CachedInfo().Config.MaxRequestBatch, headersOnly, filter != "")
	messages, err := consumer.Messages(prefetch, jetstream.PullHeartbeat(time.Second), jetstream.WithMessagesErrOnMissingHeartbeat(true))
	if err != nil {
		return fmt.Errorf("follow %s: %w", name, err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	for delivered := uint64(0); ; {
		msg, err := nextWithin(messages, quietSpell)
		if errors.Is(err, nats.ErrTimeout) {
			var next *jetstream.RawStreamMsg
			if next, err = Next(ctx, log, cmp.Or(filter, ">"), seq+1); err == nil && next == nil {
				continue
			}
			if err == nil {
				// The record may have been written just now.
				msg, err = nextWithin(messages, quietSpell/4)
			}
		}
		var meta *jetstream.MsgMetadata
		if err == nil {
			meta, err = msg.Metadata()
		}
		if delivered++; errors.Is(err, nats.ErrTimeout) || err == nil && meta.Sequence.Consumer != delivered {
			err = errFellBehind
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("follow %s: %w", name, err)
		}
		seq = meta.Sequence.Stream
		if err := each(msg, meta); err != nil {
			return err
		}
	}
}

// nextWithin tries once more after a missing heartbeat. On a busy machine, the client can read all that it has pulled while that
// pull still counts as being sent, and then sends no other. It pulls again after this error, and a message shows that the consumer lives.
func nextWithin(messages jetstream.MessagesContext, wait time.Duration) (jetstream.Msg, error) {
	msg, err := messages.Next(jetstream.NextMaxWait(wait))
	if errors.Is(err, jetstream.ErrNoHeartbeat) {
		if msg, again := messages.Next(jetstream.NextMaxWait(quietSpell / 4)); again == nil {
			return msg, nil
		}
	}
	return msg, err
}

// prefetchWithin bounds what a follower reads ahead, within the broker's max_request_batch, which is 0 if there is none.
func prefetchWithin(maxBatch int, headersOnly, small bool) jetstream.PullMessagesOpt {
	if maxBatch <= 0 {
		maxBatch = batchOfBytePull
	}
	switch {
	case headersOnly:
		// A bound in bytes makes the client set aside room for a million messages, so headers are bounded by count.
		return jetstream.PullMaxMessages(min(prefetchHeaders, maxBatch))
	case small:
		return jetstream.PullMaxMessages(min(prefetchSmall, maxBatch))
	case maxBatch < batchOfBytePull:
		return jetstream.PullMaxMessages(min(prefetchRecords, maxBatch))
	}
	return jetstream.PullMaxBytes(prefetchBytes)
}

// HasAfter reports whether a shard holds a record after seq.
func (s *Namespace) HasAfter(ctx context.Context, shard int, seq uint64) (bool, error) {
	msg, err := Next(ctx, s.handles.Logs[shard], ">", seq+1)
	return msg != nil, err
}

// dropConsumer only saves the broker from waiting for the consumer to expire.
func (s *Namespace) dropConsumer(ctx context.Context, stream jetstream.Stream, name string) {
	if !s.handles.Conn.IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
	defer cancel()
	_ = stream.DeleteConsumer(ctx, name)
}
