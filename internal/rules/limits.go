package rules

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/unless/unless/action"
)

const (
	maxNameBytes         = 64
	maxKeyBytes          = 512
	maxIDBytes           = 128
	maxPayloadBytes      = 256 << 10
	maxProgressBytes     = 16 << 10
	maxCodecBytes        = 4 << 10
	maxNoteBytes         = 1 << 10
	maxCauseBytes        = 256
	maxWholeReasons      = 32
	maxTraceBytes        = 512
	maxUnsettled         = 64
	maxRemembered        = 16
	maxSkips             = 64
	maxCatchUp           = 1000
	maxPreview           = 1000
	maxFailedOccurrences = 16
	maxYearsAhead        = 100
	maxStampLead         = time.Minute
	// maxSpan bounds a grace, a start window or a wait, so that sums of times cannot overflow.
	maxSpan = maxYearsAhead * 365 * 24 * time.Hour
)

const (
	// MaxTextBytes bounds an error or a reason, and MaxSnoozeCauseBytes the cause of a snooze.
	MaxTextBytes, MaxSnoozeCauseBytes = maxNoteBytes, maxCauseBytes
	// EncodedTextMark begins such a text if a codec has made it.
	EncodedTextMark = "\x00enc"
)

// Refuse returns the error for bad input. The format continues a sentence that begins with the field.
func Refuse(field, format string, args ...any) error {
	return &action.InputError{Field: field, Problem: fmt.Sprintf(format, args...)}
}

// ValidateName checks the name of a kind, a namespace or the like: 1 to 64
// letters, digits, '_' or '-'. It returns an [*InputError] for the field.
func ValidateName(field, name string) error {
	if name == "" || len(name) > maxNameBytes {
		return Refuse(field, "must be 1 to %d characters long, not %d", maxNameBytes, len(name))
	}
	for _, c := range name {
		letter := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
		digit := c >= '0' && c <= '9'
		if !letter && !digit && c != '_' && c != '-' {
			return Refuse(field, "may hold only A-Z, a-z, 0-9, '_' and '-', not %q", c)
		}
	}
	return nil
}

func validateText(field, text string, limit int) error {
	if text == "" || len(text) > limit {
		return Refuse(field, "must be 1 to %d bytes long, not %d", limit, len(text))
	}
	if !utf8.ValidString(text) {
		return Refuse(field, "is not valid UTF-8")
	}
	return nil
}

// ValidateKey checks a key on its own.
func ValidateKey(key string) error { return validateText("key", key, maxKeyBytes) }

// ValidateID checks an action's id: 1 to 128 bytes of text.
func ValidateID(id string) error { return validateText("id", id, maxIDBytes) }

func validateOptionalID(id string) error {
	if id == "" {
		return nil
	}
	return ValidateID(id)
}

func validateStamp(stamp, now time.Time) error {
	if stamp.Unix() < 0 {
		return Refuse("issued_at", "must not be the zero time or before 1970")
	}
	if stamp.After(now.Add(maxStampLead)) {
		return Refuse("issued_at", "is %s ahead of the clock; the limit is 1 minute", stamp.Sub(now).Round(time.Millisecond))
	}
	return nil
}

// ValidatePayload checks the size of a payload, which may be a little larger once it is encoded.
func ValidatePayload(payload []byte, encoded bool) error {
	return validateSize("payload", len(payload), maxPayloadBytes, encoded)
}

// ValidateProgress is [ValidatePayload] for saved progress.
func ValidateProgress(progress []byte, encoded bool) error {
	return validateSize("progress", len(progress), maxProgressBytes, encoded)
}

func validateSize(field string, size, limit int, encoded bool) error {
	switch {
	case encoded && size > limit+maxCodecBytes:
		return Refuse(field, "is %d bytes once it is encoded; the limit is %d KiB", size, (limit+maxCodecBytes)>>10)
	case !encoded && size > limit:
		return Refuse(field, "is %d bytes; the limit is %d KiB", size, limit>>10)
	}
	return nil
}

func validateSpan(field string, span time.Duration) error {
	if span < 0 || span > maxSpan {
		return Refuse(field, "must be between 0 and %d years, not %s", maxYearsAhead, span)
	}
	return nil
}

// clip cuts a reason or error text to its limit. Text that JSON would swell
// more than twofold is cut sooner, so that the fullest timeline still fits in a message.
func clip(text string) string { return clipTo(text, maxNoteBytes) }

// clipTo cannot cut a text that a codec has made, so it leaves out one that is too long.
func clipTo(text string, limit int) string {
	switch {
	case !strings.HasPrefix(text, EncodedTextMark):
		return ClipText(text, limit)
	case EncodedTextFits(text, limit):
		return text
	}
	return ""
}

// EncodedTextFits reports whether what a codec has made of a text takes no more room than a plain text within the limit may.
func EncodedTextFits(text string, limit int) bool { return encodedSize(text) <= 2*limit }

// ClipText cuts a plain text to whole characters within the limit.
func ClipText(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	encoded := 0
	for i, c := range text {
		if encoded += encodedRuneSize(c); i+utf8.RuneLen(c) > limit || encoded > 2*limit {
			return strings.Clone(text[:i])
		}
	}
	return text
}

// encodedSize is the length of a text in JSON, without the quotes around it.
func encodedSize(text string) (size int) {
	for _, c := range text {
		size += encodedRuneSize(c)
	}
	return size
}

func encodedRuneSize(c rune) int {
	switch {
	case c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t':
		return 2
	case c < ' ' || c == '\u2028' || c == '\u2029':
		return 6
	}
	return utf8.RuneLen(c)
}
