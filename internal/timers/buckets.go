package timers

import (
	"fmt"
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

// Buckets come in levels, each 32 times as wide as the last: 8 seconds, 4 minutes,
// 2 hours, 3 days, 97 days and 8 years. A hint goes to the finest level that reaches
// it in 64 buckets, so a shard has a few hundred buckets however many hints it has.
// Loading a bucket moves its hints down a level, and at last into the wheel.
const (
	finestWidth = 8 * time.Second
	levelShift  = 5
	levels      = 6
	levelReach  = 64
)

// bucketID names the bucket of a level that begins at start, in Unix seconds.
type bucketID struct {
	level int
	start int64
}

// isNear reports whether a hint belongs in the wheel.
func isNear(h hint.Hint, now int64) bool { return h.At-now < int64(2*finestWidth) }

func bucketFor(h hint.Hint, now int64) bucketID {
	level := 0
	for level < levels-1 && (h.At-now)/levelReach >= int64(width(level)) {
		level++
	}
	return bucketID{level: level, start: (h.At - h.At%int64(width(level))) / int64(time.Second)}
}

func width(level int) time.Duration { return finestWidth << (levelShift * level) }

// loadAt is half a width before the start, when all its hints fit a finer level.
func (b bucketID) loadAt() time.Time { return time.Unix(b.start, 0).Add(-width(b.level) / 2) }

// String gives the last two tokens of the bucket's subject.
func (b bucketID) String() string { return fmt.Sprintf("%d.%d", b.level, b.start) }

func parseBucketID(tokens string) (b bucketID, ok bool) {
	_, err := fmt.Sscanf(tokens, "%d.%d", &b.level, &b.start)
	return b, err == nil && b.level >= 0 && b.level < levels && b.String() == tokens
}
