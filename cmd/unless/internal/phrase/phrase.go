// Package phrase puts times, sizes, counts and lists into words for a person to read.
package phrase

import (
	"fmt"
	"strings"
	"time"

	"github.com/unless/unless/internal/wire"
)

// Instant gives a time in UTC, to the second.
func Instant(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// ExactInstant keeps the fraction of a second, for a time that a skip must match.
func ExactInstant(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// PreciseInstant is for histories, in which a race is decided within a second.
func PreciseInstant(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// Relative says how far a time is from now.
func Relative(t time.Time) string {
	switch left := time.Until(t).Round(time.Second); {
	case left > 0:
		return "in " + Roughly(left)
	case left < 0:
		return Roughly(-left) + " ago"
	}
	return "now"
}

// Roughly keeps the two largest units of a duration.
func Roughly(d time.Duration) string {
	switch {
	case d >= 24*time.Hour:
		d = d.Round(time.Hour)
	case d >= time.Hour:
		d = d.Round(time.Minute)
	case d >= time.Second:
		d = d.Round(time.Second)
	default:
		d = d.Round(time.Millisecond)
	}
	return wire.Duration(d).String()
}

// Size gives a number of bytes in the largest binary unit that fits.
func Size(bytes int64) string {
	text := fmt.Sprintf("%d B", bytes)
	for i, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if one := int64(1) << (10 * (i + 1)); bytes >= one {
			text = fmt.Sprintf("%.1f %s", float64(bytes)/float64(one), unit)
		}
	}
	return text
}

// Count gives a number with its noun, in the singular or the plural.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List makes a list of those that apply.
type List []string

// Add adds a phrase if it applies.
func (p *List) Add(applies bool, format string, args ...any) {
	if applies {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func (p *List) String() string { return strings.Join(*p, ", ") }
