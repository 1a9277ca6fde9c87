package backupfile

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/s2"
)

// Writer writes a backup: the manifest, then the messages shard by shard, and then the end.
type Writer struct {
	to      io.Writer
	sum     hash.Hash
	written int64

	// batch has the messages of shard that are not written yet.
	batch         []byte
	shard         int
	packed, frame []byte
}

// NewWriter writes nothing yet.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to, sum: sha256.New()} }

// Written counts the bytes so far.
func (w *Writer) Written() int64 { return w.written }

// Waiting says that the backup waits for so many running handlers.
func (w *Writer) Waiting(running int) error { return w.writeJSON(frameWaiting, waiting{running}) }

// Begin writes the manifest.
func (w *Writer) Begin(manifest Manifest) error { return w.writeJSON(frameManifest, manifest) }

// Add copies a message.
func (w *Writer) Add(shard int, message *Message) error {
	if shard != w.shard || len(w.batch) >= batchBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	w.shard = shard
	w.batch = message.AppendTo(w.batch)
	return nil
}

// End makes the backup whole.
func (w *Writer) End() error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.writeFrame(frameEnd, w.sum.Sum(nil))
}

// Fail tells the reader why there will be no end. A reader that cannot be told finds the backup cut short.
func (w *Writer) Fail(cause error) {
	if w.written > 0 {
		_ = w.writeFrame(frameFailure, []byte(cause.Error()))
	}
}

func (w *Writer) flush() error {
	if len(w.batch) == 0 {
		return nil
	}
	w.packed = s2.Encode(w.packed[:cap(w.packed)], w.batch)
	w.batch = w.batch[:0]
	return w.writeFrame(frameBatch, []byte{byte(w.shard)}, w.packed)
}

func (w *Writer) writeJSON(kind frameKind, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.writeFrame(kind, body)
}

func (w *Writer) writeFrame(kind frameKind, body ...[]byte) error {
	size := 0
	for _, part := range body {
		size += len(part)
	}
	if size > maxBodyBytes {
		return fmt.Errorf("a part of the backup has %d bytes, and the limit is %d", size, maxBodyBytes)
	}
	w.frame = w.frame[:0]
	if w.written == 0 {
		w.frame = fmt.Appendf(w.frame, "%s%d\n", signature, version)
	}
	start := len(w.frame)
	w.frame = append(w.frame, byte(kind))
	w.frame = binary.BigEndian.AppendUint32(w.frame, uint32(size))
	for _, part := range body {
		w.frame = append(w.frame, part...)
	}
	w.frame = binary.BigEndian.AppendUint32(w.frame, crc32.Checksum(w.frame[start:], castagnoli))
	w.sum.Write(w.frame)
	n, err := w.to.Write(w.frame)
	w.written += int64(n)
	return err
}
