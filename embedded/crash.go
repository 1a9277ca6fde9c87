package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	indexFile = "index.db"
	// expiriesFile lists the sequences that have a time to live.
	expiriesFile = "thw.db"
	// Each record ends in a checksum. The index ends in that of the last record that it knows, and then its own.
	checksumBytes = 8
)

// mendFolder puts right what a crash can leave, before the server looks. It returns the sizes of the logs' torn writes.
func mendFolder(dataDir string, crashed bool, logger *slog.Logger) (torn map[string]int, err error) {
	streams, err := os.ReadDir(streamsDir(dataDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	torn = map[string]int{}
	for _, stream := range streams {
		name, dir := stream.Name(), filepath.Join(streamsDir(dataDir), stream.Name())
		if !stream.IsDir() {
			continue
		}
		if err := removeBlockCopies(filepath.Join(dir, blocksFolder)); err != nil {
			return nil, fmt.Errorf("open stream %s: %w", name, err)
		}
		if crashed {
			if err := mendStream(dir, logger); err != nil {
				return nil, fmt.Errorf("mend stream %s after a crash: %w", name, err)
			}
		}
		if isLog(name) {
			if err := forgetSyncedBlock(dir); err != nil {
				return nil, fmt.Errorf("open stream %s: %w", name, err)
			}
			if torn[name], err = findTornWrite(filepath.Join(dir, blocksFolder), crashed); err != nil {
				return nil, fmt.Errorf("read the end of stream %s: %w", name, err)
			}
		}
	}
	if crashed {
		return torn, syncTree(dataDir)
	}
	return torn, nil
}

// removeBlockCopies removes what a crash has left of a block's rewriting. The server never
// looks at such a copy again, so the records in it would outlast their erase and their retention.
func removeBlockCopies(blockDir string) error {
	entries, err := os.ReadDir(blockDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, blockSuffix+".tmp") || strings.HasSuffix(name, ".new") {
			err = errors.Join(err, os.Remove(filepath.Join(blockDir, name)))
		}
	}
	return err
}

func mendStream(dir string, logger *slog.Logger) error {
	name, blockDir := filepath.Base(dir), filepath.Join(dir, blocksFolder)
	mended, err := mendChecksum(dir)
	if err != nil {
		return err
	}
	if mended {
		logger.Warn("a crash cut short a write of a stream's metadata, which is now finished", "stream", name)
	}
	if !isOwnStream(name) {
		return nil
	}
	// It may name a sequence that was lost and will be used again. The server makes it anew from the blocks.
	if err := removeIfThere(filepath.Join(blockDir, expiriesFile)); err != nil {
		return err
	}
	if err := dropBlocksAfterHole(dir); err != nil {
		return err
	}
	path, block, err := readLastBlock(blockDir)
	if err != nil {
		return err
	}
	if isLog(name) {
		return dropOutdatedIndex(filepath.Join(blockDir, indexFile), block)
	}
	// The server would report a torn write as damage, and all timers would be rebuilt. A real loss shows in the checkpoints.
	if part := partialRecord(block); part > 0 {
		return os.Truncate(path, int64(len(block)-part))
	}
	return nil
}

// dropOutdatedIndex removes an index that does not end where the log does. The server would not use it, except to
// skip the sequences that it knows and the blocks do not. Those were never synced, and the gap would look like a loss.
func dropOutdatedIndex(path string, lastBlock []byte) error {
	index, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	end := len(index) - checksumBytes
	if end >= checksumBytes && bytes.HasSuffix(lastBlock, index[end-checksumBytes:end]) {
		return nil
	}
	return os.Remove(path)
}

// syncTree syncs what a killed process has left in the system's cache, which clients are about to see.
func syncTree(dataDir string) error {
	var syncs errgroup.Group
	syncs.SetLimit(maxSyncsAtOnce)
	err := filepath.WalkDir(streamsDir(dataDir), func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && (entry.IsDir() || filepath.Ext(path) == blockSuffix) {
			syncs.Go(func() error { return syncIfThere(path) })
		}
		return err
	})
	return errors.Join(err, syncs.Wait())
}
