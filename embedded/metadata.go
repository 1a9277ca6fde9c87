package embedded

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// mendChecksum finishes a write of a stream's metadata that a crash cut short, and reports whether there was one.
// The server replaces the metadata and then its checksum, and does not open a stream in which the two differ.
func mendChecksum(streamDir string) (mended bool, err error) {
	metadata, err := os.ReadFile(filepath.Join(streamDir, server.JetStreamMetaFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	name := filepath.Base(streamDir)
	var config server.StreamConfig
	if json.Unmarshal(metadata, &config) != nil || config.Name != name {
		return false, nil //nolint:nilerr // Each file is replaced whole, so this is damage, which the server reports.
	}

	key := sha256.Sum256([]byte(name))
	hash, err := highwayhash.New64(key[:])
	if err != nil {
		return false, err
	}
	hash.Write(metadata)
	want := hex.EncodeToString(hash.Sum(nil))

	path := filepath.Join(streamDir, server.JetStreamMetaFileSum)
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if string(stored) == want {
		return false, nil
	}
	return true, writeSynced(path, []byte(want))
}
