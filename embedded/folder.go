package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrFolderInUse says that another broker is running on the data folder.
var ErrFolderInUse = errors.New("embedded: the data folder is in use by another broker")

// metaEmptyAfterCrash marks the streams whose content vouches for other streams.
const metaEmptyAfterCrash = "unless.empty_after_crash"

// folder is a data folder that this process has locked. The server takes no lock of its own.
type folder struct {
	lock *flock.Flock
	// unsynced names a file that exists while writes may be acknowledged before they are synced.
	unsynced string
	// unclosed names a file that exists from a start until all is synced at the close.
	unclosed string
}

func openFolder(dir string) (*folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("embedded: make the data folder: %w", err)
	}
	f := &folder{
		lock:     flock.New(filepath.Join(dir, "lock")),
		unsynced: filepath.Join(dir, "unsynced"),
		unclosed: filepath.Join(dir, "unclosed"),
	}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("embedded: lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%w: %s; to share data between processes, use a NATS server", ErrFolderInUse, dir)
	}
	return f, nil
}

func (f *folder) unlock() error { return f.lock.Unlock() }

// crashed reports whether the last run ended without a close.
func (f *folder) crashed() bool { return exists(f.unclosed) || exists(f.unsynced) }

// recover deals with a run that ended before all was synced. Streams sync
// independently, so a checkpoint could vouch for writes that were lost.
func (f *folder) recover(ctx context.Context, js jetstream.JetStream, syncsAlways bool, logger *slog.Logger) error {
	if exists(f.unsynced) {
		logger.WarnContext(ctx, "the broker was not closed, and does not sync every write: timers are rebuilt from the log")
		if err := emptyCheckpoints(ctx, js); err != nil {
			return err
		}
	}
	if syncsAlways {
		return removeIfThere(f.unsynced)
	}
	return writeSynced(f.unsynced, nil)
}

func (f *folder) markOpen() error { return writeSynced(f.unclosed, nil) }

func (f *folder) markClosed() error {
	return errors.Join(removeIfThere(f.unsynced), removeIfThere(f.unclosed))
}

func emptyCheckpoints(ctx context.Context, js jetstream.JetStream) error {
	streams := js.ListStreams(ctx)
	var failed error
	for info := range streams.Info() {
		if info.Config.Metadata[metaEmptyAfterCrash] == "" {
			continue
		}
		stream, err := js.Stream(ctx, info.Config.Name)
		if err == nil {
			err = stream.Purge(ctx)
		}
		failed = errors.Join(failed, err)
	}
	return errors.Join(failed, streams.Err())
}
