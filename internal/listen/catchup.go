package listen

import (
	"context"
	"errors"
	"time"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
)

// turn is how long a follower keeps a reader of its own while another waits for one. It asks
// again only when it has taken all that was read, so one whose client has stalled is in nobody's way.
const turn = 250 * time.Millisecond

var errTurnOver = errors.New("the follower's turn is over")

// catchUp is a follower's own reader of one shard. It ends when the shared reader covers the rest, or its turn is over.
type catchUp struct {
	follower *Follower
	shared   *reader
	// entries is closed at the end, and err is set before that.
	entries chan *Entry
	err     error
	// turns is nil until the first record, so that a slow broker cannot use up a turn.
	turns *time.Ticker
}

func (f *Follower) startCatchUp(shared *reader, from eventlog.Position) *catchUp {
	c := &catchUp{follower: f, shared: shared, entries: make(chan *Entry, batch)}
	f.catchingUp.Go(func() {
		if err := c.run(f.ctx, from); !errors.Is(err, errTurnOver) {
			c.err = err
		}
		close(c.entries)
		f.news.Ring()
	})
	return c
}

func (c *catchUp) run(ctx context.Context, from eventlog.Position) error {
	hub := c.follower.hub
	if !hub.catchUps.TryAcquire(1) {
		hub.queued.Add(1)
		err := hub.catchUps.Acquire(ctx, 1)
		hub.queued.Add(-1)
		if err != nil {
			return err
		}
	}
	defer hub.catchUps.Release(1)

	pass := func(after eventlog.Position) error { return c.hand(ctx, &Entry{Shard: c.shared.shard, To: after}) }
	tailing := history.WithTailOptions(ctx, history.TailOptions{
		OnHidden: pass, OnSkip: pass, OnGap: func(gap *history.GapError) error { return gap }, Frugal: true,
	})
	return history.Tail(tailing, hub.log, c.shared.shard, from, func(record eventlog.Record) error {
		return c.hand(ctx, newEntry(record))
	})
}

func (c *catchUp) hand(ctx context.Context, entry *Entry) error {
	if c.turns == nil {
		c.turns = time.NewTicker(turn)
	}
	for {
		select {
		case c.entries <- entry:
			c.follower.news.Ring()
			return c.endIfCovered(entry.To)
		case <-c.turns.C:
			if c.follower.hub.queued.Load() > 0 {
				return errTurnOver
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *catchUp) endIfCovered(at eventlog.Position) error {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	if c.shared.covers(at) {
		return errTurnOver
	}
	return nil
}
