package rules

import (
	"cmp"
	"slices"
	"time"
)

// digest is what an action in the mode digest has beyond others.
// It is shared between copies of a timeline: replace it, never change it.
type digest struct {
	// Items is in the order of their stamps.
	Items []item `json:"items,omitempty" cbor:"1,keyasint,omitempty"`
	// Full says that it takes no new item, and that its fire time no longer follows those that it has.
	Full bool `json:"full,omitempty" cbor:"2,keyasint,omitempty"`
	// Moved says that it was rescheduled after its last item came.
	Moved bool `json:"moved,omitempty" cbor:"3,keyasint,omitempty"`
}

// with returns a copy that has other items.
func (d digest) with(items []item) *digest {
	d.Items = items
	return &d
}

// item is one payload of a digest. Every record of the key repeats it, so its times are Unix nanoseconds,
// which take a third of the room.
type item struct {
	ID string `json:"id" cbor:"1,keyasint,omitempty"`
	// IssuedAt, Unstamped, Rank, Arrival and StampSeq are as in an [entry]. No two items of a key share an Arrival.
	IssuedAt  int64  `json:"issued_at" cbor:"2,keyasint,omitempty"`
	Unstamped bool   `json:"unstamped,omitempty" cbor:"3,keyasint,omitempty"`
	Rank      int64  `json:"rank,omitempty" cbor:"4,keyasint,omitempty"`
	Arrival   int    `json:"arrival" cbor:"5,keyasint,omitempty"`
	StampSeq  uint64 `json:"stamp_seq,omitempty" cbor:"6,keyasint,omitempty"`
	// Delay leads from the stamp to the fire time that the item asked for.
	Delay   time.Duration `json:"delay,omitempty" cbor:"7,keyasint,omitempty"`
	MaxWait time.Duration `json:"max_wait,omitempty" cbor:"8,keyasint,omitempty"`
	// Earlier has the first stamps of the schedules that this one has replaced, in order. MaxWait counts from those.
	Earlier []int64 `json:"earlier,omitempty" cbor:"9,keyasint,omitempty"`
	// Request is a hash of the schedule's id, if its caller may use that again with a fresh stamp.
	Request string `json:"request,omitempty" cbor:"10,keyasint,omitempty"`
	// The payload is Size bytes at Offset in the data of the record Seq.
	Seq    uint64 `json:"seq,omitempty" cbor:"11,keyasint,omitempty"`
	Offset int    `json:"offset,omitempty" cbor:"12,keyasint,omitempty"`
	Size   int    `json:"size,omitempty" cbor:"13,keyasint,omitempty"`
}

func fromNanos(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

func (it item) rank() int64 { return cmp.Or(it.Rank, it.IssuedAt) }

func (it item) dueAt() time.Time { return fromNanos(it.IssuedAt).Add(it.Delay) }

// compareItems breaks a tie by the id, as the order of arrival must not matter.
func compareItems(a, b item) int {
	return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.ID, b.ID))
}

// items returns none for an action that is no digest.
func (e *entry) items() []item {
	if e.Digest == nil {
		return nil
	}
	return e.Digest.Items
}

func (e *entry) findItem(id string) (item, bool) {
	i := slices.IndexFunc(e.items(), func(it item) bool { return it.ID == id })
	if i < 0 {
		return item{}, false
	}
	return e.items()[i], true
}

// withOnly returns the digest as it would be with this item alone, and the same fire time.
// The rules that say what a cancel, an erase or an operation covers then hold for items too.
func (e *entry) withOnly(it item) *entry {
	alone := *e
	alone.Digest = nil
	alone.takeStampOf(it)
	alone.StampSeq = it.StampSeq
	return &alone
}

func (e *entry) takeStampOf(it item) {
	e.Stamp = Stamp{IssuedAt: fromNanos(it.IssuedAt), Unstamped: it.Unstamped}
	e.Arrival = it.Arrival
	e.Rank = time.Time{}
	if it.Rank != 0 {
		e.Rank = fromNanos(it.Rank)
	}
}

// itemsWhere returns the arrival numbers of the items that match, each taken as an action of its own.
func (e *entry) itemsWhere(match func(*entry) bool) []int {
	var arrivals []int
	for _, it := range e.items() {
		if match(e.withOnly(it)) {
			arrivals = append(arrivals, it.Arrival)
		}
	}
	return arrivals
}

// inPart widens a test of an action to the digests of which any item passes it.
func inPart(match func(*entry) bool) func(*entry) bool {
	return func(e *entry) bool { return match(e) || len(e.itemsWhere(match)) > 0 }
}

// without returns a new list that lacks the items with these arrival numbers.
func without(items []item, arrivals []int) []item {
	return slices.DeleteFunc(slices.Clone(items), func(it item) bool { return slices.Contains(arrivals, it.Arrival) })
}

// withItem returns a new list that has the item, in place of any with its id.
func withItem(items []item, added item) []item {
	items = slices.DeleteFunc(slices.Clone(items), func(it item) bool { return it.ID == added.ID })
	at, _ := slices.BinarySearchFunc(items, added, compareItems)
	return slices.Insert(items, at, added)
}

// listBytes is the size of the items' payloads as one JSON list, in which an empty one is null.
func listBytes(items []item) int {
	bytes := len("[")
	for _, it := range items {
		bytes += cmp.Or(it.Size, len("null")) + len(",")
	}
	return bytes
}

// stateBytes is about what the items add to each record of their key.
func stateBytes(items []item) int {
	const fixed, perStamp = 48, 9
	bytes := 0
	for _, it := range items {
		bytes += fixed + len(it.ID) + len(it.Request) + perStamp*len(it.Earlier)
	}
	return bytes
}
