package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\uFEFF"

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// decode returns a file's text in UTF-8, with "\n" ending its lines.
func decode(data []byte, name string) (string, error) {
	if hasPrefix(data, "PK\x03\x04") || hasPrefix(data, "\xD0\xCF\x11\xE0") {
		return "", errors.New("the file is a workbook or an archive; save the sheet as CSV")
	}
	from := sniff(data)
	if from == nil && name != "" && !hasPrefix(data, byteOrderMark) {
		var err error
		if from, err = htmlindex.Get(name); err != nil {
			return "", fmt.Errorf("--encoding %q is unknown; try windows-1252, macintosh, shift_jis or gbk", name)
		}
		// Text in another encoding is hardly ever valid UTF-8, unless it is all ASCII.
		if from != unicode.UTF8 && utf8.Valid(data) && utf8.RuneCount(data) < len(data) {
			return "", fmt.Errorf("the file is UTF-8, which %s would garble; leave out --encoding", name)
		}
	}
	if from != nil && from != unicode.UTF8 {
		decoded, err := from.NewDecoder().Bytes(data)
		if err != nil {
			return "", err
		}
		text := tidy(decoded)
		if before, _, damaged := strings.Cut(text, string(utf8.RuneError)); damaged {
			return "", fmt.Errorf("line %d has bytes that are not %s; save the file as UTF-8", strings.Count(before, "\n")+1, from)
		}
		return text, nil
	}
	text, line := tidy(data), 0
	for content := range strings.Lines(text) {
		if line++; !utf8.ValidString(content) {
			return "", fmt.Errorf("line %d is not UTF-8; save the file as UTF-8, or name its encoding, "+
				"such as --encoding windows-1252 for Excel in Western languages", line)
		}
	}
	return text, nil
}

// tidy also drops the marks that joining files leaves at the start of lines.
func tidy(data []byte) string {
	text := lineEnds.Replace(string(data))
	return strings.ReplaceAll(strings.TrimLeft(text, byteOrderMark), "\n"+byteOrderMark, "\n")
}

// sniff knows UTF-16 and UTF-32 by their marks, and UTF-16 also by the zero bytes of its ASCII.
func sniff(data []byte) encoding.Encoding {
	var zeros [2]int
	sample := data[:min(len(data), 1024)]
	for i, b := range sample {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch many := len(sample) / 8; {
	case hasPrefix(data, "\xFF\xFE\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case hasPrefix(data, "\x00\x00\xFE\xFF"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case hasPrefix(data, "\xFF\xFE"), zeros[1] > many && zeros[0] <= many:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case hasPrefix(data, "\xFE\xFF"), zeros[0] > many && zeros[1] <= many:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

func hasPrefix(data []byte, prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
