package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\uFEFF"

var (
	lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
	// Most files have the word "key". In UTF-16 it lies at an even offset if the low bytes come first.
	keyInUTF16 = regexp.MustCompile(`[kK]\x00[eE]\x00[yY]`)
	codePage   = regexp.MustCompile(`^(?:cp|ms|ibm|win|windows)?-?(\d+)$`)
	// unlistedCodePages are the common ones that the tables know only by a name.
	unlistedCodePages = map[string]string{"950": "big5", "10000": "macintosh", "65001": "utf-8"}
)

// decode returns a file's text in UTF-8, with "\n" ending its lines. What the file says of its encoding comes before the name.
func decode(data []byte, name string) (_ string, err error) {
	from := encoding.Nop
	switch key := keyInUTF16.FindIndex(data[:min(len(data), 2*headerBytes)]); {
	case hasPrefix(data, "PK\x03\x04"), hasPrefix(data, "\xD0\xCF\x11\xE0"):
		return "", errors.New("the file is a workbook or an archive; save the sheet as CSV")
	case hasPrefix(data, "\xFF\xFE\x00\x00"), hasPrefix(data, "\x00\x00\xFE\xFF"):
		from, name = utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM), "UTF-32"
	case hasPrefix(data, "\xFF\xFE"), hasPrefix(data, "\xFE\xFF"), key != nil:
		from, name = unicode.UTF16(unicode.Endianness(key != nil && key[0]%2 == 0), unicode.UseBOM), "UTF-16"
	case name != "" && !hasPrefix(data, byteOrderMark):
		switch from = encodingNamed(name); {
		case from == nil:
			return "", fmt.Errorf("--encoding %q is unknown; try windows-1252, macintosh, shift_jis or gbk", name)
		case from == unicode.UTF8:
			from = encoding.Nop
		case utf8.Valid(data) && utf8.RuneCount(data) < len(data):
			// Text in another encoding is hardly ever valid UTF-8, unless it is all ASCII.
			return "", fmt.Errorf("the file is UTF-8, which %s would garble; leave out --encoding", name)
		}
	}
	if data, err = from.NewDecoder().Bytes(data); err != nil {
		return "", err
	}
	// Joining files leaves marks at the start of lines.
	text, line := strings.ReplaceAll(strings.TrimLeft(lineEnds.Replace(string(data)), byteOrderMark), "\n"+byteOrderMark, "\n"), 0
	for content := range strings.Lines(text) {
		switch line++; {
		case !utf8.ValidString(content):
			return "", fmt.Errorf("line %d is not UTF-8; save the file as UTF-8, or name its encoding, "+
				"such as --encoding windows-1252 for Excel in Western languages", line)
		case from != encoding.Nop && strings.ContainsRune(content, utf8.RuneError):
			// A decoder gives no error for bad bytes: it puts this character in their place.
			return "", fmt.Errorf("line %d has bytes that are not %s; save the file as UTF-8", line, name)
		}
	}
	return text, nil
}

// encodingNamed looks a name up in the tables of the WHATWG and of IANA, and returns nil if neither has it.
// They list each code page under only some of its usual prefixes, so cp932 is found as ms932.
func encodingNamed(name string) encoding.Encoding {
	given := name
	name = strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(name)))
	spellings := []string{given, name, strings.ReplaceAll(name, "-", "_"), strings.ReplaceAll(name, "-", ""), "x-" + name}
	if m := codePage.FindStringSubmatch(name); m != nil {
		spellings = append(spellings, "windows-"+m[1], "cp"+m[1], "ms"+m[1], "ibm"+m[1], "ibm00"+m[1], unlistedCodePages[m[1]])
	}
	for _, get := range []func(string) (encoding.Encoding, error){htmlindex.Get, ianaindex.IANA.Encoding} {
		for _, spelling := range spellings {
			if found, err := get(spelling); err == nil && found != nil {
				return found
			}
		}
	}
	return nil
}

func hasPrefix(data []byte, prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
