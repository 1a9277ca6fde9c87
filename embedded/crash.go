package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const (
	indexFile = "index.db"
	// Each record ends in a checksum. The index ends in that of the last record that it knows, and then its own.
	checksumBytes = 8
)

// mendFolder puts right what a crash can leave, before the server looks. It returns the sizes of the logs' torn writes.
func mendFolder(dataDir string, crashed bool) (torn map[string]int, err error) {
	streams, err := os.ReadDir(streamsDir(dataDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	torn = map[string]int{}
	for _, stream := range streams {
		if !isLog(stream.Name()) {
			continue
		}
		torn[stream.Name()], err = mendLog(filepath.Join(streamsDir(dataDir), stream.Name(), blocksFolder), crashed)
		if err != nil {
			return nil, fmt.Errorf("look over stream %s: %w", stream.Name(), err)
		}
	}
	if crashed {
		err = syncTree(dataDir)
	}
	return torn, err
}

func mendLog(blockDir string, crashed bool) (torn int, err error) {
	block, err := readLastBlock(blockDir)
	if err != nil {
		return 0, err
	}
	if crashed {
		err = dropOutdatedIndex(filepath.Join(blockDir, indexFile), block)
	}
	return tornBytes(block, crashed), err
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
