package history

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/unless/unless/internal/eventlog"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

// A tail meets a key's records before it meets their erase, and may have fetched them before they
// were overwritten. So an erase is announced first, by a notice in TIMERS that stays until the overwriting is done.
// A tail looks up each key that has had a notice, and leaves out what is erased.

// maxNoticesHeard is how many notices a tail keeps before it starts again with those that still stand.
const maxNoticesHeard = 10_000

var errManyNotices = errors.New("many keys were erased")

// eraseFilter has the timelines of a shard whose erase was announced.
type eraseFilter struct {
	log   *eventlog.Store
	shard int
	sub   *nats.Subscription
	// reconnects is the connection's count when the filter was made. Notices are missed while it is down.
	reconnects uint64

	mu    sync.Mutex
	names map[string]bool
	heard int
}

func newEraseFilter(ctx context.Context, log *eventlog.Store, shard int) (_ *eraseFilter, err error) {
	f := &eraseFilter{log: log, shard: shard, names: map[string]bool{}, reconnects: log.Reconnects()}
	prefix := log.Namespace().ErasingPrefix(shard)
	f.sub, err = log.Conn().Subscribe(prefix+">", func(notice *nats.Msg) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.heard++
		if f.heard <= maxNoticesHeard {
			f.names[notice.Subject[len(prefix):]] = true
		}
	})
	if err != nil {
		return nil, err
	}
	info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return log.Timers().Info(ctx, jetstream.WithSubjectFilter(prefix+">"))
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
func (f *eraseFilter) covers(ctx context.Context, record eventlog.Record, subject string) (bool, error) {
	name := strings.TrimPrefix(subject, f.log.Namespace().LogPrefix(f.shard))
	f.mu.Lock()
	announced, overflowed := f.names[name], f.heard > maxNoticesHeard
	f.mu.Unlock()
	if overflowed {
		return false, errManyNotices
	}
	if f.log.InterruptedSince(f.reconnects) {
		return false, eventlog.ErrInterrupted
	}
	if !announced {
		return false, nil
	}
	last, err := f.log.Read(ctx, f.log.Named(f.shard, name), record.Seq)
	if err == nil && last.Seq < record.Seq {
		err = eventlog.ErrStaleRead // The read is stale, or the record is gone and will not come again.
	}
	return record.Seq <= last.LastErased(), err
}
