package listen

import (
	"context"
	"sync"
	"time"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
)

// reader is the shared tail of one shard. It begins at the shard's end, and never waits for a listener.
type reader struct {
	log   *eventlog.Store
	shard int
	// ctx ends when the reader does, and its cause says why.
	ctx  context.Context
	stop context.CancelCauseFunc
	// begun is closed once the reader knows where it begins.
	begun chan struct{}

	// The hub's lock guards listeners and idle.
	listeners int
	idle      *time.Timer

	// asking is held while a question is under way.
	asking sync.Mutex

	// mu guards the rest, and the fields of the places and watchers.
	mu       sync.Mutex
	head     eventlog.Position
	unsent   *question
	recent   recent
	places   map[*place]struct{}
	watchers map[timeline]map[*watcher]struct{}
}

type timeline struct{ kind, key string }

func startReader(log *eventlog.Store, shard, recentBytes int) *reader {
	r := &reader{
		log: log, shard: shard, begun: make(chan struct{}), recent: recent{maxBytes: recentBytes},
		places: map[*place]struct{}{}, watchers: map[timeline]map[*watcher]struct{}{},
	}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	go func() {
		r.stop(r.run())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.wakeFollowers()
	}()
	return r
}

func (r *reader) run() error {
	end, err := history.End(r.ctx, r.log, r.shard, eventlog.Position{})
	if err != nil {
		return err
	}
	r.head.Seq, r.recent.base = end, end
	close(r.begun)
	ctx := history.WithTailOptions(r.ctx, history.TailOptions{OnHidden: r.onHidden, OnSkip: r.onSkip, OnGap: r.onGap})
	return history.Tail(ctx, r.log, r.shard, eventlog.Position{Seq: end}, r.onRecord)
}

func (r *reader) onRecord(record eventlog.Record) error {
	record.Data = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	if watchers := r.watchers[timeline{record.Timeline.Kind, record.Timeline.Key}]; len(watchers) > 0 {
		visible := record.Visible(&record, r.log.Horizon())
		for w := range watchers {
			w.hear(&visible)
		}
	}
	if record.IsEraseMarker() {
		r.recent.forget(record.Timeline.Kind, record.Timeline.Key)
	}
	r.publish(newEntry(record))
	return nil
}

func (r *reader) onHidden(after eventlog.Position) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.publish(&Entry{Shard: r.shard, To: after})
	return nil
}

func (r *reader) onSkip(after eventlog.Position) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.publish(&Entry{Shard: r.shard, To: after})
	r.doubtAll()
	return nil
}

// onGap leaves it to each follower's own reader to find whether the gap concerns it.
func (r *reader) onGap(gap *history.GapError) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.restart(gap.Next)
	r.doubtAll()
	return nil
}

func (r *reader) publish(entry *Entry) {
	// The events of a record up to that sequence may be completed with those that this reader has missed.
	if len(r.places) == 0 || entry.To.Seq <= history.OwedUntil(entry.To) {
		r.restart(entry.To)
		return
	}
	entry.To.Unread = ""
	before := r.head.Seq
	r.head = entry.To
	r.recent.add(entry)
	for p := range r.places {
		p.hear(entry, before)
	}
}

// restart moves on to a position, and shares nothing that lies before it.
func (r *reader) restart(at eventlog.Position) {
	r.head = eventlog.Position{Seq: at.Seq, Op: at.Op}
	r.recent.restart(at.Seq)
	r.wakeFollowers()
}

func (r *reader) wakeFollowers() {
	for p := range r.places {
		p.follower.news.Ring()
	}
}

// doubtAll has every watcher read its key, since a record has gone by whose key is not known.
func (r *reader) doubtAll() {
	for _, watchers := range r.watchers {
		for w := range watchers {
			w.hear(nil)
		}
	}
}

// covers reports whether all that follows a position is among the recent entries, or still to come. It needs the lock.
func (r *reader) covers(at eventlog.Position) bool { return at.Seq >= r.recent.base && !isOwed(at) }
