package rules

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/unless/unless/action"
)

// Tags is the stored form of an [action.Tags]. It has its own encodings, so that the public type is free to change.
type Tags struct{ set action.Tags }

// StoredTags returns the stored form of a user's tags.
func StoredTags(set action.Tags) Tags { return Tags{set} }

// NewTags returns the set of the given tags.
func NewTags(tags ...string) Tags { return Tags{action.NewTags(tags...)} }

// View returns the tags as users see them.
func (t Tags) View() action.Tags { return t.set }

// List returns the tags, sorted by their bytes.
func (t Tags) List() []string { return t.set.List() }

// MarshalBinary gives the form of format 3. Each tag follows its length, which is an unsigned varint.
func (t Tags) MarshalBinary() ([]byte, error) {
	var data []byte
	for _, tag := range t.List() {
		data = binary.AppendUvarint(data, uint64(len(tag)))
		data = append(data, tag...)
	}
	return data, nil
}

// UnmarshalBinary reads what [Tags.MarshalBinary] gives.
func (t *Tags) UnmarshalBinary(data []byte) error {
	var list []string
	for len(data) > 0 {
		length, size := binary.Uvarint(data)
		if size <= 0 || length > uint64(len(data)-size) {
			return errors.New("unless: the tags are cut short")
		}
		end := size + int(length)
		list = append(list, string(data[size:end]))
		data = data[end:]
	}
	*t = NewTags(list...)
	return nil
}

// MarshalJSON gives an array, which is the form of format 2 and of an outbox row.
// It leaves it to the caller's encoder whether to escape HTML.
func (t Tags) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(append([]string{}, t.List()...))
	return bytes.TrimSpace(text.Bytes()), err
}

// UnmarshalJSON reads an array.
func (t *Tags) UnmarshalJSON(data []byte) error {
	var list []string
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	*t = NewTags(list...)
	return nil
}
