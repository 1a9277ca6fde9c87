package broker

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	prefetchBytes   = 4 << 20
	prefetchHeaders = 2000
	prefetchSmall   = 256
	// prefetchRecords replaces the bound in bytes where that cannot be used. A record may be large, so it is low.
	prefetchRecords = 64
	// batchOfBytePull is how many messages the client asks for in a pull that is bounded in bytes.
	batchOfBytePull = 1_000_000
	// envelopeBytes is room for a message's subjects, which count against a bound in bytes.
	envelopeBytes = 16 << 10
	handedAhead   = 16
)

// readAhead bounds what a follower holds before it needs it.
type readAhead struct {
	// One of messages and bytes bounds the pulls.
	messages, bytes int
	// handed is how many more messages may wait for the follower, which spares it a switch of goroutines for each.
	handed int
}

// within keeps to the broker's max_request_batch, which is 0 if there is none.
func (a readAhead) within(maxBatch int) jetstream.PullConsumeOpt {
	if maxBatch <= 0 {
		maxBatch = batchOfBytePull
	}
	switch {
	case a.messages > 0:
		return jetstream.PullMaxMessages(min(a.messages, maxBatch))
	case maxBatch < batchOfBytePull:
		return jetstream.PullMaxMessages(min(prefetchRecords, maxBatch))
	}
	return jetstream.PullMaxBytes(a.bytes)
}

// feed gives a consumer's messages one at a time. The client's own iterator would do that, but it sets aside
// room for a whole pull, which is 8 MB if the pull is bounded in bytes. Its callbacks need room only for what has come.
type feed struct {
	consuming jetstream.ConsumeContext
	messages  chan jetstream.Msg
	// silent has a missing heartbeat, and ended the error after which no message can come.
	silent, ended chan error
	stopped       chan struct{}
	timer         *time.Timer
}

func startFeed(consumer jetstream.Consumer, ahead readAhead) (*feed, error) {
	f := &feed{
		messages: make(chan jetstream.Msg, ahead.handed),
		silent:   make(chan error, 1),
		ended:    make(chan error, 1),
		stopped:  make(chan struct{}),
		timer:    time.NewTimer(quietSpell),
	}
	var err error
	f.consuming, err = consumer.Consume(f.hand, ahead.within(consumer.CachedInfo().Config.MaxRequestBatch),
		jetstream.PullHeartbeat(time.Second), jetstream.ConsumeErrHandler(f.note))
	return f, err
}

func (f *feed) stop() {
	close(f.stopped)
	f.consuming.Stop()
	f.timer.Stop()
}

func (f *feed) hand(msg jetstream.Msg) {
	select {
	case f.messages <- msg:
	case <-f.stopped:
	}
}

// note leaves out the errors from which the client recovers by itself.
func (f *feed) note(_ jetstream.ConsumeContext, err error) {
	var to chan error
	switch {
	case errors.Is(err, jetstream.ErrNoHeartbeat):
		to = f.silent
	case errors.Is(err, jetstream.ErrConsumerDeleted), errors.Is(err, jetstream.ErrBadRequest),
		errors.Is(err, jetstream.ErrConnectionClosed):
		to = f.ended
	}
	select {
	case to <- err:
	default:
	}
}

// next returns [nats.ErrTimeout] if nothing comes in time.
//
// It waits once more after a missing heartbeat. On a busy machine, the client can read all that it has pulled
// while that pull still counts as being sent, and then sends no other. It pulls again after this error, and
// a message shows that the consumer lives.
func (f *feed) next(ctx context.Context, wait time.Duration) (jetstream.Msg, error) {
	select {
	case msg := <-f.messages:
		return msg, nil
	default:
	}
	f.timer.Reset(wait)
	for atTimeout := nats.ErrTimeout; ; {
		select {
		case msg := <-f.messages:
			return msg, nil
		case atTimeout = <-f.silent:
			f.timer.Reset(quietSpell / 4)
		case err := <-f.ended:
			return nil, err
		case <-f.timer.C:
			return nil, atTimeout
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
