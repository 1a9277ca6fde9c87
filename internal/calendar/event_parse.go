package calendar

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// firstYear is early enough for the year 1604, which calendars give to a birthday whose year is unknown.
const firstYear = 1600

// moment is a date or a time in an event.
type moment struct {
	// wall is at midnight for a date.
	wall   int64
	zone   zone
	isDate bool
}

func (m moment) instant() int64 {
	instant, _ := m.zone.instant(m.wall)
	return instant
}

// end gives the last instant that it covers.
func (m moment) end() int64 {
	if !m.isDate {
		return m.instant()
	}
	m.wall += day
	return m.instant() - 1
}

// readMoment reads one of the line's values. The zone is for one that has none of its own.
func (l line) readMoment(text string, in zone) (moment, error) {
	digits, isUTC := strings.CutSuffix(text, "Z")
	layout := "20060102T150405"
	isDate := !isUTC && len(digits) == len("20060102")
	if isDate {
		layout = "20060102"
	}
	wall, err := time.Parse(layout, digits)
	if err != nil || len(digits) != len(layout) || wall.Year() < firstYear {
		return moment{}, refuse("rrule", "has %.40q in its %s; write a time as 20270131T090000, "+
			"with Z after it for UTC, or a date as 20270131, from the year %d on", text, l.name, firstYear)
	}
	switch {
	case isUTC && PlainZone(l.zone) != "":
		return moment{}, refuse("rrule", "has both a TZID and a Z, which means UTC, in its %s; remove one", l.name)
	case isUTC:
		in = zone{time.UTC, true}
	case l.zone != "":
		if in, err = zones.get(l.zone, loadZone); err != nil {
			return moment{}, refuse("rrule", "has the unknown zone %.100q in its %s; write its IANA name, "+
				`such as "Europe/Berlin", there, or in tz if it is the zone of DTSTART`, l.zone, l.name)
		}
	}
	return moment{wall.Unix(), in, isDate}, nil
}

// parseEvent reads the text of an rrule, for a series in a zone.
func parseEvent(text string, in zone) (*event, error) {
	lines, err := readLines(text)
	if err != nil {
		return nil, err
	}
	if len(text) > maxKeptBytes {
		return nil, refuse("rrule", "has %d bytes of rules and dates, and the limit is %d; remove dates that have passed",
			len(text), maxKeptBytes)
	}
	named := map[string][]line{}
	for _, l := range lines {
		named[l.name] = append(named[l.name], l)
	}
	if err := checkLineCounts(named); err != nil {
		return nil, err
	}
	startLine := named["DTSTART"][0]
	start, err := startLine.readMoment(startLine.value, in)
	if err != nil {
		return nil, err
	}
	if PlainZone(start.zone.String()) != PlainZone(in.String()) {
		return nil, refuse("tz", "is %s, but the DTSTART of the rrule is in %s; leave tz out", in, start.zone)
	}
	e := &event{zone: in}
	added := named["RDATE"]
	if rules := named["RRULE"]; len(rules) > 0 {
		err = e.setRule(rules[0], start)
	} else {
		added = append(added, startLine)
	}
	if err == nil {
		e.exceptions, err = readExceptions(slices.Concat(named["EXDATE"], added), start)
	}
	if err != nil {
		return nil, err
	}
	if _, fires := e.next(earliest.Unix(), latest.Unix()); !fires {
		return nil, refuse("rrule", "never fires, since no time from 1970 to %d fits all its parts", latest.Year())
	}
	return e, nil
}

func checkLineCounts(named map[string][]line) error {
	switch {
	case len(named["DTSTART"]) == 0:
		return refuse("rrule", "needs a line that says when it begins, as in DTSTART;TZID=Europe/Berlin:20270131T090000")
	case len(named["DTSTART"]) > 1, len(named["RRULE"]) > 1:
		return refuse("rrule", "can have only one DTSTART and one RRULE; use a series for each")
	case len(named["EXRULE"]) > 0:
		return refuse("rrule", "has an EXRULE, which is not in RFC 5545; list the times in EXDATE")
	case len(named["RRULE"]) == 0 && len(named["RDATE"]) == 0:
		return refuse("rrule", "has no RRULE or RDATE, so it does not repeat; add one, as in RRULE:FREQ=WEEKLY")
	}
	return nil
}

// setRule turns a COUNT into the instant of the last occurrence, so that no later question has to count.
func (e *event) setRule(l line, start moment) error {
	parts, err := readRuleParts(l.value)
	if err != nil {
		return err
	}
	e.rule = &zoned{wall: newPattern(parts.ROption, start.wall), zone: e.zone}
	e.end = latest.Unix()
	if parts.until != "" {
		until, err := line{name: "UNTIL"}.readMoment(parts.until, e.zone)
		if err != nil {
			return err
		}
		e.end = min(e.end, until.end())
	}
	if parts.Count > 0 {
		if last, passed := e.rule.advance(start.instant(), e.end, parts.Count); passed > 0 {
			e.end = last
		}
	}
	return nil
}

// readExceptions gives them in order, with none that overlap. An EXDATE wins over an RDATE.
func readExceptions(lines []line, start moment) ([]exception, error) {
	var all []exception
	for _, l := range lines {
		for value := range strings.SplitSeq(l.value, ",") {
			fires := l.name != "EXDATE"
			if fires {
				value, _, _ = strings.Cut(value, "/") // Of a period, only the start counts.
			}
			at, err := l.readMoment(value, start.zone)
			if err != nil {
				return nil, err
			}
			if fires && at.isDate {
				at = moment{wall: at.wall + floorMod(start.wall, day), zone: at.zone}
			}
			if at.end() >= at.instant() { // A zone may have left out a whole day.
				all = append(all, exception{at.instant(), at.end(), fires})
			}
		}
	}
	slices.SortFunc(all, func(a, b exception) int { return cmp.Compare(a.from, b.from) })
	var merged []exception
	for _, x := range all {
		if n := len(merged); n > 0 && x.from <= merged[n-1].to {
			last := &merged[n-1]
			last.to = max(last.to, x.to)
			last.fires = last.fires && x.fires
		} else {
			merged = append(merged, x)
		}
	}
	return merged, nil
}
