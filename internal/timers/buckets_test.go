package timers

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

var bucketEpoch = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC).UnixNano()

func TestAHintMovesDownTheLevelsAndReachesTheWheelInTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	delays := []int64{int64(2 * finestWidth), math.MaxInt64 - bucketEpoch - int64(24*time.Hour)}
	for level := range levels - 1 {
		reach := levelReach * int64(width(level))
		delays = append(delays, reach-1, reach, reach+1)
	}
	for range 20_000 {
		delays = append(delays, random.Int64N(1<<(30+random.IntN(33))))
	}
	for _, delay := range delays {
		now := bucketEpoch + random.Int64N(int64(24*time.Hour))
		h := hint.Hint{At: now + delay}
		for above := levels; !isNear(h, now); {
			bucket := bucketFor(h, now)
			into, loadAt := time.Unix(0, h.At).Sub(time.Unix(bucket.start, 0)), bucket.loadAt().UnixNano()
			switch {
			case into < 0 || into >= width(bucket.level):
				t.Fatalf("%d is outside its bucket %s", h.At, bucket)
			case bucket.level >= above:
				t.Fatalf("%d goes from level %d to %s", h.At, above, bucket)
			case loadAt <= now || h.At-loadAt < int64(finestWidth/2):
				t.Fatalf("at %d, %d goes to %s, which is loaded at %d", now, h.At, bucket, loadAt)
			}
			above, now = bucket.level, loadAt
		}
	}
}

func TestACenturyOfHintsNeedsOnlyAFewHundredBuckets(t *testing.T) {
	buckets := map[bucketID]bool{}
	for delay := 2 * finestWidth; delay < 100*365*24*time.Hour; delay += delay / 1000 {
		buckets[bucketFor(hint.Hint{At: bucketEpoch + int64(delay)}, bucketEpoch)] = true
	}
	if len(buckets) > levels*levelReach {
		t.Fatalf("%d buckets", len(buckets))
	}
}

func TestOnlyABucketsOwnNameParses(t *testing.T) {
	want := bucketID{level: levels - 1, start: 1893499200}
	if got, ok := parseBucketID(want.String()); !ok || got != want {
		t.Errorf("got %v, %t", got, ok)
	}
	for _, name := range []string{"", "1", "6.8", "-1.8", "01.8", "1.8.2", "1.8x"} {
		if got, ok := parseBucketID(name); ok {
			t.Errorf("%q parses as %v", name, got)
		}
	}
}
