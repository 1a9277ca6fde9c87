package listen

import (
	"context"
	"errors"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
)

// question asks the broker where a shard ends, for all who came before it was sent.
type question struct {
	answered chan struct{}
	end      uint64
	err      error
}

// end returns where the shard ends at some time after the call. It stops a reader
// that has records which the log has lost since, and then returns [eventlog.ErrAheadOfLog].
func (r *reader) end(ctx context.Context) (uint64, error) {
	r.mu.Lock()
	if r.unsent == nil {
		r.unsent = &question{answered: make(chan struct{})}
		go r.ask()
	}
	q := r.unsent
	r.mu.Unlock()
	select {
	case <-q.answered:
		return q.end, q.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (r *reader) ask() {
	r.asking.Lock()
	defer r.asking.Unlock()
	r.mu.Lock()
	q, head := r.unsent, r.head
	r.unsent = nil
	r.mu.Unlock()

	q.end, q.err = history.End(r.ctx, r.log, r.shard, head)
	if errors.Is(q.err, eventlog.ErrAheadOfLog) {
		r.stop(q.err)
	}
	if r.ctx.Err() != nil {
		q.err = context.Cause(r.ctx)
	}
	close(q.answered)
}
