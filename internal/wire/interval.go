package wire

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Interval is the "every" of a series: a duration, or a number of calendar months. It is written as text: see [ParseInterval].
type Interval struct {
	Duration time.Duration
	Months   int
}

// ParseInterval reads a positive duration as [ParseDuration] does, or whole months: "90s", "7d", "1mo".
func ParseInterval(text string) (Interval, error) {
	if number, ok := strings.CutSuffix(text, "mo"); ok {
		if months, err := strconv.ParseUint(number, 10, 31); err == nil && months > 0 {
			return Interval{Months: int(months)}, nil
		}
	} else if d, err := ParseDuration(text); err == nil && d > 0 {
		return Interval{Duration: d}, nil
	}
	return Interval{}, fmt.Errorf("%.40q is not a positive duration such as 90s or 7d, or whole months such as 1mo", text)
}

// String gives the shortest usual spelling, or nothing for the zero value.
func (i Interval) String() string {
	switch {
	case i.Months != 0:
		return strconv.Itoa(i.Months) + "mo"
	case i.Duration != 0:
		return Duration(i.Duration).String()
	}
	return ""
}

// MarshalText implements [encoding.TextMarshaler].
func (i Interval) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (i *Interval) UnmarshalText(text []byte) error {
	parsed, err := ParseInterval(string(text))
	if err == nil {
		*i = parsed
	}
	return err
}
