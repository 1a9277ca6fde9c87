package calendar

import "time"

// A stepper finds its occurrences by searching. Its instants are whole seconds, and both ends of a range are included.
type stepper interface {
	next(from, to int64) (int64, bool)
	previous(from, to int64) (int64, bool)
	// advance passes up to n occurrences, and gives the last of them. Its cost grows with the days that they span.
	advance(from, to int64, n int) (last int64, passed int)
}

// stepped makes a rule of a stepper.
type stepped struct{ stepper }

func (s stepped) first(from time.Time) time.Time {
	if instant, ok := s.next(roundUp(from), latest.Unix()); ok {
		return time.Unix(instant, 0).UTC()
	}
	return time.Time{}
}

func (s stepped) nth(n int, from time.Time) time.Time {
	if instant, passed := s.advance(roundUp(from), latest.Unix(), n); passed == n {
		return time.Unix(instant, 0).UTC()
	}
	return time.Time{}
}

func (s stepped) last(n int, from, to time.Time) (found time.Time) {
	for low, high := roundUp(from), to.Unix(); n > 0; n-- {
		instant, ok := s.previous(low, high)
		if !ok {
			break
		}
		found, high = time.Unix(instant, 0).UTC(), instant-1
	}
	return found
}

func (s stepped) count(from, to time.Time, limit int) (n int) {
	for low, high := roundUp(from), to.Unix(); n < limit; n++ {
		instant, ok := s.next(low, high)
		if !ok {
			break
		}
		low = instant + 1
	}
	return n
}

func roundUp(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
