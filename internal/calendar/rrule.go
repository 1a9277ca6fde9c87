package calendar

import (
	"time"

	"github.com/teambition/rrule-go"
)

// pattern is an RRULE with no end, on a clock that never changes. It can tell the times of any day without looking
// at the days since its start, so a search costs only as much as the days that it passes.
type pattern struct {
	start     int64
	frequency rrule.Frequency
	interval  int64
	weekStart int
	positions []int
	days      *dayFilter
	clock     clock
	// origin is the number of the year, month, week or day of the start.
	origin int64
}

func newPattern(o rrule.ROption, start int64) *pattern {
	civil := time.Unix(start, 0).UTC()
	p := &pattern{
		start:     start,
		frequency: o.Freq,
		interval:  int64(o.Interval),
		weekStart: o.Wkst.Day(),
		positions: o.Bysetpos,
		days:      newDayFilter(o, civil),
		clock:     newClock(o, civil),
	}
	if o.Freq > rrule.DAILY {
		p.interval, p.positions = 1, nil // The clock sees to both.
	}
	p.origin = p.periodOf(floorDiv(start, day), civil.Year(), civil.YearDay()-1).number
	return p
}

// period is a year, a month, a week or a day. It runs from one day of the year up to another, both counted from 0.
type period struct {
	number   int64
	from, to int
}

func (p *pattern) periodOf(date int64, year, dayOfYear int) period {
	switch p.frequency {
	case rrule.YEARLY:
		return period{int64(year), 0, lengthOf(year)}
	case rrule.MONTHLY:
		_, month, dayOfMonth := time.Unix(date*day, 0).UTC().Date()
		from := dayOfYear - dayOfMonth + 1
		length := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return period{int64(year)*12 + int64(month), from, from + length}
	case rrule.WEEKLY:
		passed := dayOfWeek(date, p.weekStart)
		from := dayOfYear - int(passed)
		return period{floorDiv(date-passed, 7), from, from + 7}
	default:
		return period{date, dayOfYear, dayOfYear + 1}
	}
}

func (p *pattern) on(date int64) dayTimes {
	times := p.clock.on(date)
	if times.len() == 0 {
		return dayTimes{}
	}
	civil := time.Unix(date*day, 0).UTC()
	dayOfYear := civil.YearDay() - 1
	y := year{civil.Year(), date - int64(dayOfYear)}
	if p.days.in(y).between(dayOfYear, dayOfYear+1) == 0 {
		return dayTimes{}
	}
	period := p.periodOf(date, y.number, dayOfYear)
	if (period.number-p.origin)%p.interval != 0 {
		return dayTimes{}
	}
	if len(p.positions) == 0 {
		return times
	}
	rank := p.days.between(y, period.from, dayOfYear)
	days := p.days.between(y, period.from, period.to)
	return dayTimes{pick(times, p.positions, rank, days), noOffset}
}

func (p *pattern) atOrAfter(wall, limit int64) (int64, bool) {
	wall = max(wall, p.start)
	for date := floorDiv(wall, day); date*day <= limit; date++ {
		times := p.on(date)
		if i := times.before(wall - date*day); i < times.len() {
			return date*day + times.at(i), true
		}
	}
	return 0, false
}

func (p *pattern) atOrBefore(wall, limit int64) (int64, bool) {
	limit = max(limit, p.start)
	for date := floorDiv(wall, day); (date+1)*day > limit; date-- {
		times := p.on(date)
		if i := times.before(wall + 1 - date*day); i > 0 {
			found := date*day + times.at(i-1)
			return found, found >= p.start
		}
	}
	return 0, false
}
