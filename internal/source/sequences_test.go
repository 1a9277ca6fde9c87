package source

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSequencesLoseNoneAndStayWithinTheirBound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, span := range []uint64{600, 100_000} {
		var set sequences
		want := map[uint64]bool{}
		for range 100 {
			var more []uint64
			for range 30 {
				seq := 1 + random.Uint64N(span)
				more, want[seq] = append(more, seq), true
			}
			first := 1 + random.Uint64N(span)
			last := first + random.Uint64N(40)
			set = set.with(more).without(first, last).with(nil)
			maps.DeleteFunc(want, func(seq uint64, _ bool) bool { return seq >= first && seq <= last })
		}
		got := set.after(0, int(span))
		for seq := range want {
			if _, found := slices.BinarySearch(got, seq); !found {
				t.Fatalf("%d is lost", seq)
			}
		}
		if exact := span/2 <= maxRuns; len(set) > maxRuns || exact && set.count() != uint64(len(want)) {
			t.Errorf("%d sequences became %d in %d runs", len(want), set.count(), len(set))
		}
	}
}
