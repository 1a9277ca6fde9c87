package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unless/unless/internal/input"
)

const (
	// maxEditDepth bounds a merge, which reads the JSON again at each level.
	maxEditDepth = 100
	// maxTrials bounds the search for the fields that a type reads but does not write.
	maxTrials = 256
)

// EditPayload returns a stored payload with the changes that edit makes to it as a T. All else stays
// as it is stored, also the fields that T lacks. An error of edit is returned as it is.
func EditPayload[T any](stored []byte, edit func(*T) error) ([]byte, error) {
	var payload T
	if err := DecodePayload(bytes.Clone(stored), &payload); err != nil {
		return nil, fmt.Errorf("unless: update: %w", err)
	}
	before, err := marshal(&payload)
	if err != nil {
		return nil, err
	}
	before = bytes.Clone(before) // Raw JSON may be edited in place.
	if err := edit(&payload); err != nil {
		return nil, err
	}
	after, err := EncodePayload(payload)
	if err != nil || len(stored) == 0 {
		return after, err
	}
	return mergeAs[T](versions{stored: stored, before: before, after: after})
}

// mergeAs keeps no field that would change what T reads. A type with its own
// UnmarshalJSON may read an old field that it never writes, and that would undo the edit.
func mergeAs[T any](v versions) ([]byte, error) {
	wanted := reread[T](v.after)
	all := merger{met: map[string]bool{}}
	merged, err := all.merge(v, 0)
	if err != nil || bytes.Equal(reread[T](merged), wanted) {
		return merged, err
	}
	if len(all.met) > maxTrials {
		return nil, input.Refuse("payload", "has over %d fields that its type does not write, and some would undo the edit", maxTrials)
	}
	some := merger{met: map[string]bool{}, dropped: maps.Clone(all.met)}
	merged = v.after
	for _, name := range slices.Sorted(maps.Keys(all.met)) {
		some.dropped[name] = false
		trial, err := some.merge(v, 0)
		if err == nil && bytes.Equal(reread[T](trial), wanted) {
			merged = trial
		} else {
			some.dropped[name] = true
		}
	}
	return merged, nil
}

// reread returns what a T makes of the data, or nil if that fails.
func reread[T any](data []byte) []byte {
	var payload T
	if unmarshal(data, &payload) != nil {
		return nil
	}
	again, _ := marshal(&payload)
	return again
}

// versions has one JSON value as it is stored, and as the type writes it before and after the edit. Each may be nil.
type versions struct{ stored, before, after []byte }

// merger applies the difference between before and after to what is stored.
type merger struct {
	// met collects the names of the stored fields that the type does not write. Those in dropped are not kept.
	met, dropped map[string]bool
	// foreign says that the type is not Go's. It then minds the case of names, and its reading cannot be tried out.
	foreign bool
}

func (m merger) merge(v versions, depth int) ([]byte, error) {
	switch {
	case v.stored == nil || len(v.after) == 0 || bytes.Equal(v.stored, v.before):
		return v.after, nil
	case bytes.Equal(v.before, v.after):
		return v.stored, nil
	case depth > maxEditDepth:
		return nil, input.Refuse("payload", "is changed more than %d levels deep; edit it as a json.RawMessage", maxEditDepth)
	case v.allAre("object"):
		return m.mergeObjects(v, depth)
	case v.allAre("array"):
		return m.mergeLists(v, depth)
	}
	return v.after, nil
}

func (v versions) allAre(kind string) bool {
	return jsonType(v.stored) == kind && jsonType(v.after) == kind && (v.before == nil || jsonType(v.before) == kind)
}

// mergeObjects keeps the stored order, and puts new members last.
func (m merger) mergeObjects(v versions, depth int) ([]byte, error) {
	stored, before, after := objectOf(v.stored), objectOf(v.before), objectOf(v.after)
	written := slices.Concat(before.names, after.names)
	// A struct takes a member whose name is in another case.
	respelled := map[string]string{}
	for _, name := range written {
		if stored.values[name] == nil && !m.foreign {
			respelled[strings.ToLower(name)] = name
		}
	}
	var merged [][]byte
	done := map[string]bool{}
	for _, storedName := range slices.Concat(stored.names, after.names) {
		name := storedName
		known := before.values[name] != nil || after.values[name] != nil
		if other, ok := respelled[strings.ToLower(name)]; ok && !known {
			name, known = other, true
		}
		if done[name] {
			continue
		}
		done[name] = true
		value := stored.values[storedName]
		if known {
			var err error
			value, err = m.merge(versions{stored: value, before: before.values[name], after: after.values[name]}, depth+1)
			if err != nil {
				return nil, err
			}
		} else {
			m.met[name] = true
		}
		if value != nil && (known || !m.dropped[name]) {
			quoted, _ := marshal(&storedName) // A string cannot fail.
			merged = append(merged, slices.Concat(quoted, []byte(":"), value))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(merged, []byte(",")), []byte("}")), nil
}

// object has the members of a JSON object.
type object struct {
	names  []string
	values map[string][]byte
}

// objectOf returns no members for any other value.
func objectOf(data []byte) object {
	o := object{values: map[string][]byte{}}
	if data == nil || jsonType(data) != "object" {
		return o
	}
	for name, value := range members(data) {
		o.names = append(o.names, name)
		o.values[name] = value
	}
	return o
}

func itemsOf(list []byte) (items []json.RawMessage) {
	_ = json.Unmarshal(list, &items) // What is not a list has no items.
	return items
}
