package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// streamFiles follows one stream's blocks, and syncs those that have changed.
type streamFiles struct {
	name, dir string
	store     *fileStore
	// synced is how the store stood when its last sync began.
	synced storeMark
	// newest is the block to which the server appended then. It stays open, so that a sync is one system call.
	newest       *os.File
	newestNumber int
}

// watchStream begins to follow a store that syncs each write, and then stops it from doing so.
// It returns nil if the stream has been deleted meanwhile.
func watchStream(name string, store *fileStore) (*streamFiles, error) {
	store.mu.RLock()
	defer store.mu.RUnlock()
	s := &streamFiles{name: name, dir: store.config.StoreDir, store: store, synced: store.mark()}
	if s.isClosed() {
		return nil, nil
	}
	numbers, err := listBlocks(s.blockDir())
	if err != nil || len(numbers) == 0 {
		return nil, err
	}
	s.newestNumber = slices.Max(numbers)
	if err := s.noteNewest(); err != nil {
		return nil, err
	}
	s.newest, err = patiently(os.Open, blockPath(s.blockDir(), s.newestNumber))
	if err != nil {
		return nil, err
	}
	store.stopSyncingAppends()
	return s, nil
}

func (s *streamFiles) blockDir() string { return filepath.Join(s.dir, blocksFolder) }

// noteNewest needs all older blocks to be on disk. A hole in a derived stream does no harm, so only a log gets the note.
func (s *streamFiles) noteNewest() error {
	if !isLog(s.name) {
		return nil
	}
	return noteSyncedBlock(s.dir, s.newestNumber)
}

// mayHaveChanged makes no system call, and does not wait for a write that is under way.
func (s *streamFiles) mayHaveChanged() bool {
	if !s.store.mu.TryRLock() {
		return true
	}
	defer s.store.mu.RUnlock()
	return s.store.mark() != s.synced
}

// sync returns once all that the server had written to the stream before the call is on disk.
func (s *streamFiles) sync() error {
	newestBefore := s.newestNumber
	work, err := s.takeChanges()
	defer work.close()
	if err != nil {
		return err
	}
	if err := work.sync(); err != nil || s.newestNumber == newestBefore {
		return err
	}
	return s.noteNewest()
}

// takeChanges opens the files under the store's lock, so that none is moved meanwhile.
func (s *streamFiles) takeChanges() (work unsyncedFiles, err error) {
	s.store.mu.RLock()
	defer s.store.mu.RUnlock()
	s.store.stopSyncingAppends() // A change of the stream's configuration switches it back.
	was, now := s.synced, s.store.mark()
	s.synced = now
	if now == was {
		return work, nil
	}
	hasNewBlock := now.newestBlock != was.newestBlock
	if !hasNewBlock && now.removed == was.removed {
		return unsyncedFiles{newest: s.newest}, nil
	}
	// A removal may have replaced or deleted any block.
	work.folders = []string{s.blockDir()}
	if hasNewBlock {
		// A purge of everything moves the new block to a new folder, which takes the old one's name.
		work.folders = append(work.folders, s.dir)
	}
	err = s.openBlocks(&work)
	if now.closed && errors.Is(err, fs.ErrNotExist) {
		return work, nil // The stream was deleted.
	}
	return work, err
}

// openBlocks adds the block that was the newest, unless it is gone, and all after it.
func (s *streamFiles) openBlocks(work *unsyncedFiles) error {
	numbers, err := listBlocks(s.blockDir())
	if err != nil {
		return err
	}
	for _, number := range numbers {
		if number < s.newestNumber {
			continue
		}
		path := blockPath(s.blockDir(), number)
		// Only a file that was open when the disk failed a write is sure to report that, so it is kept if it can be.
		if number == s.newestNumber && isOpenAs(path, s.newest) {
			work.newest = s.newest
			continue
		}
		block, err := patiently(os.Open, path)
		if err != nil {
			return err
		}
		if work.newest != nil {
			work.older = append(work.older, work.newest)
		} else {
			work.gone = s.newest
		}
		work.newest, s.newest, s.newestNumber = block, block, number
	}
	if work.newest == nil {
		return &fs.PathError{Op: "find the newest block in", Path: s.blockDir(), Err: fs.ErrNotExist}
	}
	return nil
}

func isOpenAs(path string, file *os.File) bool {
	named, namedErr := os.Stat(path)
	open, openErr := file.Stat()
	return namedErr == nil && openErr == nil && os.SameFile(named, open)
}

func (s *streamFiles) isClosed() bool { return s.synced.closed }

func (s *streamFiles) close() { _ = s.newest.Close() }

// unsyncedFiles is one stream's part of a round.
type unsyncedFiles struct {
	// older are the blocks that the server has filled since the last round, oldest first.
	older  []*os.File
	newest *os.File
	// gone was the newest block, until the server deleted it or replaced it with a synced copy.
	gone    *os.File
	folders []string
}

func (u *unsyncedFiles) sync() error {
	// A block that reached the disk before an older one would leave a hole in the stream.
	for _, block := range u.older {
		if err := syncData(block); err != nil {
			return err
		}
	}
	// A new block whose name outlasts its content is empty, and the server passes over it.
	var folders errgroup.Group
	for _, folder := range u.folders {
		folders.Go(func() error { return syncIfThere(folder) })
	}
	var err error
	if u.newest != nil {
		err = syncData(u.newest)
	}
	return errors.Join(err, folders.Wait())
}

func (u *unsyncedFiles) close() {
	for _, block := range u.older {
		_ = block.Close()
	}
	if u.gone != nil {
		_ = u.gone.Close()
	}
}
