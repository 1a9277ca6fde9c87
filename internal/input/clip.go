package input

import (
	"strings"
	"unicode/utf8"
)

// A reason or an error that is too long is cut and not refused, since the command that brings it matters more.
const (
	// MaxTextBytes bounds an error or a reason.
	MaxTextBytes = 1 << 10
	// MaxSnoozeCauseBytes bounds the cause of a snooze.
	MaxSnoozeCauseBytes = 256
)

// EncodedTextMark begins an error or a reason that a codec has made.
const EncodedTextMark = "\x00enc"

// Clip cuts a reason or error text to its limit. Text that JSON would swell
// more than twofold is cut sooner, so that the fullest timeline still fits in a message.
func Clip(text string) string { return ClipTo(text, MaxTextBytes) }

// ClipTo is [Clip] with another limit. It cannot cut a text that a codec has made, so it leaves out one that is too long.
func ClipTo(text string, limit int) string {
	switch {
	case !strings.HasPrefix(text, EncodedTextMark):
		return ClipText(text, limit)
	case EncodedTextFits(text, limit):
		return text
	}
	return ""
}

// EncodedTextFits reports whether a text that a codec has made takes no more room than a plain one within the limit may.
func EncodedTextFits(text string, limit int) bool { return encodedSize(text) <= 2*limit }

// ClipText cuts a plain text to whole characters within the limit.
func ClipText(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	encoded := 0
	for i, c := range text {
		encoded += encodedRuneSize(c)
		if i+utf8.RuneLen(c) > limit || encoded > 2*limit {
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
