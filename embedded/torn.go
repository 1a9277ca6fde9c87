package embedded

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// metaTornBytes tells a scheduler how much of what the server reports as lost is only a write that a crash cut short.
	metaTornBytes = "unless.torn_bytes"
	// A write that is cut short ends at a page of the operating system's cache.
	pageBytes = 4096
	// A record in a block begins with its length, whose top bit says whether it has headers.
	lengthBytes, lengthMask = 4, 1<<31 - 1
	largestRecord           = 2 << 20
)

// findTornWrite returns the size of the part of a record in which a log ends, if a crash can explain it. Such a record
// was never acknowledged, or never synced. The server cuts it off, and then reports it just as it reports damage.
func findTornWrite(blockDir string, crashed bool) (int, error) {
	_, block, err := readLastBlock(blockDir)
	if crashed || len(block)%pageBytes == 0 {
		return partialRecord(block), err
	}
	return 0, err
}

func isLog(stream string) bool {
	return strings.HasPrefix(stream, "UNLESS_") && strings.HasSuffix(strings.TrimRight(stream, "0123456789"), "_LOG_")
}

// readLastBlock passes over empty blocks, since a new block's name can reach the disk before the end of the one before it.
func readLastBlock(dir string) (path string, block []byte, err error) {
	numbers, err := listBlocks(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", nil, err
	}
	for _, number := range slices.Backward(numbers) {
		path = blockPath(dir, number)
		if block, err = os.ReadFile(path); err != nil || len(block) > 0 {
			return path, block, err
		}
	}
	return "", nil, nil
}

// partialRecord returns the size of what follows a block's whole records, if that is the start of one more, or only zeros.
func partialRecord(block []byte) int {
	for len(block) >= lengthBytes {
		switch length := int(binary.LittleEndian.Uint32(block) & lengthMask); {
		case length > largestRecord || length == 0 && strings.Trim(string(block), "\x00") != "":
			return 0
		case length == 0 || length > len(block):
			return len(block)
		default:
			block = block[length:]
		}
	}
	return len(block)
}

// noteTornWrites puts the sizes of torn writes in the logs' metadata, and takes out those of an earlier start.
func noteTornWrites(ctx context.Context, js jetstream.JetStream, torn map[string]int) error {
	streams := js.ListStreams(ctx)
	var failed error
	for info := range streams.Info() {
		config, size := info.Config, ""
		if torn[config.Name] > 0 {
			size = strconv.Itoa(torn[config.Name])
		}
		if config.Metadata[metaTornBytes] == size {
			continue
		}
		config.Metadata = map[string]string{}
		maps.Copy(config.Metadata, info.Config.Metadata)
		config.Metadata[metaTornBytes] = size
		if size == "" {
			delete(config.Metadata, metaTornBytes)
		}
		if _, err := js.UpdateStream(ctx, config); err != nil {
			failed = errors.Join(failed, fmt.Errorf("note a torn write in stream %s: %w", config.Name, err))
		}
	}
	return errors.Join(failed, streams.Err())
}
