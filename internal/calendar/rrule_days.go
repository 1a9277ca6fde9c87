package calendar

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/teambition/rrule-go"
)

// dayFilter says which days fit an RRULE's BYMONTH, BYWEEKNO, BYYEARDAY, BYMONTHDAY and BYDAY.
//
// The library steps only forward from DTSTART, and searches for thousands of years, or for ever, if a rule has no
// next time. So it is asked for the days of one year at a time. There are only 28 shapes of a year.
type dayFilter struct {
	options rrule.ROption
	shapes  [4][7]atomic.Pointer[yearDays]
}

// yearDays has, for each day of a year from 0, the number of days before it that fit.
type yearDays [367]uint16

func (y *yearDays) between(from, to int) int { return int(y[to] - y[from]) }

// year is a year with the date of its first day. A date is counted in days from 1970.
type year struct {
	number int
	first  int64
}

func lengthOf(year int) int {
	if year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 366
	}
	return 365
}

func (y year) before() year { return year{y.number - 1, y.first - int64(lengthOf(y.number-1))} }

func (y year) after() year { return year{y.number + 1, y.first + int64(lengthOf(y.number))} }

// dayOfWeek counts from 0 for the day that begins a week, which is itself counted from 0 for Monday.
func dayOfWeek(date int64, weekStart int) int64 {
	const thursday = 3 // That is 1 January 1970.
	return floorMod(date+thursday-int64(weekStart), 7)
}

var weekdays = [7]rrule.Weekday{rrule.MO, rrule.TU, rrule.WE, rrule.TH, rrule.FR, rrule.SA, rrule.SU}

// newDayFilter puts the rule as a yearly one. What the rule does not say comes from its start.
func newDayFilter(o rrule.ROption, start time.Time) *dayFilter {
	switch {
	case namesDays(o):
	case o.Freq == rrule.YEARLY && len(o.Bymonth) == 0:
		o.Bymonth, o.Bymonthday = []int{int(start.Month())}, []int{start.Day()}
	case o.Freq <= rrule.MONTHLY:
		o.Bymonthday = []int{start.Day()}
	case o.Freq == rrule.WEEKLY:
		o.Byweekday = []rrule.Weekday{weekdays[dayOfWeek(floorDiv(start.Unix(), day), 0)]}
	default:
		o.Byweekday = weekdays[:]
	}
	if o.Freq == rrule.MONTHLY && len(o.Bymonth) == 0 {
		o.Bymonth = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12} // That makes 1MO count within each month.
	}
	return &dayFilter{options: o}
}

func (f *dayFilter) in(y year) *yearDays {
	// The weeks at the ends of a year belong to its neighbours, so their lengths are part of its shape.
	leap := 0
	for i := range 3 {
		if lengthOf(y.number-1+i) == 366 {
			leap = i + 1
		}
	}
	shape := &f.shapes[leap][dayOfWeek(y.first, 0)]
	if shape.Load() == nil {
		shape.Store(f.expand(y))
	}
	return shape.Load()
}

// between counts the days that fit from one day of a year up to another. They may reach into the next or last year.
func (f *dayFilter) between(y year, from, to int) int {
	length := lengthOf(y.number)
	n := f.in(y).between(max(from, 0), min(to, length))
	if from < 0 {
		end := lengthOf(y.number - 1)
		n += f.in(y.before()).between(end+from, end)
	}
	if to > length {
		n += f.in(y.after()).between(0, to-length)
	}
	return n
}

func (f *dayFilter) expand(y year) *yearDays {
	var fits [366]bool
	for _, weekdays := range splitWeekdays(f.options.Byweekday) {
		rule, err := rrule.NewRRule(rrule.ROption{
			Freq:       rrule.YEARLY,
			Dtstart:    time.Unix(y.first*day, 0).UTC(),
			Interval:   rrule.MAXYEAR, // There is no second year.
			Bymonth:    f.options.Bymonth,
			Bymonthday: f.options.Bymonthday,
			Byyearday:  f.options.Byyearday,
			Byweekday:  weekdays,
		})
		if err != nil {
			continue // The library has taken each of these parts before.
		}
		for _, date := range rule.All() {
			fits[date.YearDay()-1] = f.fitsWeek(date.Unix() / day)
		}
	}
	var days yearDays
	for i, fit := range fits {
		days[i+1] = days[i]
		if fit {
			days[i+1]++
		}
	}
	return &days
}

// splitWeekdays parts the days with numbers from those without, since the library wants a day to fit both sorts.
func splitWeekdays(all []rrule.Weekday) [][]rrule.Weekday {
	plain := slices.DeleteFunc(slices.Clone(all), func(w rrule.Weekday) bool { return w.N() != 0 })
	numbered := slices.DeleteFunc(slices.Clone(all), func(w rrule.Weekday) bool { return w.N() == 0 })
	if len(plain) == 0 || len(numbered) == 0 {
		return [][]rrule.Weekday{all}
	}
	return [][]rrule.Weekday{plain, numbered}
}

// fitsWeek is not left to the library, which takes the first days of some years, such as 2022, for a week 53.
func (f *dayFilter) fitsWeek(date int64) bool {
	wanted := f.options.Byweekno
	if len(wanted) == 0 {
		return true
	}
	// A week belongs to the year that has its fourth day.
	fourth := time.Unix((date-dayOfWeek(date, f.options.Wkst.Day())+3)*day, 0).UTC()
	fromStart := (fourth.YearDay()-1)/7 + 1
	fromEnd := (lengthOf(fourth.Year())-fourth.YearDay())/7 + 1
	return slices.Contains(wanted, fromStart) || slices.Contains(wanted, -fromEnd)
}
