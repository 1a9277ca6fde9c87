package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/internal/history"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/input"
)

const (
	defaultBatchSize = 256
	maxBatchSize     = 10_000
	// idleLook is how often a projection asks whether the log ends in removed
	// records, which no tail reports. A caller of Sync asks every syncLook.
	idleLook = 2 * time.Second
	syncLook = 25 * time.Millisecond
)

// Config describes a projection. Only Apply is needed.
type Config struct {
	// Apply folds a batch into the model, and saves the batch's checkpoint in the
	// same transaction. It is never called concurrently. Its error ends Run.
	Apply func(context.Context, Batch) error
	// BatchSize is the most records in a batch: 256 by default, at most 10,000.
	// A batch never waits to be filled.
	BatchSize int
}

// Batch is the next stretch of the log.
type Batch struct {
	// Records are in order for each key. Each has its events, and all its key's
	// actions after them. There may be none, when the log ends in removed or unreadable records.
	Records []eventstore.Record
	// Checkpoint is the place after these records, and Previous the place before them.
	Checkpoint, Previous Checkpoint
	// Missed says that retention may have removed records of this stretch before they
	// were read, as happens after a long downtime and can during a rebuild. An action
	// that the model has as unsettled may then be gone: [eventstore.Store.Last] tells.
	Missed bool

	// missedAfter has, for each shard, the sequence after which records were last missed, or 0.
	missedAfter []uint64
}

// Projection feeds the log to a read model. It is safe for concurrent use.
type Projection struct {
	store   *eventstore.Store
	config  Config
	running atomic.Bool
	look    clock.Bell

	mu sync.Mutex
	// applied has the sequence that the model has reached in each shard.
	applied []uint64
	moved   chan struct{}
}

// New returns a projection that is not yet running.
func New(store *eventstore.Store, config Config) (*Projection, error) {
	switch {
	case store == nil:
		return nil, input.Refuse("store", "is nil")
	case config.Apply == nil:
		return nil, input.Refuse("Apply", "is nil")
	case config.BatchSize < 0 || config.BatchSize > maxBatchSize:
		return nil, input.Refuse("batch size", "must be 1 to %d, not %d", maxBatchSize, config.BatchSize)
	}
	config.BatchSize = cmp.Or(config.BatchSize, defaultBatchSize)
	return &Projection{store: store, config: config, look: clock.NewBell(), moved: make(chan struct{})}, nil
}

// Run applies every record after the checkpoint, and then each new one, until the
// context ends; it returns nil then. To rebuild, empty the model and run from "".
//
// It waits out a broker that is away. It returns [eventstore.ErrAheadOfLog], an error of Apply,
// or one that waiting cannot mend. It may then be called again, from the saved checkpoint.
func (p *Projection) Run(ctx context.Context, from Checkpoint) error {
	if p.running.Swap(true) {
		return errors.New("unless: Run is already running on this projection")
	}
	defer p.running.Store(false)
	defer p.publish(nil)
	if err := p.run(ctx, from); ctx.Err() == nil {
		return err
	}
	return nil
}

func (p *Projection) run(ctx context.Context, from Checkpoint) error {
	places, err := from.places(p.store)
	if err != nil {
		return err
	}
	// No shard is applied until all are known to be sound.
	for shard, at := range places {
		if _, err := p.store.End(ctx, shard, at.position()); err != nil {
			return err
		}
	}
	p.publish(places)

	steps := make(chan step, p.config.BatchSize)
	group, ctx := errgroup.WithContext(ctx)
	for shard, at := range places {
		group.Go(func() error { return p.tail(ctx, shard, at, steps) })
	}
	group.Go(func() error { return p.fold(ctx, newCursor(p.store, from, places), steps) })
	return group.Wait()
}

func (p *Projection) tail(ctx context.Context, shard int, from place, steps chan<- step) error {
	send := func(to place, record *eventstore.Record) error {
		select {
		case steps <- step{shard: shard, to: to, record: record}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	tailing := history.WithTailOptions(ctx, history.TailOptions{
		// The steps that wait are the reserve. A model that lags would hold all that is read ahead beyond them.
		Frugal: true,
		OnSkip: func(after eventlog.Position) error { return send(placeAt(eventstore.Position(after)), nil) },
		// The cursor finds the gaps by itself, and marks the batch.
		OnGap: func(*history.GapError) error { return nil },
	})
	return p.store.Tail(tailing, shard, from.position(), func(record eventstore.Record) error { return send(placeAfter(record), &record) })
}

func (p *Projection) fold(ctx context.Context, c *cursor, steps <-chan step) error {
	ticker := time.NewTicker(idleLook)
	defer ticker.Stop()
	for {
		var err error
		select {
		case first := <-steps:
			more := min(len(steps), p.config.BatchSize-1)
			c.makeRoom(1 + more)
			c.add(first)
			for range more {
				c.add(<-steps)
			}
		case <-ticker.C:
			err = c.passRemoved(ctx)
		case <-p.look:
			err = c.passRemoved(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
		if !c.moved {
			continue
		}
		batch, err := c.cut()
		if err == nil {
			err = p.config.Apply(ctx, batch)
		}
		if err != nil {
			return fmt.Errorf("unless: apply a batch: %w", err)
		}
		p.publish(c.places)
	}
}

func (p *Projection) publish(places []place) {
	var applied []uint64
	for _, at := range places {
		applied = append(applied, at.Seq)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.moved)
	p.applied, p.moved = applied, make(chan struct{})
}

// Sync returns once the model has every command that was answered before the call,
// so that a query then sees it. It waits for Run, for as long as the context lets it.
func (p *Projection) Sync(ctx context.Context) error {
	ends := make([]uint64, p.store.Shards())
	for shard := range ends {
		var err error
		if ends[shard], err = p.store.End(ctx, shard, eventstore.Position{}); err != nil {
			return err
		}
	}
	ticker := time.NewTicker(syncLook)
	defer ticker.Stop()
	for {
		p.mu.Lock()
		applied, moved := p.applied, p.moved
		p.mu.Unlock()
		if slices.EqualFunc(applied, ends, func(seq, end uint64) bool { return seq >= end }) {
			return nil
		}
		select {
		case <-moved:
			ticker.Reset(syncLook)
		case <-ticker.C:
			p.look.Ring()
		case <-ctx.Done():
			return fmt.Errorf("unless: wait for a projection to catch up: %w", ctx.Err())
		}
	}
}
