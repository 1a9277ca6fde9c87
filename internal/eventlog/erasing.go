package eventlog

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
)

// A tail meets a key's records before it meets their erase, and may have fetched them before they
// were overwritten. So an erase is announced first, by a notice in TIMERS that stays until the overwriting is done.
// A tail looks up each key that has had a notice, and leaves out what is erased.

// maxNoticesHeard is how many notices a tail keeps before it starts again with those that still stand.
const maxNoticesHeard = 10_000

var errManyNotices = errors.New("many keys were erased")

func (s *Store) noticeSubject(at Address) string { return s.ns.ErasingPrefix(at.number) + at.name }

func (s *Store) announceErase(ctx context.Context, at Address) (seq uint64, err error) {
	return retry.Get(ctx, func(ctx context.Context) (uint64, error) {
		ack, err := s.js.Publish(ctx, s.noticeSubject(at), nil)
		switch {
		case err == nil:
			return ack.Sequence, nil
		case retry.Full(err):
			return 0, err
		}
		_, _ = s.ns.Provide(ctx) // TIMERS may have been deleted. If this fails, so does the next try.
		return 0, err
	})
}

func (s *Store) lastNotice(ctx context.Context, at Address) (seq uint64, err error) {
	msg, err := broker.Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.timers.GetLastMsgForSubject(ctx, s.noticeSubject(at))
	})
	if err != nil || msg == nil {
		return 0, err
	}
	return msg.Sequence, nil
}

func (s *Store) withdrawNotices(ctx context.Context, at Address, through uint64) error {
	return broker.PurgeThrough(ctx, s.timers, s.noticeSubject(at), through)
}

// eraseFilter has the timelines of a shard whose erase was announced.
type eraseFilter struct {
	store *Store
	shard *shard
	sub   *nats.Subscription
	// reconnects is the connection's count when the filter was made. Notices are missed while it is down.
	reconnects uint64

	mu    sync.Mutex
	names map[string]bool
	heard int
}

func (s *Store) newEraseFilter(ctx context.Context, shard int) (_ *eraseFilter, err error) {
	f, prefix := &eraseFilter{store: s, shard: s.shards[shard], names: map[string]bool{}, reconnects: s.conn.Stats().Reconnects}, s.ns.ErasingPrefix(shard)
	f.sub, err = s.conn.Subscribe(prefix+">", func(notice *nats.Msg) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.heard++; f.heard <= maxNoticesHeard {
			f.names[notice.Subject[len(prefix):]] = true
		}
	})
	if err != nil {
		return nil, err
	}
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return s.timers.Info(ctx, jetstream.WithSubjectFilter(prefix+">"))
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return f, nil
	}
	if err != nil {
		f.stop()
		return nil, fmt.Errorf("look for erases under way: %w", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for subject := range info.State.Subjects {
		f.names[subject[len(prefix):]] = true
	}
	return f, nil
}

func (f *eraseFilter) stop() { _ = f.sub.Unsubscribe() }

// covers reports whether a record has been erased.
func (f *eraseFilter) covers(ctx context.Context, record Record, subject string) (bool, error) {
	at := Address{shard: f.shard, name: subject[len(f.shard.prefix):]}
	f.mu.Lock()
	announced, overflowed := f.names[at.name], f.heard > maxNoticesHeard
	f.mu.Unlock()
	if overflowed {
		return false, errManyNotices
	}
	if f.store.interruptedSince(f.reconnects) {
		return false, ErrInterrupted
	}
	if !announced {
		return false, nil
	}
	last, err := f.store.Read(ctx, at, record.Seq)
	if err == nil && last.Seq < record.Seq {
		err = ErrStaleRead // The read is stale, or the record is gone and will not come again.
	}
	return record.Seq <= last.LastErased(), err
}
