package calendar

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// MaxFileBytes bounds the text that is given as an rrule, which may be a whole calendar file.
	MaxFileBytes = 256 << 10
	// maxKeptBytes bounds the lines that are kept of it, since each record of the key has them.
	maxKeptBytes = 8 << 10
)

var (
	timingNames = []string{"DTSTART", "RRULE", "RDATE", "EXDATE", "EXRULE"}
	// These may come along when lines are copied out of an event. Any other name there is most likely misspelt.
	harmlessNames = []string{"DTEND", "DTSTAMP", "DURATION", "UID", "SUMMARY", "DESCRIPTION", "LOCATION"}

	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	folds    = strings.NewReplacer("\n ", "", "\n\t", "")

	lineName    = regexp.MustCompile(`^[A-Za-z0-9-]+[;:]`)
	lineParts   = regexp.MustCompile(`^[A-Za-z]+((?:;(?:"[^"]*"|[^":])*)?):(.*)$`)
	zoneParam   = regexp.MustCompile(`(?i);TZID=("[^"]*"|[^;]*)`)
	valueParam  = regexp.MustCompile(`(?i);VALUE=(DATE|PERIOD)(;|$)`)
	bareRule    = regexp.MustCompile(`(?i)^([A-Z]+=[^;:]*;)*FREQ=`)
	joinedLines = regexp.MustCompile(`(?i)(?:\s|\\[rn])*((?:` + strings.Join(timingNames, "|") + `)[;:])`)
)

// line is a property of an event that bears on its times.
type line struct {
	name, value string
	// zone and form are its parameters TZID and VALUE.
	zone, form string
}

func (l line) String() string {
	text := l.name
	if l.form != "" {
		text += ";VALUE=" + l.form
	}
	switch {
	case strings.ContainsAny(l.zone, ":;,"):
		text += `;TZID="` + l.zone + `"`
	case l.zone != "":
		text += ";TZID=" + l.zone
	}
	return text + ":" + l.value
}

// TidyRRule gives the lines of an rrule that bear on its times, in one spelling, and the zone of the series: tz if
// that is given, or else the zone of DTSTART, if it has one. Text that it cannot read is left for [Parse] to refuse.
func TidyRRule(text, tz string) (tidy, zone string) {
	lines, err := readLines(text)
	if err != nil || len(lines) == 0 {
		return text, tz
	}
	start := startOf(lines)
	_, unknown := zones.get(start.zone, loadZone)
	kept := make([]string, len(lines))
	for i, l := range lines {
		if unknown != nil && tz != "" && l.zone == start.zone {
			l.zone = "" // Outlook has names of its own for zones, and tz says which is meant.
		}
		kept[i] = l.String()
	}
	if tz == "" && unknown == nil {
		tz = start.ownZone()
	}
	return strings.Join(kept, "\n"), tz
}

// startOf gives the zero line if there is no DTSTART.
func startOf(lines []line) line {
	if i := slices.IndexFunc(lines, func(l line) bool { return l.name == "DTSTART" }); i >= 0 {
		return lines[i]
	}
	return line{}
}

// ownZone is empty for a time that takes the zone of its series.
func (l line) ownZone() string {
	if strings.HasSuffix(l.value, "Z") {
		return "UTC"
	}
	return l.zone
}

// readLines gives the lines that bear on the times, from a calendar file, an event or a part of one.
func readLines(text string) ([]line, error) {
	switch {
	case len(text) > MaxFileBytes:
		return nil, refuse("rrule", "is over %d KiB long; give only one event", MaxFileBytes>>10)
	case strings.Contains(text, "\x00"):
		return nil, refuse("rrule", "is not UTF-8, and may be UTF-16; save the file as UTF-8")
	}
	text = strings.TrimSpace(strings.TrimLeft(text, "\uFEFF"))
	var r lineReader
	for unfolded := range strings.Lines(folds.Replace(lineEnds.Replace(text))) {
		if err := r.read(strings.TrimSpace(unfolded)); err != nil {
			return nil, err
		}
	}
	if len(r.open) > 0 {
		return nil, refuse("rrule", "has no END for %.40q, so it may be cut short", "BEGIN:"+r.open[len(r.open)-1])
	}
	return r.lines, nil
}

type lineReader struct {
	// open has the components that have begun and not ended.
	open   []string
	events int
	lines  []line
}

func isEvent(component string) bool { return component == "VEVENT" || component == "VTODO" }

func (r *lineReader) read(text string) error {
	if bareRule.MatchString(text) {
		text = "RRULE:" + text
	}
	name := strings.ToUpper(strings.TrimRight(lineName.FindString(text), ";:"))
	inComponent := len(r.open) > 0
	switch {
	case text == "":
	case name == "BEGIN":
		return r.begin(strings.ToUpper(text[len("BEGIN:"):]))
	case name == "END" && inComponent && strings.EqualFold(text, "END:"+r.open[len(r.open)-1]):
		r.open = r.open[:len(r.open)-1]
	case name == "END":
		return refuse("rrule", "has %.40q, which does not match the last BEGIN", text)
	case inComponent && !isEvent(r.open[len(r.open)-1]):
		// A VTIMEZONE has a DTSTART and an RRULE of its own.
	case slices.Contains(timingNames, name):
		return r.keep(text)
	case strings.EqualFold(text, "STATUS:CANCELLED"):
		return refuse("rrule", "has an event that is cancelled; remove STATUS:CANCELLED to use its times")
	case name == "", !inComponent && !slices.Contains(harmlessNames, name) && !strings.HasPrefix(name, "X-"):
		return refuse("rrule", "has the line %.60q, which is not DTSTART, RRULE, RDATE or EXDATE", text)
	}
	return nil
}

func (r *lineReader) begin(component string) error {
	r.open = append(r.open, component)
	if isEvent(component) {
		r.events++
	}
	if r.events > 1 {
		return refuse("rrule", "has several events, and a series takes one; "+
			"for an occurrence that was moved, give its old time in EXDATE and its new time in RDATE")
	}
	return nil
}

// keep takes apart the lines that were joined by a space or a typed \n, or indented so that they looked folded.
func (r *lineReader) keep(joined string) error {
	for text := range strings.SplitSeq(strings.TrimSpace(joinedLines.ReplaceAllString(joined, "\n$1")), "\n") {
		parts := lineParts.FindStringSubmatch(text)
		if parts == nil {
			return refuse("rrule", "has the line %.60q, which has no colon before its value", text)
		}
		kept := line{
			name:  strings.ToUpper(text[:strings.IndexAny(text, ";:")]),
			value: strings.ToUpper(strings.TrimRight(strings.Join(strings.Fields(parts[2]), ""), ";,")),
		}
		if found := zoneParam.FindStringSubmatch(parts[1]); found != nil {
			kept.zone = strings.Trim(found[1], `"`)
		}
		if found := valueParam.FindStringSubmatch(parts[1]); found != nil {
			kept.form = strings.ToUpper(found[1])
		}
		if other := otherParam(parts[1]); other != "" {
			return refuse("rrule", "has the parameter %.40q in its %s, which takes TZID and VALUE", other, kept.name)
		}
		r.lines = append(r.lines, kept)
	}
	return nil
}

var knownParams = regexp.MustCompile(`(?i);(TZID|VALUE|X-[A-Z0-9-]+)=("[^"]*"|[^;]+)`)

// otherParam finds a parameter that may be a misspelt TZID, which would move the times if it were passed over.
func otherParam(params string) string {
	return strings.TrimPrefix(knownParams.ReplaceAllString(params, ""), ";")
}
