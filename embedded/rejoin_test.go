package embedded

import (
	"slices"
	"testing"
	"time"
)

func TestACatchUpIsHurriedOnlyWhenItStandsStillAfterTheLogHasShrunk(t *testing.T) {
	var r rewind
	var hurried []int
	for look, index := range []uint64{10, 10, 9, 9, 8, 7, 7, 12, 12} {
		if r.look(index, time.Now()) {
			hurried = append(hurried, look)
		}
	}
	if want := []int{3, 6}; !slices.Equal(hurried, want) {
		t.Errorf("it was hurried at the looks %v, want %v", hurried, want)
	}
}
