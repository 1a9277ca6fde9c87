package backoff

import (
	"math"
	"testing"
	"time"
)

func TestAWaitDoublesUpToItsLimitAndNeverOverflows(t *testing.T) {
	for _, c := range []struct {
		first, limit time.Duration
		n            int
		want         time.Duration
	}{
		{3, 25, -1, 3}, {3, 25, 0, 3}, {3, 25, 1, 6}, {3, 25, 3, 24}, {3, 24, 3, 24}, {3, 23, 3, 23}, {3, 25, 4, 25},
		{30, 25, 0, 25}, {0, 25, 100, 0}, {3, math.MaxInt64, 62, math.MaxInt64}, {1, time.Hour, math.MaxInt, time.Hour},
	} {
		if got := Doubled(c.first, c.limit, c.n); got != c.want {
			t.Errorf("Doubled(%d, %d, %d) = %d, want %d", c.first, c.limit, c.n, got, c.want)
		}
	}
}
