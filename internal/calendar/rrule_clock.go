package calendar

import (
	"math"
	"slices"
	"time"

	"github.com/teambition/rrule-go"
)

// clock gives the times of day of an RRULE.
//
// A rule that repeats within a day has periods of an hour, a minute or a second, and uses one in each interval.
// Which of a day's periods those are follows from the first of them, which is called the day's phase.
type clock struct {
	// perDay is 1 for the other rules, whose times are the same each day.
	perDay, interval int64
	// origin is the number of the period of DTSTART.
	origin int64
	// starts has the times of all phases. Those of phase i lie from bounds[i] to bounds[i+1].
	starts, bounds []int32
	offsets        []int32
}

var periodSeconds = map[rrule.Frequency]int64{rrule.HOURLY: 3600, rrule.MINUTELY: 60, rrule.SECONDLY: 1}

func newClock(o rrule.ROption, start time.Time) clock {
	// A unit that is not given is free if the rule repeats by it or by a smaller one, and otherwise that of the start.
	setOf := func(given []int, unit rrule.Frequency, ofStart int) (set uint64) {
		switch {
		case len(given) > 0:
		case o.Freq >= unit:
			return math.MaxUint64
		default:
			given = []int{ofStart}
		}
		for _, value := range given {
			set |= 1 << value
		}
		return set
	}
	hours := setOf(o.Byhour, rrule.HOURLY, start.Hour())
	minutes := setOf(o.Byminute, rrule.MINUTELY, start.Minute())
	seconds := setOf(o.Bysecond, rrule.SECONDLY, start.Second())
	period, withinDay := periodSeconds[o.Freq]
	if !withinDay {
		return clock{perDay: 1, starts: sums(sums(noOffset, hours, 3600), minutes, 60), offsets: sums(noOffset, seconds, 1)}
	}

	c := clock{perDay: day / period, interval: int64(o.Interval), origin: floorDiv(start.Unix(), period)}
	c.offsets = noOffset
	if o.Freq == rrule.HOURLY {
		c.offsets, minutes = sums(c.offsets, minutes, 60), math.MaxUint64
	}
	if o.Freq != rrule.SECONDLY {
		c.offsets, seconds = sums(c.offsets, seconds, 1), math.MaxUint64
	}
	if len(o.Bysetpos) > 0 {
		c.offsets = pick(dayTimes{noOffset, c.offsets}, o.Bysetpos, 0, 1)
	}
	c.bounds = []int32{0}
	for phase := range min(c.interval, c.perDay) {
		for at := phase * period; at < day; at += c.interval * period {
			if hours>>(at/3600)&(minutes>>(at/60%60))&(seconds>>(at%60))&1 == 1 {
				c.starts = append(c.starts, int32(at))
			}
		}
		c.bounds = append(c.bounds, int32(len(c.starts)))
	}
	return c
}

func (c *clock) on(date int64) dayTimes {
	if c.perDay == 1 {
		return dayTimes{c.starts, c.offsets}
	}
	phase := floorMod(c.origin-date*c.perDay, c.interval)
	if phase >= c.perDay {
		return dayTimes{}
	}
	return dayTimes{c.starts[c.bounds[phase]:c.bounds[phase+1]], c.offsets}
}

// pick applies BYSETPOS to a period that has the same times on several days. It gives those of one day, from 0.
func pick(times dayTimes, positions []int, rank, days int) (picked []int32) {
	perDay := times.len()
	for _, position := range positions {
		i := position - 1
		if position < 0 {
			i = days*perDay + position
		}
		if i -= rank * perDay; i >= 0 && i < perDay {
			picked = append(picked, int32(times.at(i)))
		}
	}
	slices.Sort(picked)
	return slices.Compact(picked)
}
