package moment

import (
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	// writtenMidnight is what a spreadsheet or a database adds to a date when it exports it.
	writtenMidnight = regexp.MustCompile(`(?i)(?:,? |T)(?:0?0:00(?::00(?:[.,]0+)?)?|12:00(?::00)? ?a\.?m\.?)$`)
	// timeOfDayLook is wider than what can be read, so that a time in another spelling is still noticed.
	timeOfDayLook = regexp.MustCompile(`(?i)^(?:noon$|(?:午[前後] ?)?(?:[01]?\d|2[0-4])` +
		`(?::[0-5]\d(?:\D|$)|h[0-5]\d$|時|(?:\.[0-5]\d)? ?(?:[ap]\.?m\b|uhr\b)))`)
)

// plain turns full-width digits, minus signs and all kinds of spaces into plain ones.
func plain(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(norm.NFKC.String(text), "\u2212", "-")), " ")
}

// IsDateAlone says whether a date has no time of day, or only the midnight that an export gave it.
func IsDateAlone(text string) bool {
	text = writtenMidnight.ReplaceAllString(plain(text), "")
	return text != "" && !clockSyntax.MatchString(text) && !compactSyntax.MatchString(text) && !LooksLikeTimeOfDay(text)
}

// LooksLikeTimeOfDay says whether a text is something like 18:30 or 6 PM, with no date before it.
func LooksLikeTimeOfDay(text string) bool {
	const maxBytes = 48
	return len(text) <= maxBytes && timeOfDayLook.MatchString(plain(text))
}

// Join makes one text for [Reader.Parse] of a date and a time of day, given in either order.
func Join(date, timeOfDay string) string {
	if date == "" || timeOfDay == "" {
		return date + timeOfDay
	}
	if LooksLikeTimeOfDay(date) {
		date, timeOfDay = timeOfDay, date
	}
	if LooksLikeTimeOfDay(timeOfDay) {
		date = writtenMidnight.ReplaceAllString(plain(date), "")
	}
	return date + " " + timeOfDay
}
