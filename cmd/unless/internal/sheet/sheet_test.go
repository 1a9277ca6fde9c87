package sheet_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/unless/unless/cmd/unless/internal/moment"
	"github.com/unless/unless/cmd/unless/internal/sheet"
)

const clean = `kind,key,at,after,title,price
launch,café-1,2027-03-25T14:30:00Z,,Crème & <b>,012.50
launch,café-1,,90m,"12"" pipe",
`

func options() sheet.Options {
	return sheet.Options{Times: moment.Reader{Zone: time.UTC}, Now: time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)}
}

func read(t *testing.T, text string, options sheet.Options) *sheet.Sheet {
	t.Helper()
	got, err := sheet.Read(strings.NewReader(text), options)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func summary(t *testing.T, text string, options sheet.Options) (rows []string) {
	t.Helper()
	got := read(t, text, options)
	if len(got.Problems) > 0 {
		t.Fatal(got.Problems)
	}
	for _, row := range got.Rows {
		when := row.At.Format(time.RFC3339)
		if row.After != nil {
			when = row.After.String()
		}
		rows = append(rows, fmt.Sprintf("%s %s %s %s %s %s", row.ID, row.Mode, row.Kind, row.Key, when, row.Payload))
	}
	return rows
}

func encode(to encoding.Encoding, text string) string {
	encoded, _ := to.NewEncoder().String(text)
	return encoded
}

// The ids are stored with actions, so they are pinned here.
func TestRowsOfACleanFile(t *testing.T) {
	want := []string{
		`import-tqxafb43kp7rqtxk add launch café-1 2027-03-25T14:30:00Z {"price":"012.50","title":"Crème & <b>"}`,
		`import-mdxigw62tqg444o5 add launch café-1 1h30m {"price":"","title":"12\" pipe"}`,
	}
	if got := summary(t, clean, options()); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	labelled := options()
	labelled.Label = "second run"
	if got := summary(t, clean, labelled); got[0] == want[0] {
		t.Error("a label left the id as it was")
	}
}

func TestFilesAsPeopleSaveThemGiveTheSameRows(t *testing.T) {
	want := summary(t, clean, options())
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"byte order mark":  "\uFEFF" + clean,
		"UTF-16":           encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), replace(",", "\t", "\n", "\r\n")),
		"big-endian":       encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"U+FFFD in UTF-8":  "A title with \uFFFD\n" + clean,
		"CR":               replace("\n", "\r"),
		"semicolons":       "sep=;\n" + replace(",", ";"),
		"spaces":           replace(",", ", "),
		"header case":      replace("kind,key,at,after,title", `Kind ,"KEY",At,AFTER,Title`),
		"title":            "\"Spring launches, key dates\n,,,\n\n" + clean,
		"empty rows":       replace("\n", "\n,,,,,\n  \n\n"),
		"empty column":     replace("\n", ",\n"),
		"short row":        strings.TrimSuffix(clean, ",\n"),
		"bare quote":       replace(`"12"" pipe"`, `12" pipe`),
		"other spellings":  replace("2027-03-25T14:30:00Z", "3/25/2027 2:30 PM", "90m", "1h 30m"),
		"reversed columns": "price,title,after,at,key,kind\n012.50,Crème & <b>,,25 Mar 2027 14:30,café-1,launch\n,12\" pipe,1.5h,,café-1,launch",
		"JSON Lines": `{"Kind":"launch","key":"café-1","at":"2027-03-25 15:30+01:00","title":"Crème & <b>","price":"012.50"}` + "\r\n\r\n" +
			`{"kind":"launch","key":"café-1","at":null,"after":"90m","payload":{"price":"","title":"12\" pipe"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			if got := summary(t, text, options()); !slices.Equal(got, want) {
				t.Errorf("got  %q\nwant %q", got, want)
			}
		})
	}
	named := options()
	named.Encoding, named.Kind = "windows-1252", "launch"
	if got := summary(t, encode(charmap.Windows1252, replace("kind,", "", "launch,", "")), named); !slices.Equal(got, want) {
		t.Errorf("with an encoding and a kind, got %q", got)
	}
}

func TestAPayloadIsKeptAndOtherColumnsAreNoted(t *testing.T) {
	got := read(t, "kind\tkey\tafter\tpayload\tcomment\na\t1\t1m\t{\"n\": 1.0}\tx\na\t2\t1m\t\t\nA\t2\t1m\na\t2\t60s\n", options())
	if len(got.Rows) != 3 || string(got.Rows[0].Payload) != `{"n": 1.0}` || got.Rows[1].Payload != nil || got.Problems != nil {
		t.Errorf("got %+v", got)
	}
	want := []string{
		`column "comment" is left out, as there is a payload column`, `"a" and "A" are two kinds: letter case counts`,
		"line 5 repeats line 3, and counts once",
	}
	if !slices.Equal(got.Notes, want) {
		t.Errorf("the notes are %q", got.Notes)
	}
}

func TestRowsAboveTheHeaderAreNoted(t *testing.T) {
	got := read(t, "Launches;Spring\n\na;apple;03/04/2027\na;fig;;1h\nkind;key;at;after\nl;pear;;1h\n", options())
	want := []string{
		"line 3 looks like a row, but is left out, as it is above the header on line 5",
		"line 4 looks like a row, but is left out, as it is above the header on line 5",
	}
	if len(got.Rows) != 1 || !slices.Equal(got.Notes, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAByteOrderMarkOverrulesTheNamedEncoding(t *testing.T) {
	want := summary(t, clean, options())
	for name, text := range map[string]string{
		"utf-16le":     encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), clean),
		"utf-16be":     encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), clean),
		"windows-1252": "\uFEFF" + clean,
	} {
		named := options()
		named.Encoding = name
		if got := summary(t, text, named); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestEveryBadRowIsNamedByItsLine(t *testing.T) {
	type row struct{ text, problem string }
	crowd := []row{{"kind,key,after", ""}}
	for i := range 64 {
		crowd = append(crowd, row{fmt.Sprintf("a,k,%dm", i), ""})
	}
	for _, rows := range [][]row{{
		{"A title\n\nkind,key,at,after,payload", ""},
		{"a,good,2027-03-25,,\"{\n}\"", ""},
		{"a,,2027-03-25", "key is missing"},
		{",k,2027-03-25", "kind is missing"},
		{"a b,k,2027-03-25", "kind may hold only"},
		{"a,k", "has no time"},
		{"a,k,2027-03-25,1m", "both at and after"},
		{"a,k,03/04/2027", "is ambiguous"},
		{"a,k,2270-03-25", "years ahead"},
		{"a,k,,30", "is not a duration"},
		{"a,k,,1m,hello", "payload is not JSON"},
		{"a,k,,1m,1,2", "column 6"},
		{"a,1.23457E+11,,1m", "format the column as text"},
		{"a,1E+11,,1m", "format the column as text"},
		{"a,1042.0,,1m", "format the column as text"},
		{"a,2.0,,1m", ""},
		{"a,#ERROR!,,1m", "broken formula"},
		{"a,#BEZUG!,,1m", "broken formula"},
		{"a,Err:502,,1m", "broken formula"},
		{"a,#1042,,1m", ""},
		{"a," + strings.Repeat("k", 513) + ",,1m", "key must be 1 to 512 bytes"},
		{"a,k,,1m," + strings.Repeat("1", 256<<10+1), "256 KiB"},
		{"a,k,,1m," + strings.Repeat("[", 65) + strings.Repeat("]", 65), "nested"},
		{"a,good,25 March 2027,,1", "key and time of line 4"},
		{"a,\"open,,1m\na,swallowed,,1m", "quote that is not closed"},
	}, {
		{"// a comment", "not one JSON object"},
		{`{"kind":"a","key":12345678901234567890,"after":"1m"}`, ""},
		{`{"kind":"a","key":"k","after":"1m"},`, "not one JSON object"},
		{`[1]`, "not an object"},
		{`{"kind":"a","key":["k"],"after":"1m"}`, "key must be text"},
		{`{"kind":"a","key":"k","Key":"l","after":"1m"}`, `"key" twice`},
	}, append(crowd, row{"a,k,1d", "more than 64 rows"})} {
		var text string
		var want []sheet.Problem
		for _, row := range rows {
			if row.problem != "" {
				want = append(want, sheet.Problem{Line: strings.Count(text, "\n") + 1, Message: row.problem})
			}
			text += row.text + "\r\n"
		}
		got := read(t, text, options()).Problems
		if !slices.EqualFunc(got, want, func(got, want sheet.Problem) bool {
			return got.Line == want.Line && strings.Contains(got.Message, want.Message)
		}) {
			t.Errorf("got  %v\nwant %v", got, want)
		}
	}
}

func TestUnreadableFilesGetTheCause(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                              "empty",
		"PK\x03\x04":                       "cannot be read as an .xlsx",
		"[\n {\"key\": 1}\n]":              "JSON array",
		"sku,date\n1,2":                    `no header was found`,
		"\nkey,at\n":                       "line 2: the header has no kind column",
		"kind,key,at,Key\n":                `two columns are named "key"`,
		encode(charmap.Windows1252, clean): "line 2 is not text in UTF-8",
		"\uFEFFkey\n\xE9":                  "line 2 is not text in UTF-8",
		"\xFF\xFE\x00\x00k":                "line 1 is not text",
		"k\x00e\x00y\x00":                  "--encoding utf-16le",
		"\xFF\xFEk\x00\n\x00e":             "line 2 is not text",
	} {
		if _, err := sheet.Read(strings.NewReader(text), options()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Add("title\nkey;after;payload;kind\nk;1m;{\"a\":1};a\n\"x\"y;1m\n")
	f.Add(`{"kind":"a","key":1,"after":"1m","x":[{"\"":2}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := sheet.Read(strings.NewReader(text), options())
		if err != nil {
			return
		}
		ids, lastLine := map[string]bool{}, 0
		for _, row := range got.Rows {
			if ids[row.ID] || row.Line <= lastLine || row.Key == "" || row.Payload != nil && !json.Valid(row.Payload) {
				t.Fatalf("bad row: %+v", row)
			}
			ids[row.ID], lastLine = true, row.Line
		}
	})
}
