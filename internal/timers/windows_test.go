package timers

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

var windowEpoch = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC).UnixNano()

func TestAHintMovesDownTheLevelsAndReachesTheWheelInTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	delays := []int64{int64(2 * finestWidth), math.MaxInt64 - windowEpoch - int64(24*time.Hour)}
	for level := range levels - 1 {
		reach := levelReach * int64(width(level))
		delays = append(delays, reach-1, reach, reach+1)
	}
	for range 20_000 {
		delays = append(delays, random.Int64N(1<<(30+random.IntN(33))))
	}
	for _, delay := range delays {
		now := windowEpoch + random.Int64N(int64(24*time.Hour))
		h := hint.Hint{At: now + delay}
		for above := levels; !isNear(h, now); {
			window := windowFor(h, now)
			into, loadAt := time.Unix(0, h.At).Sub(time.Unix(window.start, 0)), window.loadAt().UnixNano()
			switch {
			case into < 0 || into >= width(window.level):
				t.Fatalf("%d is outside its window %s", h.At, window)
			case window.level >= above:
				t.Fatalf("%d goes from level %d to %s", h.At, above, window)
			case loadAt <= now || h.At-loadAt < int64(finestWidth/2):
				t.Fatalf("at %d, %d goes to %s, which is loaded at %d", now, h.At, window, loadAt)
			}
			above, now = window.level, loadAt
		}
	}
}

func TestACenturyOfHintsNeedsOnlyAFewHundredWindows(t *testing.T) {
	windows := map[windowID]bool{}
	for delay := 2 * finestWidth; delay < 100*365*24*time.Hour; delay += delay / 1000 {
		windows[windowFor(hint.Hint{At: windowEpoch + int64(delay)}, windowEpoch)] = true
	}
	if len(windows) > levels*levelReach {
		t.Fatalf("%d windows", len(windows))
	}
}

func TestOnlyAWindowsOwnNameParses(t *testing.T) {
	want := windowID{level: levels - 1, start: 1893499200}
	if got, ok := parseWindowID(want.String()); !ok || got != want {
		t.Errorf("got %v, %t", got, ok)
	}
	for _, name := range []string{"", "1", "6.8", "-1.8", "01.8", "1.8.2", "1.8x"} {
		if got, ok := parseWindowID(name); ok {
			t.Errorf("%q parses as %v", name, got)
		}
	}
}
