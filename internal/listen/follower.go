package listen

import (
	"context"
	"errors"
	"sync"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
)

// batch bounds the entries of one shard that a follower holds at a time.
const batch = 64

// Follower gets the entries of every shard, each shard's in order, and each once. It takes them from the shared
// readers when it can, and from readers of its own while it is too far behind. Only one goroutine may use it.
type Follower struct {
	hub    *Hub
	wants  func(kind, key string) bool
	news   clock.Bell
	places []*place

	// ctx and catchingUp are for the follower's own readers.
	ctx        context.Context
	cancel     context.CancelFunc
	catchingUp sync.WaitGroup
}

// place is a follower's part in one shard. The lock of its reader guards it.
type place struct {
	follower *Follower
	reader   *reader
	// at is how far the follower has come, and told the sequence of the last entry that it was given.
	at   eventlog.Position
	told uint64
	// joinedAt is where the shard ended when the follower began. Until the reader has come
	// that far, the recent entries may have one that an earlier erase has removed.
	joinedAt uint64
	// own is nil unless the follower is catching up.
	own *catchUp
}

// Follow begins after a position in each shard, or now if from is nil. The context bounds only this call.
// The follower gets the events of the keys that it wants, which must be quick to tell. The caller must close it.
func (h *Hub) Follow(ctx context.Context, from []eventlog.Position, wants func(kind, key string) bool) (*Follower, error) {
	f := &Follower{hub: h, wants: wants, news: clock.NewBell()}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	for shard := range h.log.Shards() {
		p, err := f.enter(ctx, shard)
		if errors.Is(err, eventlog.ErrAheadOfLog) {
			p, err = f.enter(ctx, shard) // It gets a new reader.
		}
		if err != nil {
			f.Close()
			return nil, err
		}
		f.places = append(f.places, p)
		if from == nil {
			p.begin(eventlog.Position{Seq: p.joinedAt})
		} else {
			p.begin(from[shard])
		}
	}
	return f, nil
}

// enter makes a place that has not begun.
func (f *Follower) enter(ctx context.Context, shard int) (*place, error) {
	r, err := f.hub.join(ctx, shard)
	if err != nil {
		return nil, err
	}
	p := &place{follower: f, reader: r}
	r.mu.Lock()
	r.places[p] = struct{}{}
	r.mu.Unlock()

	p.joinedAt, err = r.end(ctx)
	if err != nil {
		p.leave()
		return nil, err
	}
	return p, nil
}

// Began returns where each shard ended when the follower began.
func (f *Follower) Began() []eventlog.Position {
	ends := make([]eventlog.Position, len(f.places))
	for shard, p := range f.places {
		ends[shard].Seq = p.joinedAt
	}
	return ends
}

// News rings when there may be something to take.
func (f *Follower) News() <-chan struct{} { return f.news }

// Take returns the next entries, if any, without waiting. They count even if there is an error, which
// ends the follower. That may be a gap, or [eventlog.ErrAheadOfLog].
func (f *Follower) Take() (entries []*Entry, err error) {
	for _, p := range f.places {
		taken, err := p.take()
		entries = append(entries, taken...)
		if err != nil {
			return entries, err
		}
	}
	return entries, nil
}

// Close ends the follower's own readers, and leaves the shared ones.
func (f *Follower) Close() {
	f.cancel()
	f.catchingUp.Wait()
	for _, p := range f.places {
		p.leave()
	}
}

func (f *Follower) wantsEntry(entry *Entry) bool {
	return len(entry.Events) > 0 && f.wants(entry.Kind, entry.Key)
}

func (p *place) begin(at eventlog.Position) {
	p.reader.mu.Lock()
	defer p.reader.mu.Unlock()
	p.at, p.told = at, at.Seq
	p.follower.news.Ring()
}

func (p *place) leave() {
	p.reader.mu.Lock()
	delete(p.reader.places, p)
	p.reader.mu.Unlock()
	p.follower.hub.leave(p.reader)
}

// hear is called with each new entry, and the sequence that the reader had before it.
// A follower that is up to date and does not want the entry is moved past it, and sleeps on.
func (p *place) hear(entry *Entry, before uint64) {
	switch {
	case p.own != nil, p.at.Seq >= entry.To.Seq:
	case p.at.Seq >= before && !isOwed(p.at) && !p.follower.wantsEntry(entry):
		p.at = entry.To
	default:
		p.follower.news.Ring()
	}
}

func (p *place) take() (entries []*Entry, err error) {
	r := p.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ctx.Err() != nil:
		return nil, context.Cause(r.ctx)
	case p.own != nil:
		entries, err = p.takeOwn()
	case !r.covers(p.at):
		p.own = p.follower.startCatchUp(r, p.at)
	case r.head.Seq >= p.joinedAt:
		entries = p.takeShared()
	}
	if len(entries) > 0 {
		p.told = entries[len(entries)-1].To.Seq
	}
	if p.at.Seq > p.told {
		entries = append(entries, &Entry{Shard: r.shard, To: p.at})
		p.told = p.at.Seq
	}
	return entries, err
}

func (p *place) takeShared() (entries []*Entry) {
	for _, entry := range p.reader.recent.after(p.at.Seq) {
		if len(entries) == batch {
			p.follower.news.Ring()
			break
		}
		p.at = entry.To
		if p.follower.wantsEntry(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (p *place) takeOwn() (entries []*Entry, err error) {
	for range batch {
		select {
		case entry, open := <-p.own.entries:
			if !open {
				err, p.own = p.own.err, nil
				p.follower.news.Ring()
				return entries, err
			}
			p.at = entry.To
			if p.follower.wantsEntry(entry) {
				entries = append(entries, entry)
			}
		default:
			return entries, nil
		}
	}
	p.follower.news.Ring()
	return entries, nil
}
