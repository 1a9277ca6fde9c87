package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/input"
)

// openStream returns a source's stream as it is now. From then on, the stream keeps what the source has yet to read.
func (c Config) openStream(ctx context.Context, spec Spec) (jetstream.Stream, error) {
	if strings.HasPrefix(strings.TrimPrefix(spec.Stream, "KV_"), c.Namespace.StreamName("")) {
		return nil, input.Refuse("stream", "%s is one of the scheduler's own", spec.Stream)
	}
	stream, err := c.Namespace.UsersStream(ctx, spec.Stream)
	if err != nil {
		return nil, err
	}
	switch stream.CachedInfo().Config.Retention {
	case jetstream.WorkQueuePolicy:
		return nil, input.Refuse("stream", "%s is a work queue, so reading it would take messages from its other reader; "+
			"use a stream whose retention is limits or interest", spec.Stream)
	case jetstream.InterestPolicy:
		return stream, c.showInterest(ctx, stream, spec)
	default:
		return stream, nil
	}
}

// showInterest makes a consumer that nothing pulls from. It only keeps the stream from removing messages until
// [Config.acknowledge] moves it. The stored position says where to read, so that a backup can hold it.
func (c Config) showInterest(ctx context.Context, stream jetstream.Stream, spec Spec) error {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	_, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable:     c.consumerName(spec),
		Description: "Keeps messages until Unless has read them for the " + spec.title(),
		AckPolicy:   jetstream.AckAllPolicy,
	})
	if err != nil {
		return fmt.Errorf("make a consumer of the stream %s: %w", spec.Stream, err)
	}
	return nil
}

// acknowledge lets a stream with interest retention remove the messages before seq.
func (c Config) acknowledge(ctx context.Context, stream jetstream.Stream, spec Spec, seq uint64) error {
	if stream.CachedInfo().Config.Retention != jetstream.InterestPolicy {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	if _, err := stream.ResetConsumerToSequence(ctx, c.consumerName(spec), seq); err != nil {
		return fmt.Errorf("acknowledge messages of the stream %s: %w", spec.Stream, err)
	}
	return nil
}

// consumerName ends in a hash, because the names in it may have underscores of their own.
func (c Config) consumerName(spec Spec) string {
	sum := sha256.Sum256([]byte(c.Namespace.Name + "." + spec.address()))
	return fmt.Sprintf("UNLESS_%s_%s_%s_%x", c.Namespace.Name, spec.Name, spec.Kind, sum[:4])
}

// fits reports whether the position's sequences are those of the stream. They are not if it was made anew, or has gone back.
func (p *position) fits(ctx context.Context, stream jetstream.Stream) (bool, error) {
	info := stream.CachedInfo()
	if p.Stream != info.Config.Name || !p.Created.Equal(info.Created) || p.Seq > info.State.LastSeq {
		return false, nil
	}
	if p.At.IsZero() {
		return true, nil
	}
	msg, err := next(ctx, stream, p.Seq)
	return msg == nil || msg.Sequence != p.Seq || !msg.Time.After(p.At), err
}

// moveTo finds the position in another stream by its time. It returns how many messages that were to be tried again are gone.
func (p *position) moveTo(ctx context.Context, stream jetstream.Stream) (lost uint64, err error) {
	info := stream.CachedInfo()
	var seq uint64
	if !p.At.IsZero() {
		seq, err = lastUpTo(ctx, stream, p.At)
		if err != nil {
			return 0, err
		}
	}
	before := p.retrying()
	p.Stream, p.Created, p.Seq = info.Config.Name, info.Created, seq
	p.Cancels = p.Cancels.without(seq+1, math.MaxUint64)
	p.Schedules = p.Schedules.without(seq+1, math.MaxUint64)
	return before - p.retrying(), nil
}

// lastUpTo returns the sequence of the last message that was stored up to a time, or 0.
func lastUpTo(ctx context.Context, stream jetstream.Stream, at time.Time) (uint64, error) {
	low, high := uint64(0), stream.CachedInfo().State.LastSeq
	for low < high {
		middle := low + (high-low+1)/2
		msg, err := next(ctx, stream, middle)
		if err != nil {
			return 0, err
		}
		if msg == nil || msg.Time.After(at) {
			high = middle - 1
		} else {
			low = msg.Sequence
		}
	}
	return low, nil
}

// next returns the first message at or after seq, or nil. It soon gives up on a stream that does not answer.
func next(ctx context.Context, stream jetstream.Stream, seq uint64) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*retry.Patience)
	defer cancel()
	msg, err := broker.Next(ctx, stream, ">", max(seq, 1))
	if err != nil {
		return nil, fmt.Errorf("read the stream %s: %w", stream.CachedInfo().Config.Name, err)
	}
	return msg, nil
}
