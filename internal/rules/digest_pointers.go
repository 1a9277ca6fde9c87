package rules

import (
	"cmp"
	"slices"
)

// Each item of a digest points to the record that brought it, so a new item writes no other's payload again.
// The digest's own payload pointer names the record in which its history begins, and whose data it does not use.

// ItemPointer says where the payload of an item is.
type ItemPointer struct {
	// Arrival names the item on its timeline, even after a carry.
	Arrival      int
	Seq          uint64
	offset, size int
}

// In returns the item's part of the data of its record. It reports false if the data is too short for that.
func (p ItemPointer) In(data []byte) ([]byte, bool) {
	if p.offset < 0 || p.size < 0 || p.size > len(data)-p.offset {
		return nil, false
	}
	return data[p.offset : p.offset+p.size], true
}

// IsDigest reports whether a remembered action is a digest.
func (t Timeline) IsDigest(id string) bool {
	e := t.find(id)
	return e != nil && e.Digest != nil
}

func (t Timeline) itemsOf(id string) []item {
	if e := t.find(id); e != nil {
		return e.items()
	}
	return nil
}

// ItemIDs returns those of a digest, in the order of their stamps.
func (t Timeline) ItemIDs(id string) []string {
	var ids []string
	for _, it := range t.itemsOf(id) {
		ids = append(ids, it.ID)
	}
	return ids
}

// ItemPointers returns those of a digest, in the order of their stamps.
func (t Timeline) ItemPointers(id string) []ItemPointer { return pointersTo(t.itemsOf(id)) }

func pointersTo(items []item) []ItemPointer {
	var pointers []ItemPointer
	for _, it := range items {
		pointers = append(pointers, ItemPointer{Arrival: it.Arrival, Seq: it.Seq, offset: it.Offset, size: it.Size})
	}
	return pointers
}

// Holders returns the records that must stay until what they hold of an action or a series has been carried.
// Some may be zero, or the same.
func (t Timeline) Holders(id string) []uint64 {
	p := t.Pointers(id)
	holders := []uint64{p.Payload, p.Progress, p.Output, p.History}
	for _, it := range t.itemsOf(id) {
		holders = append(holders, it.Seq)
	}
	return holders
}

// HasSeveralItemsIn reports whether the record at seq holds the payload of an item after that of another.
func (t Timeline) HasSeveralItemsIn(seq uint64) bool {
	isThere := func(it item) bool { return it.Seq == seq && it.Offset > 0 }
	return t.first(func(e *entry) bool { return slices.ContainsFunc(e.items(), isThere) }) != nil
}

// placeItems may write in place, since only a list that this decision has made has an item with no record.
func (e *entry) placeItems(seq uint64) {
	for i := range e.items() {
		it := &e.Digest.Items[i]
		if it.Seq != 0 {
			continue
		}
		it.Seq = seq
		if e.labelled() {
			it.StampSeq = cmp.Or(it.StampSeq, seq)
		}
	}
}

// carryItems points the items at the record that is being decided, whose data has their payloads in their order.
func (e *entry) carryItems(arrivals []int) {
	items := slices.Clone(e.items())
	offset := 0
	for i := range items {
		if it := &items[i]; slices.Contains(arrivals, it.Arrival) {
			it.Seq, it.Offset = 0, offset
			offset += it.Size
		}
	}
	e.Digest = e.Digest.with(items)
}
