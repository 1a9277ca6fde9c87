package embedded

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// The server begins a new block without syncing the old one, and the system may write the two back in any order. So a
// power cut can leave a hole in a log: it keeps the new block, and loses the end of the old. No round had synced what
// follows such a hole, and it may rest on what was lost, as a floor rests on the carries before it. So it must go too.
//
// Damage to an older block looks the same, and what follows that must stay. A note in the log's folder tells them apart.

const (
	// syncedBlockFile has the number of a block. All blocks before it are whole on disk, and no round has synced one after it.
	syncedBlockFile = "synced_block"
	// A record's sequence follows its length. Its top bits say that it was overwritten, or only notes the removal of that sequence.
	sequenceBytes               = 8
	overwrittenBit, deletionBit = 1 << 63, 1 << 62
)

// noteSyncedBlock does nothing for a stream that has been deleted.
func noteSyncedBlock(streamDir string, number int) error {
	err := writeSynced(filepath.Join(streamDir, syncedBlockFile), []byte(strconv.Itoa(number)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// forgetSyncedBlock is for each start, since a broker that cannot share syncs would let the note grow old.
func forgetSyncedBlock(streamDir string) error {
	path := filepath.Join(streamDir, syncedBlockFile)
	if !exists(path) {
		return nil
	}
	return errors.Join(os.Remove(path), syncIfThere(streamDir))
}

// dropBlocksAfterHole makes a log end where its first unsynced write was lost.
func dropBlocksAfterHole(streamDir string) error {
	blockDir := filepath.Join(streamDir, blocksFolder)
	numbers, err := listUnsyncedBlocks(streamDir)
	if err != nil || len(numbers) < 2 {
		return err
	}
	var blocks []blockSummary
	for _, number := range numbers {
		content, err := os.ReadFile(blockPath(blockDir, number))
		if err != nil {
			return err
		}
		blocks = append(blocks, summarize(content))
	}
	// The newest goes first, so that the hole still shows after another crash.
	for _, number := range slices.Backward(numbers[blocksBeforeHole(blocks):]) {
		if err := errors.Join(os.Remove(blockPath(blockDir, number)), syncIfThere(blockDir)); err != nil {
			return err
		}
	}
	return nil
}

// listUnsyncedBlocks returns the noted block and all after it. It returns none if the note or that block is missing.
func listUnsyncedBlocks(streamDir string) ([]int, error) {
	note, err := os.ReadFile(filepath.Join(streamDir, syncedBlockFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	numbers, err := listBlocks(filepath.Join(streamDir, blocksFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	noted := slices.IndexFunc(numbers, func(number int) bool { return strconv.Itoa(number) == string(note) })
	if noted < 0 {
		return nil, nil
	}
	return numbers[noted:], nil
}

type blockSummary struct {
	// first and last are the sequences of its messages, or 0 if it has none.
	first, last uint64
	// deleted has the sequences whose removal it notes, which may be those of an earlier block.
	deleted []uint64
	torn    bool
}

func summarize(block []byte) blockSummary {
	summary := blockSummary{torn: partialRecord(block) > 0}
	for len(block) >= lengthBytes+sequenceBytes {
		length := int(binary.LittleEndian.Uint32(block) & lengthMask)
		if length < lengthBytes+sequenceBytes || length > len(block) {
			break
		}
		sequence := binary.LittleEndian.Uint64(block[lengthBytes:]) &^ overwrittenBit
		if sequence&deletionBit != 0 {
			summary.deleted = append(summary.deleted, sequence&^deletionBit)
		} else {
			summary.first = cmp.Or(summary.first, sequence)
			summary.last = sequence
		}
		block = block[length:]
	}
	return summary
}

// blocksBeforeHole returns how many of the blocks follow each other with nothing lost between them.
func blocksBeforeHole(blocks []blockSummary) int {
	deleted := map[uint64]bool{}
	for _, block := range blocks {
		for _, sequence := range block.deleted {
			deleted[sequence] = true
		}
	}
	var next uint64
	for i, block := range blocks {
		// The server may have compacted away the deleted records at a block's end.
		for next < block.first && deleted[next] {
			next++
		}
		if next != 0 && next < block.first {
			return i
		}
		if block.torn {
			return i + 1
		}
		if block.last != 0 {
			next = block.last + 1
		}
	}
	return len(blocks)
}
