package backupfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/s2"
)

// Reader reads a backup, and checks it as it goes.
type Reader struct {
	Manifest Manifest

	from *bufio.Reader
	sum  hash.Hash
	// offset is where the frame that is being read begins.
	offset          int64
	frame, unpacked []byte
	messages        *bufio.Reader
	message         Message
	// shard is that of the last batch. Records counts what each shard has had.
	shard   int
	records []uint64
}

// Batch is the next messages of a shard. It is valid until the next read.
type Batch struct {
	Shard   int
	Records uint64
	// Messages are encoded one after the other.
	Messages []byte
}

// NewReader reads up to the manifest. OnWaiting may be nil. It is told how many handlers a final backup waits for.
func NewReader(from io.Reader, onWaiting func(running int)) (*Reader, error) {
	r := &Reader{from: bufio.NewReader(from), sum: sha256.New(), messages: bufio.NewReader(nil)}
	if err := r.readVersion(); err != nil {
		return nil, err
	}
	for {
		kind, body, err := r.readFrame()
		if err != nil {
			return nil, err
		}
		var note waiting
		switch {
		case kind == frameManifest && json.Unmarshal(body, &r.Manifest) == nil:
			r.records = make([]uint64, len(r.Manifest.Shards))
			return r, nil
		case kind != frameWaiting || json.Unmarshal(body, &note) != nil:
			return nil, r.damaged("it has no manifest")
		case onWaiting != nil:
			onWaiting(note.Running)
		}
	}
}

func (r *Reader) readVersion() error {
	line, err := r.from.ReadSlice('\n')
	text, signed := strings.CutPrefix(string(line), signature)
	switch {
	case err != nil && !errors.Is(err, bufio.ErrBufferFull) && (signed || strings.HasPrefix(signature, text)):
		return cutShort(err)
	case !signed:
		return ErrNotBackup
	}
	number, err := strconv.Atoi(strings.TrimSuffix(text, "\n"))
	switch {
	case err != nil || number < 1:
		return r.damaged("it has no version")
	case number > version:
		return fmt.Errorf("%w: it has version %d, and this program knows those up to %d", ErrNewer, number, version)
	}
	r.sum.Write(line)
	r.offset = int64(len(line))
	return nil
}

// Next returns [io.EOF] only once it has found the whole backup sound.
func (r *Reader) Next() (Batch, error) {
	kind, body, err := r.readFrame()
	switch {
	case err != nil:
		return Batch{}, err
	case kind == frameEnd:
		return Batch{}, r.checkEnd(body)
	case kind != frameBatch || len(body) == 0 || int(body[0]) < r.shard || int(body[0]) >= len(r.records):
		return Batch{}, r.damaged("a frame is out of place")
	}
	r.shard = int(body[0])
	batch, err := r.unpack(body[1:])
	if err != nil {
		return Batch{}, r.damaged(err.Error())
	}
	r.records[r.shard] += batch.Records
	return batch, nil
}

// Check reads to the end. It calls progress with the number of records of each batch.
func (r *Reader) Check(progress func(records uint64) error) error {
	for {
		batch, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := progress(batch.Records); err != nil {
			return err
		}
	}
}

func (r *Reader) unpack(packed []byte) (Batch, error) {
	size, err := s2.DecodedLen(packed)
	if err != nil || size > maxBodyBytes {
		return Batch{}, errors.New("a batch has a wrong length")
	}
	r.unpacked, err = s2.Decode(r.unpacked[:cap(r.unpacked)], packed)
	if err != nil {
		return Batch{}, err
	}
	batch := Batch{Shard: r.shard, Messages: r.unpacked}
	r.messages.Reset(bytes.NewReader(r.unpacked))
	for {
		err := r.message.Decode(r.messages)
		if errors.Is(err, io.EOF) {
			return batch, nil
		}
		if err != nil {
			return Batch{}, err
		}
		batch.Records++
	}
}

func (r *Reader) checkEnd(sum []byte) error {
	if !bytes.Equal(sum, r.sum.Sum(nil)) {
		return r.damaged("the checksum of the whole file does not match")
	}
	for number, shard := range r.Manifest.Shards {
		if !shard.Admits(r.records[number]) {
			return r.damaged(fmt.Sprintf("shard %d has %d of its %d records", number, r.records[number], shard.Records))
		}
	}
	if _, err := r.from.ReadByte(); err == nil {
		return r.damaged("there is more after its end")
	}
	return io.EOF
}

func (r *Reader) readFrame() (kind frameKind, body []byte, err error) {
	// A frame joins the sum only now, so that the last one is no part of it.
	r.sum.Write(r.frame)
	r.offset += int64(len(r.frame))
	head, err := r.from.Peek(frameHeadBytes)
	if err != nil {
		return 0, nil, cutShort(err)
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > maxBodyBytes {
		return 0, nil, r.damaged("a frame has a wrong length")
	}
	end := frameHeadBytes + int(size)
	r.frame = slices.Grow(r.frame[:0], end+checksumBytes)[:end+checksumBytes]
	if _, err := io.ReadFull(r.from, r.frame); err != nil {
		return 0, nil, cutShort(err)
	}
	if crc32.Checksum(r.frame[:end], castagnoli) != binary.BigEndian.Uint32(r.frame[end:]) {
		return 0, nil, r.damaged("a checksum does not match")
	}
	kind, body = frameKind(r.frame[0]), r.frame[frameHeadBytes:end]
	if kind == frameFailure {
		return 0, nil, &FailureError{Reason: string(body)}
	}
	return kind, body, nil
}

func (r *Reader) damaged(how string) error {
	return fmt.Errorf("%w at byte %d: %s", ErrDamaged, r.offset, how)
}

// cutShort never wraps [io.EOF], which is kept for a sound end.
func cutShort(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return ErrCutShort
	}
	return cause
}
