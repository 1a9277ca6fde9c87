package admission

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
)

// busy is the time before which a kind starts nothing, because a handler has said that its service is busy.
type busy struct {
	// until is in Unix nanoseconds, and 0 if no handler has said so.
	until atomic.Int64
	mu    sync.Mutex
	// revision and stored are those of the newest stored time that was seen. Cleared is closed, and replaced, when until is lowered.
	revision uint64
	stored   int64
	cleared  chan struct{}
}

func busyKey(kind string) string { return "busy." + kind }

func (c *Controller) busyOf(kind string) *busy {
	found, _ := c.busy.LoadOrStore(kind, &busy{cleared: make(chan struct{})})
	return found.(*busy)
}

// adopt takes a stored time. Only a resume lowers the present one. It stores zero, which a new and shorter hold may have replaced by now.
func (b *busy) adopt(until int64, revision uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if revision > b.revision {
		if until == 0 || until < b.stored {
			b.until.Store(until)
			close(b.cleared)
			b.cleared = make(chan struct{})
		}
		b.revision, b.stored = revision, until
	}
	b.until.Store(max(b.until.Load(), until))
}

// SetBusy holds a kind back until a time, unless it is held for longer. The zero time ends the hold. This process obeys at
// once. It reports whether the stored time has changed, so that the others are to call [Controller.LoadBusy].
func (c *Controller) SetBusy(ctx context.Context, kind string, until time.Time) (changed bool, err error) {
	b, want := c.busyOf(kind), int64(0)
	if !until.IsZero() {
		want = until.UnixNano()
		b.adopt(want, 0)
	}
	for backoff := (retry.Backoff{}); ; {
		stored, revision, err := c.readBusy(ctx, kind)
		if err != nil || stored == want || want != 0 && stored > want {
			return false, err
		}
		if revision, err = kv.Swap(ctx, c.Control, busyKey(kind), strconv.AppendInt(nil, want, 10), revision); err == nil {
			b.adopt(want, revision)
			return true, nil
		}
		if !retry.Conflict(err) && !retry.Transient(err) || backoff.Wait(ctx) != nil {
			return false, err
		}
	}
}

// LoadBusy reads the time until which a kind is held back.
func (c *Controller) LoadBusy(ctx context.Context, kind string) error {
	until, revision, err := c.readBusy(ctx, kind)
	if err == nil {
		c.busyOf(kind).adopt(until, revision)
	}
	return err
}

// StoredBusy reads the time until which a kind is held back, without adopting it. It is zero if there is none.
func (c *Controller) StoredBusy(ctx context.Context, kind string) (time.Time, error) {
	until, _, err := c.readBusy(ctx, kind)
	if until == 0 {
		return time.Time{}, err
	}
	return time.Unix(0, until), err
}

func (c *Controller) readBusy(ctx context.Context, kind string) (until int64, revision uint64, err error) {
	err = retry.Do(ctx, func(ctx context.Context) (err error) {
		var value []byte
		value, revision, err = kv.Load(ctx, c.Control, busyKey(kind))
		until, _ = strconv.ParseInt(string(value), 10, 64) // No value means no hold.
		return err
	})
	return until, revision, err
}

// busyUntil returns the zero time unless the kind is held back now.
func (k Kind) busyUntil() time.Time {
	if k.busy == nil || k.busy.until.Load() == 0 {
		return time.Time{}
	}
	if until := time.Unix(0, k.busy.until.Load()); until.After(k.clock.Now()) {
		return until
	}
	return time.Time{}
}

// awaitNotBusy reports whether it had to wait.
func (g *Gate) awaitNotBusy(ctx context.Context) (waited bool) {
	for ; !g.busyUntil().IsZero() && ctx.Err() == nil; waited = true {
		g.busy.mu.Lock()
		cleared := g.busy.cleared
		g.busy.mu.Unlock()
		over := clock.NewBell()
		stop := g.clock.At(time.Unix(0, g.busy.until.Load()), over.Ring)
		g.heldBack.Add(1)
		select {
		case <-over:
		case <-cleared:
		case <-ctx.Done():
		}
		g.heldBack.Add(-1)
		stop()
	}
	return waited
}
