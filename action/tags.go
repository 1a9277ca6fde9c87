package action

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
)

// Tags is a set of tags. Unlike a slice it can be compared with ==,
// and so can the structs that hold it. Its zero value is empty.
type Tags struct {
	// packed has each tag after its length, in order.
	packed string
}

// NewTags returns the set of the given tags.
func NewTags(tags ...string) Tags {
	var packed []byte
	for _, tag := range slices.Compact(slices.Sorted(slices.Values(tags))) {
		packed = append(binary.AppendUvarint(packed, uint64(len(tag))), tag...)
	}
	return Tags{string(packed)}
}

// List returns the tags, sorted by their bytes.
func (t Tags) List() (tags []string) {
	for rest := []byte(t.packed); len(rest) > 0; {
		length, size := binary.Uvarint(rest)
		tags, rest = append(tags, string(rest[size:][:length])), rest[size:][length:]
	}
	return tags
}

// Has reports whether the tag is in the set.
func (t Tags) Has(tag string) bool { return slices.Contains(t.List(), tag) }

// String gives the tags as a quoted list.
func (t Tags) String() string { return fmt.Sprintf("%q", t.List()) }

// MarshalJSON writes an array. It leaves it to the caller's encoder whether to escape HTML.
func (t Tags) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(append([]string{}, t.List()...))
	return bytes.TrimSpace(text.Bytes()), err
}

// UnmarshalJSON reads an array.
func (t *Tags) UnmarshalJSON(data []byte) error {
	var tags []string
	if err := json.Unmarshal(data, &tags); err != nil {
		return err
	}
	*t = NewTags(tags...)
	return nil
}
