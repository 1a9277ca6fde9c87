package calendar

// wallTimes is a rule on a clock that never changes.
type wallTimes interface {
	// atOrAfter and atOrBefore need not search beyond the limit.
	atOrAfter(wall, limit int64) (int64, bool)
	atOrBefore(wall, limit int64) (int64, bool)
	// on gives the times of a date that has any. A date is counted in days from 1970.
	on(date int64) dayTimes
}

// zoned maps the wall times of a rule to instants. It searches one stretch of constant offset at a time.
type zoned struct {
	wall wallTimes
	zone zone
	// repeats says whether the rule fires again in the second pass of a repeated hour.
	repeats bool
}

// stretch gives the start and offset of the stretch that holds an instant, looking back no further than reach.
// The wall times from floor up fire in it. After a gap, those include the skipped ones, which fire at its start.
// After the clock is set back, they leave out the repeated ones, unless the rule keeps firing.
func (z zoned) stretch(instant int64) (start, offset, floor int64, changed bool) {
	start, before, offset := z.zone.change(instant - reach)
	switch {
	case before == offset:
		return instant - reach, offset, instant - reach + offset, false
	case before > offset && z.repeats:
		return start, offset, start + offset, true
	}
	return start, offset, start + before, true
}

// next gives the first occurrence in [from, to].
func (z zoned) next(from, to int64) (int64, bool) {
	for from <= to {
		start, offset, floor, _ := z.stretch(from)
		if from > start {
			floor = max(floor, from+offset)
		}
		wall, ok := z.wall.atOrAfter(floor, to+day)
		if !ok {
			break
		}
		end, _, after := z.zone.change(from)
		if instant := max(wall-offset, start); instant < end {
			return instant, instant <= to
		}
		from = end
		if after == offset { // No change is near that could bring back a wall time below the floor.
			low, _ := z.zone.bounds(wall)
			from = max(from, low)
		}
	}
	return 0, false
}

// previous gives the last occurrence in [from, to].
func (z zoned) previous(from, to int64) (int64, bool) {
	for from <= to {
		start, offset, floor, changed := z.stretch(to)
		wall, ok := z.wall.atOrBefore(to+offset, from-reach)
		if !ok {
			break
		}
		if wall >= floor {
			instant := max(wall-offset, start)
			return instant, instant >= from
		}
		to = start - 1
		if !changed {
			_, high := z.zone.bounds(wall)
			to = min(to, high)
		}
	}
	return 0, false
}

func (z zoned) advance(from, to int64, n int) (last int64, passed int) {
	for passed < n {
		first, ok := z.next(from, to)
		if !ok {
			break
		}
		last, passed = first, passed+1
		if passed == n {
			break
		}
		// Until the offset changes, each wall time is one instant, so whole days can be counted at once.
		offset := z.zone.offset(first)
		end := z.zone.steadyThrough(first, to)
		if wall, more := advanceWall(z.wall, first+offset+1, end+offset, n-passed); more > 0 {
			last, passed = wall-offset, passed+more
		}
		from = end + 1
	}
	return last, passed
}

// advanceWall is [stepper.advance] in wall time.
func advanceWall(rule wallTimes, from, to int64, n int) (last int64, passed int) {
	for passed < n {
		first, ok := rule.atOrAfter(from, to)
		if !ok || first > to {
			break
		}
		date := floorDiv(first, day)
		midnight, times := date*day, rule.on(date)
		low := times.before(first - midnight)
		more := min(times.before(to+1-midnight)-low, n-passed)
		last, passed = midnight+times.at(low+more-1), passed+more
		from = midnight + day
	}
	return last, passed
}
