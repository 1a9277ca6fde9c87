package calendar

import (
	"math/big"
	"time"
)

// A sequence can compute any of its occurrences from its number.
type sequence interface {
	at(n int64) time.Time
	// index gives the number of the first occurrence that is not before t.
	index(t time.Time) int64
}

// numbered makes a rule of a sequence.
type numbered struct{ sequence }

func (s numbered) first(from time.Time) time.Time { return s.at(s.index(from)) }

func (s numbered) nth(n int, from time.Time) time.Time {
	i := s.index(from) + int64(n) - 1
	if i >= s.index(latest) {
		return time.Time{} // It might be too far off to compute.
	}
	return s.at(i)
}

func (s numbered) last(n int, from, to time.Time) time.Time {
	low, high := s.index(from), s.index(to.Add(time.Nanosecond))
	if low == high {
		return time.Time{}
	}
	return s.at(max(low, high-int64(n)))
}

func (s numbered) count(from, to time.Time, limit int) int {
	return int(min(s.index(to.Add(time.Nanosecond))-s.index(from), int64(limit)))
}

type interval struct {
	anchor time.Time
	every  time.Duration
}

// newInterval moves an anchor from before 1970 to the first occurrence since, so that distances from it fit in a Duration.
func newInterval(anchor time.Time, every time.Duration) interval {
	if anchor.Before(earliest) {
		nanos := big.NewInt(anchor.Unix())
		nanos.Mul(nanos, big.NewInt(int64(time.Second))).Add(nanos, big.NewInt(int64(anchor.Nanosecond())))
		anchor = time.Unix(0, nanos.Mod(nanos, big.NewInt(int64(every))).Int64())
	}
	return interval{anchor.UTC(), every}
}

func (i interval) at(n int64) time.Time {
	if n == 0 {
		return i.anchor
	}
	// The last step is added apart, because it may take the sum past what a Duration holds.
	return i.anchor.Add(time.Duration(n-1) * i.every).Add(i.every)
}

func (i interval) index(t time.Time) int64 {
	if !t.After(i.anchor) {
		return 0
	}
	return int64((t.Sub(i.anchor)-1)/i.every) + 1
}

// days keeps the anchor's time of day when the clocks change.
type days struct {
	anchor time.Time // It is in the zone.
	step   int64
	zone   zone
}

func (d days) at(n int64) time.Time {
	if n == 0 {
		return d.anchor.UTC() // The anchor may be the second pass of a repeated hour.
	}
	wall := d.anchor.Unix() + d.zone.offset(d.anchor.Unix()) + n*d.step*day
	return d.zone.timeOf(time.Unix(wall, int64(d.anchor.Nanosecond())))
}

func (d days) index(t time.Time) int64 {
	if !t.After(d.anchor) {
		return 0
	}
	// The guess is low by up to five steps, since a zone's offset may have changed by a whole day.
	n := max((t.Unix()-d.anchor.Unix())/(d.step*day)-2, 0)
	for end := n + 5; n < end && d.at(n).Before(t); {
		n++
	}
	return n
}

type months struct {
	anchor time.Time // It is in the zone.
	step   int
	zone   zone
}

func (m months) at(n int64) time.Time {
	if n == 0 {
		return m.anchor.UTC() // The anchor may be the second pass of a repeated hour.
	}
	year, month, date := m.anchor.Date()
	hour, minute, second := m.anchor.Clock()
	month += time.Month(n * int64(m.step))
	date = min(date, time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	return m.zone.timeOf(time.Date(year, month, date, hour, minute, second, m.anchor.Nanosecond(), time.UTC))
}

func (m months) index(t time.Time) int64 {
	if !t.After(m.anchor) {
		return 0
	}
	// The guess is low by up to three steps, since an offset or a gap can move an occurrence into the next month.
	apart := int64(t.Year()-m.anchor.Year())*12 + int64(t.Month()-m.anchor.Month())
	n := max(apart/int64(m.step)-1, 0)
	for end := n + 3; n < end && m.at(n).Before(t); {
		n++
	}
	return n
}
