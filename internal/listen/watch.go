package listen

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
)

// recheck is how long a watcher trusts silence. Its first read may have come from a deposed
// leader, and a broker that refuses the reader its consumer still answers reads.
const recheck = 10 * time.Second

// watcher waits for the records of one key.
type watcher struct {
	news clock.Bell
	// latest is the newest record that the watcher has not taken, or nil if it is to read the key itself.
	latest *eventlog.Record
}

func (w *watcher) hear(record *eventlog.Record) {
	w.latest = record
	w.news.Ring()
}

// Watch calls done with a timeline's last record, at once and then after each change, until it returns true or an error.
// Changes in quick succession may be seen as one, and a record may be seen twice.
// It is read-only, and may lack its Data.
func (h *Hub) Watch(ctx context.Context, kind, key string, done func(*eventlog.Record) (bool, error)) error {
	for {
		err := h.watch(ctx, timeline{kind, key}, done)
		// A log that has lost its end needs a new reader, and may still have the key.
		if !errors.Is(err, eventlog.ErrAheadOfLog) {
			return err
		}
	}
}

func (h *Hub) watch(ctx context.Context, of timeline, done func(*eventlog.Record) (bool, error)) error {
	r, err := h.join(ctx, h.log.Locate(of.kind, of.key).Shard())
	if err != nil {
		return err
	}
	defer h.leave(r)
	w := r.addWatcher(of)
	defer r.removeWatcher(of, w)
	silence := time.NewTicker(h.recheck)
	defer silence.Stop()

	var heard *eventlog.Record
	var seen uint64
	for {
		if heard == nil || heard.Seq > seen {
			last, err := h.last(ctx, of, heard)
			if err != nil {
				return err
			}
			if finished, err := done(last); finished || err != nil {
				return err
			}
			seen = last.Seq
		}
		select {
		case <-w.news:
			heard = r.takeLatest(w)
		case <-silence.C:
			heard = nil
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// last reads the key unless its record was heard.
func (h *Hub) last(ctx context.Context, of timeline, heard *eventlog.Record) (*eventlog.Record, error) {
	if heard == nil {
		return h.Last(ctx, of.kind, of.key)
	}
	return heard, nil
}

func (r *reader) addWatcher(of timeline) *watcher {
	w := &watcher{news: clock.NewBell()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watchers[of] == nil {
		r.watchers[of] = map[*watcher]struct{}{}
	}
	r.watchers[of][w] = struct{}{}
	return w
}

func (r *reader) removeWatcher(of timeline, w *watcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.watchers[of], w)
	if len(r.watchers[of]) == 0 {
		delete(r.watchers, of)
	}
}

func (r *reader) takeLatest(w *watcher) *eventlog.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	latest := w.latest
	w.latest = nil
	return latest
}
