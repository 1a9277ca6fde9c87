package backupfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// maxMessageBytes is far above any record. It bounds what a wrong length can allocate.
const maxMessageBytes = 8 << 20

var errMessageTooLarge = errors.New("a message is too large")

// Message is one message of a log. It is encoded as in a snapshot of the broker.
type Message struct {
	Subject string
	Seq     uint64
	// Time is the broker's, in Unix nanoseconds.
	Time int64
	// Content is the headers, which take HeaderBytes, and then the body.
	Content     []byte
	HeaderBytes int
}

// AppendTo encodes the message.
func (m *Message) AppendTo(to []byte) []byte {
	to = binary.AppendUvarint(to, uint64(len(m.Subject)))
	to = binary.AppendVarint(to, m.Time)
	to = binary.AppendUvarint(to, m.Seq)
	to = binary.AppendUvarint(to, uint64(m.HeaderBytes))
	to = binary.AppendUvarint(to, uint64(len(m.Content)-m.HeaderBytes))
	to = append(to, m.Subject...)
	return append(to, m.Content...)
}

// Decode reads the next message, into the room of the last one. It returns [io.EOF] if there is none.
func (m *Message) Decode(from *bufio.Reader) error {
	subjectBytes, err := binary.ReadUvarint(from)
	if err != nil {
		return err
	}
	err = m.decodeRest(from, subjectBytes)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (m *Message) decodeRest(from *bufio.Reader, subjectBytes uint64) (err error) {
	if m.Time, err = binary.ReadVarint(from); err != nil {
		return err
	}
	var headerBytes, bodyBytes uint64
	for _, number := range []*uint64{&m.Seq, &headerBytes, &bodyBytes} {
		if *number, err = binary.ReadUvarint(from); err != nil {
			return err
		}
	}
	if max(subjectBytes, headerBytes, bodyBytes) > maxMessageBytes {
		return errMessageTooLarge
	}
	if err := m.readContent(from, subjectBytes); err != nil {
		return err
	}
	m.Subject = string(m.Content)
	m.HeaderBytes = int(headerBytes)
	return m.readContent(from, headerBytes+bodyBytes)
}

func (m *Message) readContent(from io.Reader, size uint64) error {
	m.Content = slices.Grow(m.Content[:0], int(size))[:size]
	_, err := io.ReadFull(from, m.Content)
	return err
}
