package calendar

import "time"

// cronRule maps the wall times of a rule to instants. It searches one stretch of constant offset at a time.
type cronRule struct {
	wall *wallRule
	zone zone
}

// stretch gives the start and offset of the stretch that holds an instant, looking back no further than reach.
// The wall times from floor up fire in it. After a gap, those include the skipped ones, which fire at its start.
// After the clock is set back, they leave out the repeated ones, unless the rule keeps firing.
func (c cronRule) stretch(instant int64) (start, offset, floor int64, changed bool) {
	start, before, offset := c.zone.change(instant - reach)
	switch {
	case before == offset:
		return instant - reach, offset, instant - reach + offset, false
	case before > offset && c.wall.repeats:
		return start, offset, start + offset, true
	}
	return start, offset, start + before, true
}

// next gives the first occurrence in [from, to].
func (c cronRule) next(from, to int64) (int64, bool) {
	for from <= to {
		start, offset, floor, _ := c.stretch(from)
		if from > start {
			floor = max(floor, from+offset)
		}
		wall, ok := c.wall.atOrAfter(floor)
		if !ok {
			break
		}
		end, _, after := c.zone.change(from)
		if instant := max(wall-offset, start); instant < end {
			return instant, instant <= to
		}
		from = end
		if after == offset { // No change is near that could bring back a wall time below the floor.
			low, _ := c.zone.bounds(wall)
			from = max(from, low)
		}
	}
	return 0, false
}

// previous gives the last occurrence in [from, to].
func (c cronRule) previous(from, to int64) (int64, bool) {
	for from <= to {
		start, offset, floor, changed := c.stretch(to)
		wall, ok := c.wall.atOrBefore(to + offset)
		if !ok {
			break
		}
		if wall >= floor {
			instant := max(wall-offset, start)
			return instant, instant >= from
		}
		to = start - 1
		if !changed {
			_, high := c.zone.bounds(wall)
			to = min(to, high)
		}
	}
	return 0, false
}

func (c cronRule) first(from time.Time) time.Time {
	if instant, ok := c.next(roundUp(from), latest.Unix()); ok {
		return time.Unix(instant, 0).UTC()
	}
	return time.Time{}
}

func (c cronRule) last(n int, from, to time.Time) (found time.Time) {
	for low, high := roundUp(from), to.Unix(); n > 0; n-- {
		instant, ok := c.previous(low, high)
		if !ok {
			break
		}
		found, high = time.Unix(instant, 0).UTC(), instant-1
	}
	return found
}

func (c cronRule) count(from, to time.Time, limit int) (n int) {
	for low, high := roundUp(from), to.Unix(); n < limit; n++ {
		instant, ok := c.next(low, high)
		if !ok {
			break
		}
		low = instant + 1
	}
	return n
}

func roundUp(t time.Time) int64 { return t.Add(time.Second - 1).Unix() }
