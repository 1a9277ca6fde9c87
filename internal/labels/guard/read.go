package guard

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/keylock"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/timers/hint"
)

const labelsAtOnce = 32

// ReadOperations returns the last record of the timeline that has a label's operations. Known is one that it has had, or 0.
func (g *Guard) ReadOperations(ctx context.Context, label rules.Label, known uint64) (eventlog.Record, error) {
	at := g.log.Locate(rules.OperationsKind, string(label))
	return g.log.ReadKey(ctx, at, rules.OperationsKind, string(label), known)
}

// ReadIndexed returns the last record of a timeline that had one at seq. Its Seq is 0 if that is gone for good.
func (g *Guard) ReadIndexed(ctx context.Context, at eventlog.Address, seq uint64) (eventlog.Record, error) {
	last, err := g.log.Read(ctx, at, seq)
	if err != nil || last.Seq >= seq {
		return last, err
	}
	gone, err := g.log.CheckMissing(ctx, at, hint.Hint{Shard: at.Shard(), Name: at.Name(), Seq: seq})
	if err == nil && !gone {
		err = eventlog.ErrStaleRead
	}
	return last, err
}

func (g *Guard) operationsOf(ctx context.Context, labels []rules.Label) ([]rules.Operation, error) {
	if len(labels) == 1 {
		return g.readShared(ctx, labels[0])
	}
	found := make([][]rules.Operation, len(labels))
	var group errgroup.Group
	group.SetLimit(labelsAtOnce)
	for i, label := range labels {
		group.Go(func() (err error) {
			found[i], err = g.readShared(ctx, label)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(found...), err
}

// readShared returns a label's operations from a read that begins after the call. The result is read-only.
func (g *Guard) readShared(ctx context.Context, label rules.Label) ([]rules.Operation, error) {
	read := g.reads.join(label)
	err := g.reads.turns.Lock(ctx, string(label))
	g.reads.close(label, read)
	if err != nil {
		return nil, err
	}
	defer g.reads.turns.Unlock(string(label))
	if !read.done {
		last, err := g.ReadOperations(ctx, label, 0)
		if err != nil {
			return nil, err
		}
		read.ops = last.Timeline.Operations
		read.done = true
	}
	return read.ops, nil
}

// sharedReads lets the claims that wait for one label's operations share a read.
type sharedReads struct {
	mu sync.Mutex
	// next has, for each label, the read that has not begun yet. A claim may join only that one.
	next  map[rules.Label]*sharedRead
	turns keylock.Locks
}

type sharedRead struct {
	done bool
	ops  []rules.Operation
}

func (r *sharedReads) join(label rules.Label) *sharedRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	read := r.next[label]
	if read == nil {
		read = new(sharedRead)
		r.next[label] = read
	}
	return read
}

// close keeps later callers from joining a read.
func (r *sharedReads) close(label rules.Label, read *sharedRead) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next[label] == read {
		delete(r.next, label)
	}
}
