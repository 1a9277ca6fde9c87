package sheet

import (
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/unless/unless/cmd/unless/internal/moment"
)

// part is something of a row that a column's name can promise.
type part struct {
	// noun is for messages, and flag names the part's column.
	noun, flag string
	// sure and likely match a name with only its letters and digits. A likely name may also be about something else.
	sure, likely *regexp.Regexp
}

var (
	timeOfDayPart = part{
		noun: "the time of day", flag: "--at-column",
		sure:   regexp.MustCompile(`^(?:(?:start|at|fire|due|local)?time|timeofday)$`),
		likely: regexp.MustCompile(`(?:^|\b)(?:time|hour|uhrzeit|heure|hora)\b`),
	}
	zonePart = part{
		noun: "the time zone", flag: "--tz-column",
		sure:   regexp.MustCompile(`^(?:(?:iana)?(?:tz|timezone)(?:id|name)?|utcoffset|zoneid)$`),
		likely: regexp.MustCompile(`\btz\b|zone\b|\boffset\b`),
	}
	tenantPart = part{
		noun: "the tenant", flag: "--tenant-column",
		sure:   regexp.MustCompile(`^tenant(?:id)?$`),
		likely: regexp.MustCompile(`^tenant ?(?:s|name|key|code|slug|uuid|no|number)$`),
	}
	tagsPart = part{
		noun: "the tags", flag: "--tags-column",
		sure:   regexp.MustCompile(`^tag(?:s|list)?$`),
		likely: regexp.MustCompile(`^tag ?(?:\d+|ids?|names?)$`),
	}

	// zoneSuffix finds what may be a zone at the end of a name, as in "Start (UTC)" and "start_utc".
	zoneSuffix = regexp.MustCompile(`^(.*?)(?:\s*[(\[]\s*([^()\[\]]+?)\s*[)\]]|[\s_.-]+([A-Z]\w+/[\w/+-]+)|` +
		`[\s_.-]*((?:UTC|Utc|GMT)(?: ?[-+][\d:]+)?)|[\s_.-]+([A-Za-z]+))$`)
	// abbreviation lists the usual ones. Each stands for several zones, or is also written in the other half of the year.
	abbreviation = regexp.MustCompile(`^(?:(?:[ECMP]|AK|A[ECW]|NZ)[SD]?T|[CEW]ES?T|[ABHIJK]ST|MSK)$`)
)

// isSure and isLikely take a column's name as the file has it.
func (p part) isSure(title string) bool {
	stem, _ := splitZone(title)
	return p.sure.MatchString(strings.Join(wordsOf(stem), ""))
}

func (p part) isLikely(title string) bool {
	return p.likely.MatchString(strings.Join(wordsOf(title), " "))
}

func wordsOf(title string) []string {
	return strings.FieldsFunc(strings.ToLower(title), func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}

// titleZone is a zone that a column's name gives. It has no location if it is only an abbreviation.
type titleZone struct {
	column, text string
	location     *time.Location
}

// splitZone takes the zone off the end of a column's name. The zone is nil if there is none.
func splitZone(title string) (stem string, zone *titleZone) {
	m := zoneSuffix.FindStringSubmatch(strings.TrimFunc(title, isSpace))
	if m == nil {
		return title, nil
	}
	text := m[2] + m[3] + m[4] + m[5]
	if abbreviation.MatchString(strings.ToUpper(text)) {
		return m[1], &titleZone{column: title, text: strings.ToUpper(text)}
	}
	location, err := zoneOfCell(text)
	if err != nil {
		return title, nil
	}
	return m[1], &titleZone{column: title, text: text, location: location}
}

// zoneOfCell refuses "local", since whoever made the file meant their own zone and not this machine's.
func zoneOfCell(text string) (*time.Location, error) {
	if strings.EqualFold(text, "local") {
		return nil, errLocalZone
	}
	return moment.ParseZone(text)
}

// fits reports whether a zone goes by the abbreviation in winter or in summer. ET stands for both EST and EDT.
func (z *titleZone) fits(zone *time.Location, year int) bool {
	for _, month := range [...]time.Month{time.January, time.July} {
		name, _ := time.Date(year, month, 1, 0, 0, 0, 0, zone).Zone()
		if name == z.text || name == strings.TrimSuffix(z.text, "T")+"ST" {
			return true
		}
	}
	return false
}
