package terminal_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/unless/unless/cmd/unless/internal/terminal"
)

func TestTextAndWord(t *testing.T) {
	for _, c := range []struct{ given, text, word string }{
		{"res-42", "res-42", "res-42"},
		{"Café 東京 👨\u200d🔧", "Café 東京 👨\u200d🔧", "'Café 東京 👨\u200d🔧'"},
		{`it's $HOME\`, `it's $HOME\`, `'it'\''s $HOME\'`},
		{"\x1b[2J'\r\n", `\x1b[2J'\r\n`, `$'\x1b[2J\'\r\n'`},
		{"a\u202eb\u009b\u2028\xff", `a\u202eb\u009b\u2028\xff`, `$'a\u202eb\u009b\u2028\xff'`},
	} {
		if text, word := terminal.Text(c.given), terminal.Word(c.given); text != c.text || word != c.word {
			t.Errorf("%q: got %s and %s, want %s and %s", c.given, text, word, c.text, c.word)
		}
	}
}

func TestTableAlignsWideAndEscapedText(t *testing.T) {
	var out strings.Builder
	terminal.Table(&out, [][]string{{"KEY", "STATE"}, {"東京都", "waiting"}, {"a\tb", ""}})
	if want := "KEY     STATE\n東京都  waiting\na\\tb\n"; out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func FuzzNothingReachesTheTerminal(f *testing.F) {
	f.Add("plain \x1b]0;title\a \u202e \u009b \x7f \U000e0041 \xff")
	f.Fuzz(func(t *testing.T, text string) {
		encoded, _ := json.Marshal(text)
		escaped := terminal.JSON(encoded)
		for _, out := range []string{terminal.Text(text), terminal.Word(text), escaped} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, func(c rune) bool { return unicode.In(c, unicode.Cc, unicode.Bidi_Control) }) {
				t.Fatalf("%q is not safe", out)
			}
		}
		var back string
		if err := json.Unmarshal([]byte(escaped), &back); err != nil || utf8.ValidString(text) && back != text {
			t.Fatalf("%s reads back as %q, %v", escaped, back, err)
		}
	})
}
