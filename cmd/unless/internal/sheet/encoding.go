package sheet

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

var (
	lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")
	codePage = regexp.MustCompile(`^(?:cp|ms|ibm|win|windows)?-?(\d+)$`)
	// unlistedCodePages are the common ones that the tables know only by a name.
	unlistedCodePages = map[string]string{"950": "big5", "10000": "macintosh", "65001": "utf-8"}
)

// decode returns a file's text in UTF-8, with "\n" ending its lines. A byte order mark comes before the name.
func decode(data []byte, name string) (string, error) {
	name = cmp.Or(name, "UTF-8")
	from := encodingNamed(name)
	if from == nil {
		return "", fmt.Errorf("--encoding %q is unknown; try windows-1252, macintosh, shift_jis or gbk", name)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(from.NewDecoder()), data)
	if err != nil {
		return "", err
	}
	// Joining files leaves marks at the start of lines.
	text := strings.ReplaceAll("\n"+lineEnds.Replace(string(decoded)), "\n"+byteOrderMark, "\n")[1:]
	// A decoder gives no error for bad bytes, but puts U+FFFD in their place. A file may also hold that character.
	if utf8.Valid(data) && bytes.ContainsRune(data, utf8.RuneError) {
		return text, nil
	}
	if i := strings.IndexAny(text, "\uFFFD\x00"); i >= 0 {
		return "", fmt.Errorf("line %d is not text in %s, or in the encoding of the file's byte order mark; save the file as UTF-8, "+
			"or name its encoding, such as --encoding windows-1252 or --encoding utf-16le", strings.Count(text[:i], "\n")+1, name)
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
