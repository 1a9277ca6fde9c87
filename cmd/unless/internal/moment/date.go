package moment

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	weekdaySyntax   = regexp.MustCompile(`^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? `)
	yearFirst       = regexp.MustCompile(`^(\d{4})[-/.年] ?(\d{1,2}|[a-z]+)[-/.月] ?(\d{1,2})[.日]?$`)
	yearLast        = regexp.MustCompile(`^(\d{1,2})(?:[-/]|\. ?)(\d{1,2})(?:[-/]|\. ?)(\d{4}|\d\d)$`)
	dayBeforeName   = regexp.MustCompile(`^(\d{1,2})(?:st|nd|rd|th|\.)?[-/ ]?(?:of )?([a-z]+)\.?,?[-/ ]?(\d{4}|\d\d)$`)
	nameBeforeDay   = regexp.MustCompile(`^([a-z]+)\.?[-/ ](\d{1,2})(?:st|nd|rd|th)?(?:, ?|[-/ ])(\d{4}|\d\d)$`)
	errNoSuchDate   = errors.New("has a date that does not exist")
	errShortYear    = errors.New("has a two-digit year, so its order is unclear; write the year in full, or give --date-order dmy or mdy")
	errWrongWeekday = errors.New("names a weekday that is not that date's")
)

// date returns the midnight that begins a date, as if in UTC.
func (r Reader) date(text string) (time.Time, error) {
	text = strings.ToLower(text)
	weekday := weekdaySyntax.FindStringSubmatch(text)
	if weekday != nil {
		text = text[len(weekday[0]):]
	}
	date, err := r.bareDate(text)
	if err == nil && weekday != nil && !strings.EqualFold(weekday[1], date.Weekday().String()[:3]) {
		err = errWrongWeekday
	}
	return date, err
}

func (r Reader) bareDate(text string) (time.Time, error) {
	if m := yearFirst.FindStringSubmatch(text); m != nil {
		return r.calendar(m[1], m[2], m[3])
	}
	if m := dayBeforeName.FindStringSubmatch(text); m != nil {
		return r.calendar(m[3], m[2], m[1])
	}
	if m := nameBeforeDay.FindStringSubmatch(text); m != nil {
		return r.calendar(m[3], m[1], m[2])
	}
	m := yearLast.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, errSpelling
	}
	dayFirst, dayFirstErr := r.calendar(m[3], m[2], m[1])
	monthFirst, monthFirstErr := r.calendar(m[3], m[1], m[2])
	switch {
	case r.Order == DayFirst && dayFirstErr != nil, r.Order == MonthFirst && monthFirstErr != nil:
		return time.Time{}, fmt.Errorf("%w with --date-order %s", errNoSuchDate, r.Order)
	case r.Order == DayFirst, r.Order == "" && monthFirstErr != nil:
		return dayFirst, dayFirstErr
	case r.Order == MonthFirst, dayFirstErr != nil, dayFirst.Equal(monthFirst):
		return monthFirst, nil
	}
	return time.Time{}, fmt.Errorf("is ambiguous: %s with --date-order dmy, or %s with --date-order mdy",
		dayFirst.Format("2 January 2006"), monthFirst.Format("2 January 2006"))
}

func (r Reader) calendar(yearText, monthText, dayText string) (time.Time, error) {
	month, known := monthOf(monthText)
	if !known {
		return time.Time{}, errSpelling
	}
	year, day := number(yearText), number(dayText)
	if len(yearText) == 2 {
		if r.Order == "" {
			return time.Time{}, errShortYear
		}
		year += 2000
	}
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if date.Month() != month || date.Day() != day {
		return time.Time{}, errNoSuchDate
	}
	return date, nil
}

// monthOf reads a month's number, or at least three letters of its English name.
func monthOf(text string) (month time.Month, known bool) {
	if text[0] <= '9' {
		return time.Month(number(text)), true
	}
	for month := time.January; month <= time.December; month++ {
		if len(text) >= 3 && strings.HasPrefix(strings.ToLower(month.String()), text) {
			return month, true
		}
	}
	return 0, false
}
