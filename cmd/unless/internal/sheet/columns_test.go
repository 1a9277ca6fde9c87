package sheet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"

	"github.com/unless/unless/cmd/unless/internal/sheet"
)

func withColumns(columns sheet.Columns) sheet.Options {
	o := options()
	o.Kind, o.Columns = "gig", columns
	return o
}

func TestNamedColumns(t *testing.T) {
	all := sheet.Columns{Key: "Gig ID", At: []string{"date", " START "}, Tenant: "Venue", Tags: "Labels"}
	const want = `g1 2031-03-25T18:30:00Z roxy ["a" "b"] {"at":"door","key":"C"}`
	for _, text := range []string{
		"Gigs\nGig ID,Date,Start,Venue,Labels,Key,At\ng1,2031-03-25,6:30 PM,roxy,\"a, b,\",C,door",
		"gig id;date;start;venue;labels;key;at\ng1;25.03.2031 00:00:00;18:30;roxy;a|b;C;door",
		"gig id,date,start,venue,labels,key,at\ng1,19:30 +01:00,2031-03-25,roxy,a;b,C,door",
		`{"Gig ID":"g1","date":"2031-03-25","start":"18:30","venue":"roxy","labels":["a","b"],"key":"C","at":"door"}`,
	} {
		got := read(t, text, withColumns(all))
		if len(got.Rows) != 1 || len(got.Notes) > 0 {
			t.Fatalf("%s: got %+v", text, got)
		}
		r := got.Rows[0]
		if got := fmt.Sprintf("%s %s %s %s %s", r.Key, r.At.Format(time.RFC3339), r.Tenant, r.Tags, r.Payload); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestSlipsWithNamedColumnsGetTheCause(t *testing.T) {
	o := withColumns(sheet.Columns{Key: "id", At: []string{"day", "hour"}, Tags: "tags"})
	const header = "id,day,hour,tags\n"
	for text, want := range map[string]string{
		"Gigs\nsku,day,hour\n":                              `seems to have the columns ["sku" "day" "hour"]`,
		"id,day,tags\n":                                     `no column "hour"`,
		`{"id":1,"day":"2031-03-25","hour":"9:00"}`:         `no line has the field "tags"`,
		header + "k,,9:00,":                                 `day and hour "9:00" is not a date`,
		header + "k,2031-03-25 8:00,9:00,":                  `day and hour "2031-03-25 8:00 9:00"`,
		header + "k,2031-03-25,,":                           "hour is empty; for midnight",
		header + "k,2031-03-25,9:00,[a":                     "not a JSON array",
		header + "k,2031-03-25,9:00,1;2;3;4;5;6;7;8;9":      "the limit is 8",
		header + "k,2031-03-25,9:00,a\nk,2031-03-25,9:00,b": "other tags",
	} {
		got, err := sheet.Read(strings.NewReader(text), o)
		if said := fmt.Sprint(got, err); !strings.Contains(said, want) {
			t.Errorf("%q: got %s, want %s", text, said, want)
		}
	}
}

func TestEncodingsGoByTheirUsualNames(t *testing.T) {
	for _, c := range []struct {
		names, key string
		encoding   encoding.Encoding
	}{
		{"cp932 CP-932 windows-932 932 Shift-JIS sjis", "東京①", japanese.ShiftJIS},
		{"euc_jp", "東京", japanese.EUCJP},
		{"cp936 ms936 gb2312", "北京", simplifiedchinese.GBK},
		{"cp949 ms949 euc_kr", "서울", korean.EUCKR},
		{"cp950 big5", "臺北", traditionalchinese.Big5},
		{"cp874", "ไทย", charmap.Windows874},
		{"cp850 ibm850", "café", charmap.CodePage850},
		{"cp437", "café", charmap.CodePage437},
		{"cp858", "5€", charmap.CodePage858},
		{"cp1252 win1252 latin-1", "5€", charmap.Windows1252},
		{"mac_roman cp10000", "café", charmap.Macintosh},
		{"cp65001 utf_8", "café", encoding.Nop},
	} {
		for name := range strings.FieldsSeq(c.names) {
			o := withColumns(sheet.Columns{})
			o.Encoding = name
			got, err := sheet.Read(strings.NewReader(encode(c.encoding, "key,after\n"+c.key+",1h")), o)
			if err != nil || got.Rows[0].Key != c.key {
				t.Errorf("%s: got %+v, %v", name, got, err)
			}
		}
	}
	// IANA lists utf-7, but there is no decoder for it.
	for _, name := range []string{"cp9999", "utf-7"} {
		if _, err := sheet.Read(strings.NewReader(clean), sheet.Options{Encoding: name}); err == nil || !strings.Contains(err.Error(), "unknown") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
