package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/rules"
)

var (
	// ErrDamaged says that a record cannot be read.
	ErrDamaged = errors.New("unless: a record is damaged")
	// ErrNewerFormat is the [ErrDamaged] of a record that begins as one of a later format would. The raising of a
	// namespace's format waits only for processes that are in Run, so one that is left to give commands can meet it.
	ErrNewerFormat = fmt.Errorf("%w, or is of a newer format than this program knows; if so, upgrade it", ErrDamaged)
)

const (
	// Format is the first byte of a record. Those of formats 1 and 2 are JSON, and begin with a brace.
	Format = 3
	// lastFormat is the highest first byte that is taken for a later format, and not for damage.
	lastFormat = 31
	// maxDocumentBytes is about twice the fullest timeline. It bounds what a damaged record can make a reader allocate.
	maxDocumentBytes = 2 << 20
)

// Encode returns the body of a record: the format, the length of the document, the
// document as CBOR compressed by s2, and then the payload or the progress unchanged.
func Encode(d Document, data []byte) ([]byte, error) {
	plain, err := marshal(&d)
	if err != nil {
		return nil, fmt.Errorf("unless: encode a record: %w", err)
	}
	if len(plain) > maxDocumentBytes {
		return nil, fmt.Errorf("unless: a record of %d bytes is too large to be read again", len(plain))
	}
	compressed := s2.Encode(nil, plain)
	body := make([]byte, 0, 1+binary.MaxVarintLen32+len(compressed)+len(data))
	body = append(body, Format)
	body = binary.AppendUvarint(body, uint64(len(compressed)))
	body = append(body, compressed...)
	return append(body, data...), nil
}

// Decode returns [ErrDamaged] unless it understands all of the body. The data is a part of the body.
func Decode(body []byte) (d Document, data []byte, err error) {
	switch {
	case len(body) == 0:
		err = ErrDamaged
	case body[0] == Format:
		d, data, err = decodeCurrent(body[1:])
	case body[0] == '{':
		d, data, err = decodeJSON(body)
	case body[0] > Format && body[0] <= lastFormat:
		err = ErrNewerFormat
	default:
		err = ErrDamaged
	}
	if err != nil {
		return Document{}, nil, err
	}
	if !d.hasKnownNames() {
		return Document{}, nil, ErrDamaged
	}
	for i := range d.Events {
		d.Events[i].At = d.At
	}
	return d, data, nil
}

func decodeCurrent(body []byte) (d Document, data []byte, err error) {
	length, lengthBytes := binary.Uvarint(body)
	if lengthBytes <= 0 || length > uint64(len(body)-lengthBytes) {
		return d, nil, ErrDamaged
	}
	body = body[lengthBytes:]
	compressed, data := body[:length], body[length:]
	size, err := s2.DecodedLen(compressed)
	if err != nil || size > maxDocumentBytes {
		return d, nil, ErrDamaged
	}
	plain, err := s2.Decode(nil, compressed)
	if err != nil || unmarshal(plain, &d) != nil {
		return d, nil, ErrDamaged
	}
	return d, data, nil
}

var (
	knownStates     = action.States()
	knownEventTypes = action.EventTypes()
	knownModes      = []action.Mode{
		"", action.ModeReplace, action.ModeAdd, action.ModeKeep, action.ModeDebounce, action.ModeDigest,
	}
)

// hasKnownNames reports whether the rules know all of a document's states, types of event and modes.
func (d *Document) hasKnownNames() bool {
	for i := range d.Events {
		if !isKnownEvent(&d.Events[i]) {
			return false
		}
	}
	for _, past := range d.Past {
		if past.Event != nil && !isKnownEvent(past.Event) {
			return false
		}
	}
	for i := range d.State.Entries {
		e := &d.State.Entries[i]
		if !slices.Contains(knownStates, e.State) || !slices.Contains(knownModes, e.Mode) {
			return false
		}
	}
	return true
}

func isKnownEvent(e *rules.Event) bool {
	return slices.Contains(knownEventTypes, e.Type) && slices.Contains(knownModes, e.Mode)
}
