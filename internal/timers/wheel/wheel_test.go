package wheel

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestATimerIsDueAtItsNanosecondAndNotBefore(t *testing.T) {
	w := New[string, string]()
	const at = int64(5*time.Millisecond + 500)
	w.Set("late", at+1, "late")
	w.Set("first", at, "first")
	w.Set("second", at, "second")
	if due := w.PopDue(at - 1); len(due) > 0 {
		t.Fatalf("%v came early", due)
	}
	if due := w.PopDue(at); !slices.Equal(due, []string{"first", "second"}) {
		t.Fatalf("got %v", due)
	}
}

func TestTheWheelAgreesWithASortedList(t *testing.T) {
	type item struct {
		key, serial int
		at          int64
	}
	random, w := rand.New(rand.NewPCG(1, 2)), New[int, item]()
	var list []item
	for serial, now := 0, int64(0); serial < 20_000; serial++ {
		key := random.IntN(50)
		hasKey := func(i item) bool { return i.key == key }
		if got, ok := w.Get(key); ok != slices.ContainsFunc(list, hasKey) || ok && !slices.Contains(list, got) {
			t.Fatalf("step %d: key %d has %v, %t", serial, key, got, ok)
		}
		switch random.IntN(5) {
		case 0:
			w.Remove(key)
			list = slices.DeleteFunc(list, hasKey)
		case 1:
			now += random.Int64N(int64(time.Millisecond))
			n, _ := slices.BinarySearchFunc(list, now+1, func(i item, at int64) int { return cmp.Compare(i.at, at) })
			if due := w.PopDue(now); !slices.Equal(due, list[:n]) {
				t.Fatalf("step %d: got %v, want %v", serial, due, list[:n])
			}
			list = list[n:]
		default:
			// Coarse times make ties, and some lie in the past.
			set := item{key, serial, (now/100_000 + random.Int64N(100) - 10) * 100_000}
			w.Set(key, set.at, set)
			list = append(slices.DeleteFunc(list, hasKey), set)
			slices.SortStableFunc(list, func(a, b item) int { return cmp.Compare(a.at, b.at) })
		}
		next, ok := w.Next()
		if ok != (len(list) > 0) || ok && next != list[0].at || w.Len() != len(list) || len(slices.Collect(w.All())) != len(list) {
			t.Fatalf("step %d: %d timers and the next at %d, want %v", serial, w.Len(), next, list)
		}
	}
}

func TestSlotsAreFreedOnceTheyArePassed(t *testing.T) {
	w := New[int, int]()
	for i := range 1000 {
		w.Set(0, int64(i)*int64(time.Millisecond), i)
	}
	if due := w.PopDue(int64(time.Second)); !slices.Equal(due, []int{999}) || len(w.slots)+len(w.ticks) > 0 {
		t.Fatalf("got %v, and %d slots are left", due, len(w.slots))
	}
}
