package broker

import (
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
	quietSpell     = 2 * time.Second
	followerLinger = time.Minute
)

var errFellBehind = errors.New("records did not arrive")

// Follow calls each for every record of a shard after seq, in order and with no
// gap. It returns when the context ends, or at the first doubt: the broker may
// have restarted, so the caller decides where it is safe to go on from.
func (s *Namespace) Follow(ctx context.Context, shard int, seq uint64, headersOnly bool, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	ahead := readAhead{bytes: prefetchBytes, handed: handedAhead}
	if headersOnly {
		ahead = readAhead{messages: prefetchHeaders, handed: handedAhead}
	}
	return s.follow(ctx, following{
		stream: s.handles.Logs[shard], name: fmt.Sprint("shard ", shard), after: seq, headersOnly: headersOnly, ahead: ahead,
	}, each)
}

// FollowFrugally is [Namespace.Follow] for whole records, and for readers of which there may be many.
// It reads no further ahead than the largest record requires.
func (s *Namespace) FollowFrugally(ctx context.Context, shard int, seq uint64, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	ahead := readAhead{bytes: min(prefetchBytes, int(s.handles.Conn.MaxPayload())+envelopeBytes)}
	return s.follow(ctx, following{stream: s.handles.Logs[shard], name: fmt.Sprint("shard ", shard), after: seq, ahead: ahead}, each)
}

// FollowBriefly is [Namespace.Follow] for whole records, and for a reader that may stop long before the log's end.
// It reads only a few records ahead, since all of those are wasted then.
func (s *Namespace) FollowBriefly(ctx context.Context, shard int, seq uint64, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	ahead := readAhead{messages: prefetchRecords, handed: handedAhead}
	return s.follow(ctx, following{stream: s.handles.Logs[shard], name: fmt.Sprint("shard ", shard), after: seq, ahead: ahead}, each)
}

// FollowDue is [Namespace.Follow] for the stream DUE.
func (s *Namespace) FollowDue(ctx context.Context, seq uint64, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	ahead := readAhead{messages: prefetchSmall, handed: handedAhead}
	return s.follow(ctx, following{stream: s.handles.Due, name: "DUE", after: seq, ahead: ahead}, each)
}

// following says what to follow, and how.
type following struct {
	stream      jetstream.Stream
	name        string
	after       uint64
	headersOnly bool
	ahead       readAhead
	// replicated gives the consumer as many replicas as its stream, which interest retention requires.
	replicated bool
}

func (s *Namespace) follow(ctx context.Context, f following, each func(jetstream.Msg, *jetstream.MsgMetadata) error) error {
	replicas := 1
	if f.replicated {
		replicas = 0
	}
	consumer, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
		return f.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.after + 1,
			HeadersOnly: f.headersOnly,
			AckPolicy:   jetstream.AckNonePolicy, MemoryStorage: true, Replicas: replicas, InactiveThreshold: followerLinger,
		})
	})
	if err != nil {
		return fmt.Errorf("follow %s: %w", f.name, err)
	}
	defer s.dropConsumer(ctx, f.stream, consumer.CachedInfo().Name)
	messages, err := startFeed(consumer, f.ahead)
	if err != nil {
		return fmt.Errorf("follow %s: %w", f.name, err)
	}
	defer messages.stop()

	for delivered := uint64(1); ; delivered++ {
		msg, err := f.next(ctx, messages)
		var meta *jetstream.MsgMetadata
		if err == nil {
			meta, err = msg.Metadata()
		}
		if errors.Is(err, nats.ErrTimeout) || err == nil && meta.Sequence.Consumer != delivered {
			err = errFellBehind
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("follow %s: %w", f.name, err)
		}
		f.after = meta.Sequence.Stream
		if err := each(msg, meta); err != nil {
			return err
		}
	}
}

// next waits for a message for as long as the stream itself has none to give.
func (f following) next(ctx context.Context, messages *feed) (jetstream.Msg, error) {
	for {
		msg, err := messages.next(ctx, quietSpell)
		if !errors.Is(err, nats.ErrTimeout) {
			return msg, err
		}
		stored, err := Next(ctx, f.stream, ">", f.after+1)
		if err != nil {
			return nil, err
		}
		if stored != nil {
			// The record may have been written just now.
			return messages.next(ctx, quietSpell/4)
		}
	}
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
