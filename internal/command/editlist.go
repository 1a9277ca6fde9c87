package command

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/unless/unless/internal/input"
)

// An edit may add, remove, move and change the items of a list, and the fields that the type lacks must stay with their own item.
// Items have no identity, so they are told by their values. Where that is in doubt the edit is refused, and nothing is guessed.

const (
	// maxComparisons bounds the pairs of changed items that are compared.
	maxComparisons = 4 << 20
	// none is the index of an item that has no counterpart.
	none = -1
)

func (m merger) mergeLists(v versions, depth int) ([]byte, error) {
	stored, before, after := itemsOf(v.stored), itemsOf(v.before), itemsOf(v.after)
	if len(stored) != len(before) {
		return v.after, nil
	}
	if m.foreign && !keepsOrder(stored, before) {
		if hasMoreFields(v.stored, v.before) {
			return nil, unclearItems()
		}
		return v.after, nil
	}
	origins, err := traceItems(stored, before, after)
	if err != nil {
		return nil, err
	}
	merged := make([][]byte, len(after))
	for i, origin := range origins {
		item := versions{after: after[i]}
		if origin != none {
			item.stored, item.before = stored[origin], before[origin]
		}
		if merged[i], err = m.merge(item, depth+1); err != nil {
			return nil, err
		}
	}
	return slices.Concat([]byte("["), bytes.Join(merged, []byte(",")), []byte("]")), nil
}

func unclearItems() error {
	return input.Refuse("payload", "has a list whose items have fields that the type lacks, "+
		"and the edit leaves it unclear which item is which; "+
		"make one change to the list at a time, or add the fields to the type")
}

// traceItems returns, for each item after the edit, its index before the edit, or none.
func traceItems(stored, before, after []json.RawMessage) ([]int, error) {
	origins := traceUnchanged(before, after)
	stayed := slices.Repeat([]int{none}, len(before))
	unchanged := map[string]bool{}
	for i, origin := range origins {
		if origin != none {
			stayed[origin] = origin
			unchanged[string(after[i])] = true
		}
	}
	gone, come := changedItems(before, stayed), changedItems(after, origins)
	precious := func(old *changedItem) bool { return hasMoreFields(stored[old.index], before[old.index]) }
	if !slices.ContainsFunc(gone, precious) {
		return origins, nil
	}
	if len(gone)*len(come) > maxComparisons {
		return nil, unclearItems()
	}
	pairChanged(gone, come, len(after) >= len(before))
	for _, old := range gone {
		if old.paired {
			origins[old.likest.index] = old.index
			continue
		}
		mayBeIt := func(item *changedItem) bool {
			return !item.paired && (item.follows == old.follows || old.shared(item) > 0)
		}
		if precious(old) && (unchanged[string(before[old.index])] || slices.ContainsFunc(come, mayBeIt)) {
			return nil, unclearItems()
		}
	}
	return origins, nil
}

// traceUnchanged finds the items whose values are the same. Of equal items, it prefers the one in the same place.
func traceUnchanged(before, after []json.RawMessage) []int {
	origins := slices.Repeat([]int{none}, len(after))
	moved := map[string][]int{}
	for i, item := range before {
		if i < len(after) && bytes.Equal(item, after[i]) {
			origins[i] = i
		} else {
			moved[string(item)] = append(moved[string(item)], i)
		}
	}
	for i, item := range after {
		if candidates := moved[string(item)]; origins[i] == none && len(candidates) > 0 {
			origins[i], moved[string(item)] = candidates[0], candidates[1:]
		}
	}
	return origins
}

// changedItem is an item that is in the list only before the edit, or only after it.
type changedItem struct {
	object
	index int
	// follows is the old index of the nearest unchanged item before this one, and offset counts the changed ones between.
	follows, offset int
	// likest is the item of the other side with the highest likeness, or nil if several have that.
	likest   *changedItem
	likeness int
	paired   bool
}

func changedItems(items []json.RawMessage, origins []int) (changed []*changedItem) {
	follows, offset := none, 0
	for i, origin := range origins {
		if origin != none {
			follows, offset = origin, 0
			continue
		}
		changed = append(changed, &changedItem{object: objectOf(items[i]), index: i, follows: follows, offset: offset})
		offset++
	}
	return changed
}

// pairChanged pairs the items that are each other's likest, and lie between the same unchanged items.
// A place says something only if no removal can have shifted it, and counts for less than a value.
func pairChanged(gone, come []*changedItem, placesHold bool) {
	for _, old := range gone {
		for _, item := range come {
			likeness := 2 * old.shared(item)
			if placesHold && old.follows == item.follows && old.offset == item.offset {
				likeness++
			}
			old.consider(item, likeness)
			item.consider(old, likeness)
		}
	}
	for _, old := range gone {
		if item := old.likest; item != nil && item.likest == old && item.follows == old.follows {
			old.paired, item.paired = true, true
		}
	}
}

func (c *changedItem) consider(other *changedItem, likeness int) {
	switch {
	case likeness > c.likeness:
		c.likest, c.likeness = other, likeness
	case likeness == c.likeness:
		c.likest = nil
	}
}

// shared counts the members that have the same value in both items.
func (c *changedItem) shared(other *changedItem) (count int) {
	for _, name := range c.names {
		if bytes.Equal(c.values[name], other.values[name]) {
			count++
		}
	}
	return count
}

// hasMoreFields reports whether the stored value has a member, at any depth, that the type does not write.
func hasMoreFields(stored, written []byte) bool {
	var whole, part any
	_ = json.Unmarshal(stored, &whole) // A number that is out of range does not matter here.
	_ = json.Unmarshal(written, &part)
	return exceeds(whole, part)
}

func exceeds(whole, part any) bool {
	switch whole := whole.(type) {
	case []any:
		items, _ := part.([]any)
		for i := range min(len(whole), len(items)) {
			if exceeds(whole[i], items[i]) {
				return true
			}
		}
	case map[string]any:
		written, _ := part.(map[string]any)
		folded := map[string]any{}
		for name, value := range written {
			folded[strings.ToLower(name)] = value
		}
		for name, value := range whole {
			if other, ok := folded[strings.ToLower(name)]; !ok || exceeds(value, other) {
				return true
			}
		}
	}
	return false
}
