package timers

import (
	"fmt"
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

// Windows come in levels, each 32 times as wide as the last: 8 seconds, 4 minutes,
// 2 hours, 3 days, 97 days and 8 years. A hint goes to the finest level that reaches
// it in 64 windows, so a shard has a few hundred windows however many hints it has.
// Loading a window moves its hints down a level, and at last into the wheel.
const (
	finestWidth = 8 * time.Second
	levelShift  = 5
	levels      = 6
	levelReach  = 64
)

// windowID names the window of a level that begins at start, in Unix seconds.
type windowID struct {
	level int
	start int64
}

// isNear reports whether a hint belongs in the wheel.
func isNear(h hint.Hint, now int64) bool { return h.At-now < int64(2*finestWidth) }

func windowFor(h hint.Hint, now int64) windowID {
	level := 0
	for level < levels-1 && (h.At-now)/levelReach >= int64(width(level)) {
		level++
	}
	return windowID{level: level, start: (h.At - h.At%int64(width(level))) / int64(time.Second)}
}

func width(level int) time.Duration { return finestWidth << (levelShift * level) }

// loadAt is half a width before the start, when all its hints fit a finer level.
func (w windowID) loadAt() time.Time { return time.Unix(w.start, 0).Add(-width(w.level) / 2) }

// String gives the last two tokens of the window's subject.
func (w windowID) String() string { return fmt.Sprintf("%d.%d", w.level, w.start) }

func parseWindowID(tokens string) (w windowID, ok bool) {
	_, err := fmt.Sscanf(tokens, "%d.%d", &w.level, &w.start)
	return w, err == nil && w.level >= 0 && w.level < levels && w.String() == tokens
}
