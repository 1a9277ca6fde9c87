package listen

import (
	"context"
	"sync"
	"time"

	"github.com/unless/unless/internal/eventlog"
)

const (
	// readsAtOnce bounds the listeners that ask the broker at one time.
	readsAtOnce = 32
	// slowRead is how long a read counts against that bound. One that waits out a doubt must not hold up the others.
	slowRead = 250 * time.Millisecond
)

// Apart runs a listener's reads of the log, which must end with the context, and waits for them.
// Listeners come by the thousand after a restart, so only a few read at a time. They do so on another goroutine,
// since a read doubles the stack, and the listener would keep that for its whole wait.
func (h *Hub) Apart(ctx context.Context, read func() error) error {
	if err := h.reads.Acquire(ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { h.reads.Release(1) })
	defer release()
	defer time.AfterFunc(slowRead, release).Stop()
	result := make(chan error, 1)
	go func() { result <- read() }()
	return <-result
}

// Last is [eventlog.Store.Last] for a listener.
func (h *Hub) Last(ctx context.Context, kind, key string) (*eventlog.Record, error) {
	last := new(eventlog.Record)
	err := h.Apart(ctx, func() (err error) {
		*last, err = h.log.Last(ctx, kind, key)
		return err
	})
	return last, err
}
