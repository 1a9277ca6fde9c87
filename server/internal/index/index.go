// Package index is a read model of the log in SQLite, which lists actions and series a
// page at a time. It holds what the timelines remember, and can always be rebuilt.
package index

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

const (
	batchSize = 1000
	// troubleWait is the pause after a failure of the disk, which may be full only for a while.
	troubleWait = 5 * time.Second
)

// ErrRebuilding says that a query found the file damaged or missing. Run makes a new one.
var ErrRebuilding = errors.New("the index is being rebuilt")

var errClosed = errors.New("the index is closed")

// Index is safe for concurrent use.
type Index struct {
	store      *eventstore.Store
	now        func() time.Time
	logger     *slog.Logger
	path       string
	lock       *flock.Flock
	projection *projections.Projection
	dueNext    dueCache

	// writing is held for each write, and for a whole rewrite, whose copy would lack a write made meanwhile. Take it before mu.
	writing sync.Mutex
	// mu is held for writing only to replace or close what follows.
	mu     sync.RWMutex
	db     *database
	closed bool
	// damaged carries what a reader found to Run, which rebuilds.
	damaged chan error
}

// Open opens the index in a folder, which only one process may use at a time.
// It replaces a file that is damaged or of another format.
func Open(dir string, s *scheduler.Scheduler, logger *slog.Logger) (*Index, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	x := &Index{
		store: s.Store(), now: s.Now, logger: logger, path: filepath.Join(dir, "actions.db"),
		lock: flock.New(filepath.Join(dir, "actions.lock")), damaged: make(chan error, 1),
		dueNext: dueCache{kinds: make(map[string]keptCounts)},
	}
	if x.projection, err = projections.New(x.store, projections.Config{Apply: x.apply, BatchSize: batchSize}); err != nil {
		return nil, err
	}
	if err := x.claimFolder(); err != nil {
		return nil, err
	}
	if x.db, err = openDatabase(x.path); needsRebuild(err) {
		err = x.reset(err)
	}
	if err != nil {
		return nil, errors.Join(err, x.lock.Unlock())
	}
	return x, nil
}

// claimFolder makes the folder and locks it anew, as a lock on a file that was deleted keeps nobody out.
func (x *Index) claimFolder() error {
	dir := filepath.Dir(x.path)
	if err := errors.Join(os.MkdirAll(dir, 0o700), x.lock.Unlock()); err != nil {
		return err
	}
	locked, err := x.lock.TryLock()
	if err == nil && !locked {
		return fmt.Errorf("another server is using %s; give each its own folder", dir)
	}
	return err
}

// Close waits for the queries under way. Later ones fail.
func (x *Index) Close() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closed = true
	return errors.Join(x.db.close(), x.lock.Unlock())
}

// Sync returns once the index has every command that was answered before the call.
func (x *Index) Sync(ctx context.Context) error { return x.projection.Sync(ctx) }

// Run follows the log and prunes until the context ends, and returns nil then.
// It waits out trouble with its own file, which must not stop the actions.
func (x *Index) Run(ctx context.Context) error {
	for {
		err := x.follow(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case needsRebuild(err):
			err = x.reset(err)
		case !isDatabaseError(err):
			return fmt.Errorf("unless: index the log: %w", err)
		}
		if err != nil {
			x.logger.ErrorContext(ctx, "the index cannot be written, so lists fall behind", "file", x.path, "error", err)
			_ = retry.Pause(ctx, troubleWait)
		}
	}
}

func (x *Index) follow(ctx context.Context) error {
	var checkpoint projections.Checkpoint
	err := x.use(func(db *database) error {
		return db.writer.QueryRowContext(ctx, `SELECT checkpoint FROM progress`).Scan(&checkpoint)
	})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return x.projection.Run(ctx, checkpoint) })
	group.Go(func() error { return every(ctx, pruneEvery, x.prune) })
	group.Go(func() error { return every(ctx, pruneEvery, x.audit) })
	group.Go(func() error { return x.rewriteAfterErases(ctx) })
	group.Go(func() error { return x.regroupWhenKeysChange(ctx) })
	group.Go(func() error {
		select {
		case err := <-x.damaged:
			return err
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}

func every(ctx context.Context, interval time.Duration, do func(context.Context) error) error {
	for {
		if err := do(ctx); err != nil {
			return err
		}
		if err := retry.Pause(ctx, interval); err != nil {
			return err
		}
	}
}

func needsRebuild(err error) bool {
	input, ok := errors.AsType[*action.InputError](err)
	return ok && input.Field == "checkpoint" || errors.Is(err, eventstore.ErrAheadOfLog) || isDamage(err)
}

// reset starts again from an empty file.
func (x *Index) reset(cause error) (err error) {
	x.logger.Warn("rebuilding the index from the log", "file", x.path, "cause", cause)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed {
		return errClosed
	}
	_ = x.db.close()
	x.db = nil
	x.damaged = make(chan error, 1) // What the old one holds is about the old file.
	if err := x.claimFolder(); err != nil {
		return err
	}
	if err := errors.Join(removeFiles(x.path), removeFiles(x.copyPath())); err != nil {
		return err
	}
	x.db, err = openDatabase(x.path)
	return err
}

func (x *Index) use(do func(*database) error) error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.closed {
		return errClosed
	}
	err := errUnusable
	if x.db != nil {
		// Open connections would carry on with a deleted file, and new ones find no table.
		if err = do(x.db); !x.db.isAt(x.path) {
			err = errMissing
		}
	}
	if !isDamage(err) {
		return err
	}
	select {
	case x.damaged <- err:
	default:
	}
	return fmt.Errorf("%w: %w", ErrRebuilding, err)
}
