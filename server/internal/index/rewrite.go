package index

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"time"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	rewriteEvery = time.Second
	// rewriteRest is how many times as long as a rewrite took the next one waits.
	// The index cannot follow the log during one, and erases may come without end.
	rewriteRest = 10
)

// rewriteAfterErases gets what was erased out of the index's files.
//
// Deleting the rows is not enough, even with secure_delete. The write-ahead log keeps
// old pages, and a page keeps stray copies of the entries that SQLite has moved to its
// neighbours. So the remaining rows are copied to a new file, which replaces the old ones.
func (x *Index) rewriteAfterErases(ctx context.Context) error {
	for {
		began := time.Now()
		err := x.rewriteIfNeeded(ctx)
		rest := max(rewriteEvery, rewriteRest*time.Since(began))
		switch {
		case needsRebuild(err) || errors.Is(err, errClosed):
			return err
		case err != nil && ctx.Err() == nil:
			// A disk with no room for the copy may still have enough for following the log.
			x.logger.ErrorContext(ctx, "the index cannot be rewritten, so its files may still hold erased keys", "file", x.path, "error", err)
			rest = max(rest, troubleWait)
		}
		if err := retry.Pause(ctx, rest); err != nil {
			return err
		}
	}
}

func (x *Index) copyPath() string { return x.path + ".new" }

func (x *Index) rewriteIfNeeded(ctx context.Context) error {
	var needed bool
	err := x.read(ctx, func(tx *sql.Tx) error { return tx.QueryRow(`SELECT must_rewrite FROM progress`).Scan(&needed) })
	if err != nil || !needed {
		return err
	}
	x.writing.Lock()
	defer x.writing.Unlock()
	// A crash may have left a copy, from before the latest erase.
	if err := removeFiles(x.copyPath()); err != nil {
		return err
	}
	err = x.use(func(db *database) error {
		_, err := db.writer.ExecContext(ctx, `VACUUM INTO ?`, x.copyPath())
		return err
	})
	if err == nil {
		err = x.switchToCopy()
	}
	if err != nil {
		return errors.Join(err, removeFiles(x.copyPath()))
	}
	return x.use(func(db *database) error {
		_, err := db.writer.ExecContext(ctx, `UPDATE progress SET must_rewrite = FALSE`)
		return err
	})
}

// switchToCopy removes the old files first, so that an old write-ahead log is never
// applied to the copy. A crash in between leaves no index, which is then rebuilt.
func (x *Index) switchToCopy() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed {
		return errClosed
	}
	_ = x.db.close() // The copy has all that the old files could lose.
	x.db = nil
	err := removeFiles(x.path)
	if err == nil {
		err = os.Rename(x.copyPath(), x.path)
	}
	if err == nil {
		x.db, err = openDatabase(x.path)
	}
	if err != nil {
		return errors.Join(errUnusable, err)
	}
	return nil
}
