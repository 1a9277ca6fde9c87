package command

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
)

// MergeEdit is [EditPayload] for a type in another process. Before and after are the payload as that type writes it
// before and after the edit. What is the same in both stays as it is stored, and so does what neither has.
func MergeEdit(stored, before, after []byte) ([]byte, error) {
	if len(stored) == 0 {
		return after, nil
	}
	m := merger{met: map[string]bool{}, foreign: true}
	return m.merge(versions{stored: stored, before: compact(before), after: compact(after)}, 0)
}

// compact makes equal values equal bytes, if one program wrote both.
func compact(data []byte) []byte {
	var compacted bytes.Buffer
	if json.Compact(&compacted, data) != nil {
		return data
	}
	return compacted.Bytes()
}

// keepsOrder reports whether a type writes a list's items in the places where they are stored. A set does not.
// An item that is written differently may only be spelled so, as a time can be. It counts as moved if it is
// no object, or if it is more like another stored item than its own.
func keepsOrder(stored, before []json.RawMessage) bool {
	wholes, parts := valuesOf(stored), valuesOf(before)
	comparisons := 0
	for i, part := range parts {
		own, all := sameValues(wholes[i], part)
		if own == all {
			continue
		}
		_, isObject := part.(map[string]any)
		comparisons += len(wholes)
		if !isObject || comparisons > maxComparisons {
			return false
		}
		isLiker := func(other any) bool {
			same, _ := sameValues(other, part)
			return same > own
		}
		if slices.ContainsFunc(wholes, isLiker) {
			return false
		}
	}
	return true
}

func valuesOf(items []json.RawMessage) []any {
	values := make([]any, len(items))
	for i, item := range items {
		_ = json.Unmarshal(item, &values[i]) // A number that is out of range does not matter here.
	}
	return values
}

// sameValues counts the plain values in part, and those of them that whole has in the same place.
func sameValues(whole, part any) (same, all int) {
	add := func(whole, part any) {
		s, a := sameValues(whole, part)
		same += s
		all += a
	}
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			add(fields[name], value)
		}
	case []any:
		items, _ := whole.([]any)
		for i, value := range part {
			var item any
			if i < len(items) {
				item = items[i]
			}
			add(item, value)
		}
	default:
		all = 1
		if reflect.DeepEqual(whole, part) {
			same = 1
		}
	}
	return same, all
}
