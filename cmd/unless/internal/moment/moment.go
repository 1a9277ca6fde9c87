// Package moment reads dates and times as people and spreadsheets write them.
// Text that could mean two instants gets an error, never a guess.
package moment

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const maxTextBytes = 128

// Order says whether the day or the month comes first in a date such as 03/04/2027.
type Order string

// The orders. Without one, only dates that have one reading are taken.
const (
	DayFirst   Order = "dmy"
	MonthFirst Order = "mdy"
)

// Reader holds what the text of a time may leave unsaid.
type Reader struct {
	// Zone is the zone of times that name none. If it is nil, those are refused.
	Zone  *time.Location
	Order Order
}

var (
	clockSyntax = regexp.MustCompile(`(?i)(?:,? (?:at |- )?|T)` +
		`(?:(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?: ?([ap])\.?m\b\.?)?|(\d{1,2}) ?([ap])\.?m\b\.?) ?(.*)$`)
	compactSyntax = regexp.MustCompile(`(?i)^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)?(.*)$`)
	// spanSyntax matches the end of "9:00-10:00", which has the form of an offset too.
	spanSyntax   = regexp.MustCompile(`(?i) \d{1,2}(?::\d\d)?(?: ?[ap]\.?m\.?)?-\d{1,2}(?::\d\d)?$`)
	numberSyntax = regexp.MustCompile(`^\d+(?:[.,]\d+)?$`)

	errSpelling = errors.New("is not a date and time that can be read; write it like 2027-03-25 14:30, or 2027-03-25T14:30:00Z")
)

// Parse returns the instant, in UTC. A date alone is the midnight that begins it.
func (r Reader) Parse(text string) (time.Time, error) {
	instant, err := r.ParseInZone(text)
	return instant.UTC(), err
}

// ParseInZone is [Reader.Parse], but leaves the instant in the zone that it was written in.
func (r Reader) ParseInZone(text string) (time.Time, error) {
	instant, err := r.parse(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("%.60q %w", text, err)
	}
	return instant, nil
}

func (r Reader) parse(text string) (time.Time, error) {
	if len(text) > maxTextBytes {
		return time.Time{}, errSpelling
	}
	text = plain(text)
	if numberSyntax.MatchString(text) {
		return time.Time{}, errors.New("is a bare number, as a spreadsheet's serial date or a Unix time is; " +
			"format it as a date, like 2027-03-25 14:30")
	}
	if m := compactSyntax.FindStringSubmatch(text); m != nil {
		text = fmt.Sprintf("%s-%s-%sT%s:%s:%02d%s", m[1], m[2], m[3], m[4], m[5], number(m[6]), m[7])
	}

	var sinceMidnight time.Duration
	var zoneText string
	if m := clockSyntax.FindStringSubmatch(text); m != nil {
		if spanSyntax.MatchString(m[0]) {
			return time.Time{}, errors.New("may be a span of time; keep only its start, or put a space before an offset, like 14:30 -05:00")
		}
		var err error
		if sinceMidnight, err = timeOfDay(m[1]+m[6], m[2], m[3], m[4], m[5]+m[7]); err != nil {
			return time.Time{}, err
		}
		text, zoneText = strings.TrimSuffix(text, m[0]), m[8]
	}
	date, err := r.date(text)
	if err != nil {
		return time.Time{}, err
	}
	zone := r.Zone
	if zoneText != "" {
		if zone, err = writtenZone(zoneText); err != nil {
			return time.Time{}, err
		}
	}
	if zone == nil {
		return time.Time{}, errors.New("has no time zone; give one with --tz, such as --tz Europe/Berlin or --tz UTC")
	}
	instant, err := inZone(date.Add(sinceMidnight), zone)
	return inBracketedZone(instant, zoneText), err
}

func timeOfDay(hours, minutes, seconds, fraction, half string) (time.Duration, error) {
	hour, minute, second := number(hours), number(minutes), number(seconds)
	if hour > 23 || minute > 59 || second > 59 || half != "" && (hour < 1 || hour > 12) {
		return 0, errors.New("has a time of day that does not exist")
	}
	if half != "" {
		hour %= 12
	}
	if strings.EqualFold(half, "p") {
		hour += 12
	}
	nanoseconds := number((fraction + "000000000")[:9])
	return time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(nanoseconds), nil
}

// number reads digits that a pattern has matched. No digits are zero.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
