package group

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/eventlog"
)

const (
	// maxAhead bounds the wanted records from a shard's oldest unhandled one on, and so what a restart repeats.
	maxAhead = 10_000
	// maxUnhandledBytes bounds the records that are held in memory. Each counts as
	// at least leastBytes, so there are at most 256.
	maxUnhandledBytes = 16 << 20
	leastBytes        = 64 << 10
)

// window has the records of one shard that have been read, and that the bookmark has yet to pass.
// The bookmark stays before the oldest unhandled one, so a crash repeats records and loses none.
type window struct {
	mark             *bookmark
	tasks            *errgroup.Group
	ahead, unhandled *semaphore.Weighted

	mu sync.Mutex
	// entries is in the order of the log. Its first is unhandled.
	entries []*entry
	// newest has the last unhandled entry of each timeline.
	newest map[timeline]*entry
}

type timeline struct{ kind, key string }

// entry is a wanted record, together with the unwanted ones that follow it.
type entry struct {
	timeline timeline
	after    eventstore.Position
	// handled is closed when isHandled is set.
	handled   chan struct{}
	isHandled bool
}

func newWindow(mark *bookmark, tasks *errgroup.Group) *window {
	return &window{
		mark: mark, tasks: tasks, newest: map[timeline]*entry{},
		ahead: semaphore.NewWeighted(maxAhead), unhandled: semaphore.NewWeighted(maxUnhandledBytes),
	}
}

// pass moves past a record that needs nothing more.
func (w *window) pass(after eventstore.Position) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.entries) == 0 {
		w.mark.set(after)
	} else {
		w.entries[len(w.entries)-1].after = after
	}
}

// start waits for room, and has a record handled once the earlier ones of its timeline are.
func (w *window) start(
	ctx context.Context, record eventstore.Record, handle func(context.Context, eventstore.Record) error,
) error {
	size := min(max(eventlog.RecordOf(record).Size(), leastBytes), maxUnhandledBytes)
	if err := w.ahead.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := w.unhandled.Acquire(ctx, size); err != nil {
		return err
	}
	added, earlier := w.add(record)
	w.tasks.Go(func() error {
		defer w.unhandled.Release(size)
		if earlier != nil {
			select {
			case <-earlier.handled:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := handle(ctx, record); err != nil {
			return err
		}
		w.finish(added)
		return nil
	})
	return nil
}

func (w *window) add(record eventstore.Record) (added, earlier *entry) {
	added = &entry{timeline: timeline{record.Kind, record.Key}, after: record.Position(), handled: make(chan struct{})}
	w.mu.Lock()
	defer w.mu.Unlock()
	earlier = w.newest[added.timeline]
	w.newest[added.timeline] = added
	w.entries = append(w.entries, added)
	return added, earlier
}

func (w *window) finish(done *entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	done.isHandled = true
	close(done.handled)
	if w.newest[done.timeline] == done {
		delete(w.newest, done.timeline)
	}
	for len(w.entries) > 0 && w.entries[0].isHandled {
		w.mark.set(w.entries[0].after)
		w.entries[0] = nil
		w.entries = w.entries[1:]
		w.ahead.Release(1)
	}
}
