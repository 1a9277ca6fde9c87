package command

import (
	"bytes"
	"iter"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/unless/unless/internal/input"
)

const escapeLength = len(`\ud800`)

// CheckUnicode refuses valid JSON whose text is not Unicode, which the parsers of other languages reject.
func CheckUnicode(field string, data []byte) error {
	if !utf8.Valid(data) {
		return input.Refuse(field, "is not valid UTF-8")
	}
	for range loneSurrogates(data) {
		return input.Refuse(field, `is not valid Unicode: it has half of a surrogate pair, such as \ud800`)
	}
	return nil
}

// MendUnicode returns valid JSON with U+FFFD in place of all that [CheckUnicode] refuses.
func MendUnicode(data []byte) []byte {
	mended := bytes.ToValidUTF8(data, []byte("\uFFFD"))
	for at := range loneSurrogates(mended) {
		copy(mended[at:], `\ufffd`)
	}
	return mended
}

// loneSurrogates yields the offset of each escape that is half of a surrogate pair.
func loneSurrogates(data []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; at < len(data); {
			skipped := bytes.IndexByte(data[at:], '\\')
			if skipped < 0 {
				return
			}
			at += skipped
			switch unit := escapedUnit(data[at:]); {
			case !utf16.IsSurrogate(unit):
				at += len(`\\`)
			case utf16.DecodeRune(unit, escapedUnit(data[at+escapeLength:])) != utf8.RuneError:
				at += 2 * escapeLength
			case yield(at):
				at += escapeLength
			default:
				return
			}
		}
	}
}

// escapedUnit returns the value of the \u escape that the text begins with, or 0.
func escapedUnit(text []byte) rune {
	if len(text) < escapeLength || !bytes.HasPrefix(text, []byte(`\u`)) {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:escapeLength]), 16, 16)
	return rune(unit)
}
