// Package wheel is a sparse timing wheel: timers by key, gathered in slots of a
// millisecond. Only slots in use exist, so it has no horizon and never ticks idly.
package wheel

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
	"time"
)

// Wheel holds at most one timer for each key. Times are Unix nanoseconds. It is
// not safe for concurrent use.
type Wheel[K comparable, V any] struct {
	timers map[K]*timer[K, V]
	slots  map[int64]*slot[K, V]
	ticks  tickHeap
	added  uint64
}

type timer[K comparable, V any] struct {
	key   K
	value V
	at    int64
	order uint64
	slot  *slot[K, V]
	index int
}

type slot[K comparable, V any] struct{ timers []*timer[K, V] }

// New returns an empty wheel.
func New[K comparable, V any]() *Wheel[K, V] {
	return &Wheel[K, V]{timers: make(map[K]*timer[K, V]), slots: make(map[int64]*slot[K, V])}
}

// Len returns the number of timers.
func (w *Wheel[K, V]) Len() int { return len(w.timers) }

// Get returns the value of a key's timer.
func (w *Wheel[K, V]) Get(key K) (value V, ok bool) {
	if t := w.timers[key]; t != nil {
		return t.value, true
	}
	return value, false
}

// Set sets a key's timer, replacing any that it has.
func (w *Wheel[K, V]) Set(key K, at int64, value V) {
	w.Remove(key)
	tick := at / int64(time.Millisecond)
	s := w.slots[tick]
	if s == nil {
		s = &slot[K, V]{}
		w.slots[tick] = s
		heap.Push(&w.ticks, tick)
	}
	w.added++
	t := &timer[K, V]{key: key, value: value, at: at, order: w.added, slot: s, index: len(s.timers)}
	s.timers = append(s.timers, t)
	w.timers[key] = t
}

// Remove drops a key's timer, if it has one.
func (w *Wheel[K, V]) Remove(key K) {
	t := w.timers[key]
	if t == nil {
		return
	}
	delete(w.timers, key)
	s, last := t.slot, len(t.slot.timers)-1
	s.timers[t.index] = s.timers[last]
	s.timers[t.index].index = t.index
	s.timers[last] = nil
	s.timers = s.timers[:last]
}

// Next returns the time of the earliest timer.
func (w *Wheel[K, V]) Next() (at int64, ok bool) {
	s := w.firstSlot()
	if s == nil {
		return 0, false
	}
	return slices.MinFunc(s.timers, byTime[K, V]).at, true
}

// PopDue removes the timers that are due at now, and returns their values, earliest first.
func (w *Wheel[K, V]) PopDue(now int64) []V {
	var values []V
	for s := w.firstSlot(); s != nil; s = w.firstSlot() {
		var due []*timer[K, V]
		for _, t := range s.timers {
			if t.at <= now {
				due = append(due, t)
			}
		}
		slices.SortFunc(due, byTime[K, V])
		for _, t := range due {
			w.Remove(t.key)
			values = append(values, t.value)
		}
		if len(s.timers) > 0 {
			break
		}
	}
	return values
}

// All yields the value of every timer, in no order.
func (w *Wheel[K, V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, t := range w.timers {
			if !yield(t.value) {
				return
			}
		}
	}
}

func (w *Wheel[K, V]) firstSlot() *slot[K, V] {
	for len(w.ticks) > 0 {
		if s := w.slots[w.ticks[0]]; len(s.timers) > 0 {
			return s
		}
		delete(w.slots, w.ticks[0])
		heap.Pop(&w.ticks)
	}
	return nil
}

func byTime[K comparable, V any](a, b *timer[K, V]) int {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.order, b.order))
}

type tickHeap []int64

func (h tickHeap) Len() int           { return len(h) }
func (h tickHeap) Less(i, j int) bool { return h[i] < h[j] }
func (h tickHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *tickHeap) Push(tick any)     { *h = append(*h, tick.(int64)) }
func (h *tickHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
