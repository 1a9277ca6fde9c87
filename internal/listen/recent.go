package listen

import (
	"slices"
	"sort"
)

// recent has a shard's newest entries, so that followers which are a little behind need no reader of their own.
type recent struct {
	// entries has all that lie after the sequence base, in order.
	base    uint64
	entries []*Entry

	bytes, maxBytes int
}

func (r *recent) add(entry *Entry) {
	r.entries = append(r.entries, entry)
	r.bytes += entry.size()
	for r.bytes > r.maxBytes {
		r.drop(1)
	}
}

// after returns the entries after a sequence, which must not be before base.
func (r *recent) after(seq uint64) []*Entry {
	first := sort.Search(len(r.entries), func(i int) bool { return r.entries[i].To.Seq > seq })
	return r.entries[first:]
}

// forget drops a key's entries, and with them all that are older.
func (r *recent) forget(kind, key string) {
	for i, entry := range slices.Backward(r.entries) {
		if entry.Key == key && entry.Kind == kind {
			r.drop(i + 1)
			return
		}
	}
}

// restart drops all, and goes on after a sequence.
func (r *recent) restart(seq uint64) { *r = recent{base: seq, maxBytes: r.maxBytes} }

func (r *recent) drop(count int) {
	for _, entry := range r.entries[:count] {
		r.bytes -= entry.size()
		r.base = entry.To.Seq
	}
	clear(r.entries[:count])
	r.entries = r.entries[count:]
}
