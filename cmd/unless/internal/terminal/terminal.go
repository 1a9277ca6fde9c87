// Package terminal writes users' text so that a terminal shows it and does not obey it.
package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// MaxCellLength is what to [Shorten] a table's free text to.
const MaxCellLength = 80

// maxPadding keeps one long cell from pushing every row off the screen.
const maxPadding = 48

var plainWord = regexp.MustCompile(`^[\pL\pN_./:@,+-]+$`)

// harmless excludes controls and bidi overrides. Emoji and Persian need the two joiners.
func harmless(c rune) bool { return unicode.IsGraphic(c) || c == '\u200C' || c == '\u200D' }

// Text returns text as one line, with Go's escapes for what is not harmless.
func Text(text string) string {
	var out strings.Builder
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		if harmless(c) && (c != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// JSON escapes what is not harmless in compact JSON. The value stays the same.
func JSON(compact []byte) string {
	var out strings.Builder
	for _, c := range string(compact) {
		if harmless(c) {
			out.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// Word quotes text for a shell, so that a suggested command can be pasted.
func Word(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case Text(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return "$'" + Text(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text)) + "'"
}

// Shorten cuts text to a number of characters.
func Shorten(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return fmt.Sprintf("%.*s…", most-1, text)
}

// Table writes rows in columns. Every cell goes through [Text].
func Table(to io.Writer, rows [][]string) {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], min(uniseg.StringWidth(Text(cell)), maxPadding))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = Text(cell)
			line.WriteString(cell + strings.Repeat(" ", 2+max(widths[i]-uniseg.StringWidth(cell), 0)))
		}
		fmt.Fprintln(to, strings.TrimRight(line.String(), " "))
	}
}

// Words quotes each of a command's arguments as [Word] does.
func Words(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = Word(arg)
	}
	return strings.Join(words, " ")
}

// CompactJSON drops the white space of a payload. What is not JSON stays as it is.
func CompactJSON(payload json.RawMessage) string {
	var out bytes.Buffer
	if json.Compact(&out, payload) != nil {
		return string(payload)
	}
	return out.String()
}
