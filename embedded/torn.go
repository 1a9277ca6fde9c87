package embedded

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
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

// findTornWrites returns, for each log that ends in part of a record, the size of that part. It must look before the server,
// which cuts it off and then reports it just as it reports damage. Such a record was never acknowledged, or never synced.
func findTornWrites(dir string, wasUnsynced bool) (map[string]int, error) {
	streams := filepath.Join(dir, "jetstream", "$G", "streams")
	entries, err := os.ReadDir(streams)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	torn := map[string]int{}
	for _, entry := range entries {
		if !isLog(entry.Name()) || err != nil {
			continue
		}
		var block []byte
		block, err = readLastBlock(filepath.Join(streams, entry.Name(), "msgs"))
		if part := partialRecord(block); part > 0 && (wasUnsynced || len(block)%pageBytes == 0) {
			torn[entry.Name()] = part
		}
	}
	return torn, err
}

func isLog(stream string) bool {
	return strings.HasPrefix(stream, "UNLESS_") && strings.HasSuffix(strings.TrimRight(stream, "0123456789"), "_LOG_")
}

func readLastBlock(dir string) ([]byte, error) {
	entries, err := os.ReadDir(dir)
	last := 0
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), ".blk")); err == nil {
			last = max(last, number)
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil || last == 0 {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, strconv.Itoa(last)+".blk"))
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

// noteTornWrites puts those sizes in the logs' metadata, and takes out those of an earlier start.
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
