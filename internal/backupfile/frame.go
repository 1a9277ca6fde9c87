// Package backupfile is the file that holds a backup. It is written and read in one pass, with bounded memory.
//
// The file is a line with its version, and then frames, each with its own checksum. The last frame has the SHA-256 of
// all before it, so a file that was cut short never passes for a whole one.
package backupfile

import (
	"errors"
	"hash/crc32"
	"time"
)

const (
	// signature is followed by the version and a line feed.
	signature = "unless-backup "
	version   = 1

	// A frame is its kind, the length of its body, the body, and the CRC-32C of those three.
	frameHeadBytes = 1 + 4
	checksumBytes  = 4
	maxBodyBytes   = 32 << 20
	// batchBytes is the size from which a batch of messages is written out.
	batchBytes = 256 << 10
)

type frameKind byte

const (
	// frameWaiting has a waiting, as JSON. Such frames come before the manifest, and keep a download alive.
	frameWaiting frameKind = 'w'
	// frameManifest has the Manifest, as JSON.
	frameManifest frameKind = 'm'
	// frameBatch has a shard's number as one byte, and then its next messages as an s2 block.
	frameBatch frameKind = 'b'
	// frameFailure has the text of the error with which the writer gave up.
	frameFailure frameKind = 'f'
	frameEnd     frameKind = 'e'
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// The ways in which a file is refused.
var (
	ErrNotBackup = errors.New("it is not a backup of Unless")
	ErrNewer     = errors.New("it is from a newer release; upgrade this program")
	ErrDamaged   = errors.New("it is damaged")
	ErrCutShort  = errors.New("it is cut short")
)

// FailureError is the reason that the writer gave for stopping.
type FailureError struct{ Reason string }

func (e *FailureError) Error() string { return e.Reason }

type waiting struct {
	Running int `json:"running"`
}

// Manifest describes a backup, and holds all of it but the logs' messages.
type Manifest struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	// TakenAt is by the broker's clock. The backup has every command that was acknowledged before it.
	TakenAt time.Time `json:"taken_at"`
	// Final says that the namespace was closed, so nothing has happened there since.
	Final bool `json:"final,omitempty"`
	// Unfinished counts the handlers that a final backup gave up waiting for.
	Unfinished int `json:"unfinished,omitempty"`
	// Settings is the metadata of the first log.
	Settings map[string]string `json:"settings"`
	Shards   []Shard           `json:"shards"`
	// Control and Groups have the keys of those buckets that cannot be derived.
	Control map[string][]byte `json:"control,omitempty"`
	Groups  map[string][]byte `json:"groups,omitempty"`
}

// Shard is the extent of one log.
type Shard struct {
	First   uint64 `json:"first"`
	Last    uint64 `json:"last"`
	Records uint64 `json:"records"`
	Bytes   uint64 `json:"bytes"`
	// Unreadable is how many of the records may be lacking, since they were known to be lost.
	Unreadable uint64 `json:"unreadable,omitempty"`
}

// Records counts those of all shards.
func (m Manifest) Records() (sum uint64) {
	for _, shard := range m.Shards {
		sum += shard.Records
	}
	return sum
}

// Admits reports whether a copy of the shard with so many records is whole.
func (s Shard) Admits(records uint64) bool {
	return records <= s.Records && records+s.Unreadable >= s.Records
}
