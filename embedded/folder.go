package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	dir  string
	lock *flock.Flock
	// node names a file that has the name of the cluster's node to which the folder belongs, if any.
	node string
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
		dir:      dir,
		node:     filepath.Join(dir, "node"),
		lock:     flock.New(filepath.Join(dir, "lock")),
		unsynced: filepath.Join(dir, "unsynced"),
		unclosed: filepath.Join(dir, "unclosed"),
	}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("embedded: lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%w: %s; each process needs a folder of its own", ErrFolderInUse, dir)
	}
	return f, nil
}

func (f *folder) unlock() error { return f.lock.Unlock() }

// checkUse refuses to open a single broker's data in a cluster, or the other way round. The server would
// not find the actions there, and could delete them.
func (f *folder) checkUse(clustered bool) error {
	const advice = "to move the data, take a final backup (unless backup --final) and restore it into a new folder"
	hasStreams, err := f.hasStreams()
	if err != nil {
		return err
	}
	switch isNode := exists(f.node); {
	case isNode && !clustered:
		return errors.New("the folder belongs to a cluster's node, so it needs its peers; " + advice)
	case !isNode && clustered && hasStreams:
		return errors.New("the folder has the data of a single broker, so it cannot have peers; " + advice)
	}
	return nil
}

func (f *folder) hasStreams() (bool, error) {
	streams, err := os.ReadDir(streamsDir(f.dir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return len(streams) > 0, err
}

// nodeName returns "" for a folder that has no streams yet, so that a name from a mistaken list does not stick.
func (f *folder) nodeName() (string, error) {
	if has, err := f.hasStreams(); err != nil || !has {
		return "", err
	}
	name, err := os.ReadFile(f.node)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(name), err
}

func (f *folder) becomeNode(name string) error { return writeSynced(f.node, []byte(name)) }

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
