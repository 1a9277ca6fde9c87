package wire

import (
	"regexp"
	"strings"
	"time"

	"github.com/unless/unless/internal/input"
)

// rfc3339 is stricter than [time.Parse], which takes one-digit hours and offsets of a day.
var rfc3339 = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[-+]([01]\d|2[0-3]):[0-5]\d)$`)

// ParseTime reads the time in a field of a request.
func ParseTime(field, text string) (time.Time, error) {
	parsed, err := time.Parse(time.RFC3339Nano, strings.ToUpper(text))
	if err != nil || !rfc3339.MatchString(text) {
		return time.Time{}, input.Refuse(field,
			"must be an RFC 3339 time with a zone, such as 2030-01-02T15:04:05Z, not %.48q", text)
	}
	return parsed, nil
}
