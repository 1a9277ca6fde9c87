package clock

import (
	"sync"
	"sync/atomic"
	"time"
)

// longestNap bounds a sleep. Go's timers see neither a step of the wall clock
// nor a suspended machine, so an alarm looks at the wall clock at least this often.
const longestNap = time.Second

// Tolerance is how far the machine's clock may be from the reference before it is corrected.
const Tolerance = time.Second

// System is the machine's wall clock, plus a correction.
type System struct {
	wall    func() time.Time
	setting atomic.Pointer[setting]
}

// Reading is one moment by the machine's wall clock, and by [time.Now] for its monotonic part.
type Reading struct{ Wall, Monotonic time.Time }

// setting is a correction, with the moment for which it was measured.
type setting struct {
	correction time.Duration
	Reading
}

// NewSystem returns a clock that reads wall, which is [time.Now] outside tests.
func NewSystem(wall func() time.Time) *System {
	s := &System{wall: wall}
	s.Correct(0, Reading{Wall: s.Uncorrected(), Monotonic: time.Now()})
	return s
}

// Now returns the corrected time in UTC. It follows a jump forward only once
// Correct has confirmed it, so that a wrongly set clock fires nothing early.
func (s *System) Now() time.Time {
	set := s.setting.Load()
	wall := s.Uncorrected()
	if jump := set.jump(wall); jump > Tolerance {
		wall = wall.Add(-jump)
	}
	return wall.Add(set.correction)
}

// Uncorrected returns what the machine takes the time to be.
func (s *System) Uncorrected() time.Time { return s.wall().UTC().Round(0) }

// Jumped reports whether the wall clock was stepped, or the machine suspended, since the last Correct.
func (s *System) Jumped() bool { return s.JumpedSince(s.setting.Load().Reading) }

// JumpedSince is Jumped for any moment.
func (s *System) JumpedSince(then Reading) bool { return then.jump(s.Uncorrected()).Abs() > Tolerance }

// Correction is what is added to the machine's time.
func (s *System) Correction() time.Duration { return s.setting.Load().correction }

// Correct sets the correction that was right at that moment. It confirms no later jump.
func (s *System) Correct(by time.Duration, at Reading) {
	s.setting.Store(&setting{correction: by, Reading: at})
}

func (r Reading) jump(wall time.Time) time.Duration {
	return wall.Sub(r.Wall) - time.Since(r.Monotonic)
}

// At implements [Clock].
func (s *System) At(t time.Time, ring func()) (stop func()) {
	var (
		mu      sync.Mutex
		timer   *time.Timer
		stopped bool
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(min(t.Sub(s.Now()), longestNap), func() {
		mu.Lock()
		left := t.Sub(s.Now())
		due := !stopped && left <= 0
		if !stopped && left > 0 {
			timer.Reset(min(left, longestNap))
		}
		mu.Unlock()
		if due {
			ring()
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
