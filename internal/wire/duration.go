package wire

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	durationSyntax = regexp.MustCompile(`^[-+]?(?:0|(?:(?:\d+\.?\d*|\.\d+)(?:ns|us|µs|μs|ms|s|m|h|d|w))+)$`)
	durationTerm   = regexp.MustCompile(`([\d.]+)([^\d.]+)`)
)

// Duration is a span of time that is written as text: see [ParseDuration].
type Duration time.Duration

// ParseDuration reads Go's durations, plus the units d (24 hours) and w (7 days): "90s", "1h30m", "1.5d".
func ParseDuration(text string) (time.Duration, error) {
	if !durationSyntax.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not a duration such as 90s, 1h30m or 7d (units: ns, us, ms, s, m, h, d, w)", text)
	}
	var sum time.Duration
	for _, term := range durationTerm.FindAllStringSubmatch(text, -1) {
		number, unit, times := term[1], term[2], time.Duration(1)
		switch unit {
		case "d":
			unit, times = "h", 24
		case "w":
			unit, times = "h", 7*24
		}
		part, err := time.ParseDuration(number + unit)
		if err != nil || part > (math.MaxInt64-sum)/times {
			return 0, fmt.Errorf("%.40q is too long a duration", text)
		}
		sum += part * times
	}
	if text[0] == '-' {
		return -sum, nil
	}
	return sum, nil
}

// String gives the shortest usual spelling, such as "7d" or "1h30m".
func (d Duration) String() string {
	days, rest := time.Duration(d)/day, time.Duration(d)%day
	text := rest.Abs().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	if days != 0 {
		if rest == 0 {
			text = ""
		}
		text = fmt.Sprintf("%dd%s", int64(days.Abs()), text)
	}
	if d < 0 {
		return "-" + text
	}
	return text
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	if err == nil {
		*d = Duration(parsed)
	}
	return err
}
