package sheet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/cmd/unless/internal/moment"
	"github.com/unless/unless/cmd/unless/internal/sheet"
)

// said gives a file's error, or else its problems, or else its rows.
func said(text string, options sheet.Options) string {
	got, err := sheet.Read(strings.NewReader(text), options)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, problem := range got.Problems {
		lines = append(lines, fmt.Sprintf("line %d: %s", problem.Line, problem.Message))
	}
	if len(lines) > 0 {
		return strings.Join(lines, "\n")
	}
	for _, r := range got.Rows {
		parts := []string{r.Key, r.At.Format(time.RFC3339), r.Tenant, strings.Join(r.Tags.List(), "+"), string(r.Payload)}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(parts, " ")), " "))
	}
	return strings.Join(lines, "\n")
}

func TestAColumnIsUsedAsItsNameSays(t *testing.T) {
	const want = "k 2031-07-25T07:30:00Z"
	for text, want := range map[string]string{
		"key,at,time\nk,2031-07-25,7:30":                                       want,
		"key,at,Start Time\nk,25.07.2031 00:00:00,7:30 AM":                     want,
		"key,at,time\nk,2031-07-25 07:30,":                                     want,
		"key,at,Time Zone\nk,2031-07-25 09:30,Europe/Berlin":                   want,
		"key,at,tz\nk,2031-07-25 07:30,":                                       want,
		"key,at,utc_offset\nk,2031-07-25 09:30,+02:00":                         want,
		"key,at,tz\nk,2031-07-25T09:30+02:00,Europe/Berlin":                    want,
		"key,at,Tenant ID,Tags\nk,2031-07-25 07:30,north,a;b":                  want + " north a+b",
		"key,at,tenant,tenant name\nk,2031-07-25 07:30,n,North":                want + ` n {"tenant name":"North"}`,
		"key,at,zone,end time,runtime\nk,2031-07-25 07:30,B,9:00,1h":           want + ` {"end time":"9:00","runtime":"1h","zone":"B"}`,
		"key,at,a,b,c\nk,2031-07-25,18.30,16:9,2 amps":                         `k 2031-07-25T00:00:00Z {"a":"18.30","b":"16:9","c":"2 amps"}`,
		"key,after,time,tz\nk,1h,9:00,UTC":                                     `k 0001-01-01T00:00:00Z {"time":"9:00","tz":"UTC"}`,
		`{"key":"k","at":"2031-07-25","time":"16:30","timeZone":"Asia/Tokyo"}`: want,
		`{"key":"k","at":"2031-07-25 7:30","tenant":7,"tags":["a"],"n":1}`:     want + ` 7 a {"n":1}`,
	} {
		if got := said(text, withColumns(sheet.Columns{})); got != want {
			t.Errorf("%q:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestADoubtfulColumnStopsTheImportUntilAFlagSettlesIt(t *testing.T) {
	for _, c := range []struct{ text, column, want string }{
		{"key,at,Doors\nk,2031-07-25,6:30 PM", "Doors", "--at-column at --at-column Doors"},
		{"key,at,開始\nk,2031-07-25 0:00,１８：３０", "開始", "would fire at midnight"},
		{"key,at,Visit time\nk,2031-07-25,1830", "Visit time", "--at-column 'Visit time'"},
		{`{"key":"k","at":"2031-07-25","Doors":"7pm"}`, "Doors", "--at-column Doors"},
		{"key,at,time\nk,2031-07-25 08:00,9:00", "time", `at and time "2031-07-25 08:00 9:00"`},
		{"key,at,time\nk,2031-07-25,", "time", "write 00:00"},
		{"key,at,Time (Asia/Tokyo)\nk,2031-07-25,9:30", "Time (Asia/Tokyo)", "leave out --tz"},
		{"key,at,time,start_time\nk,2031-07-25,9:00,8:00", "start_time", "both"},
		{"key,at,timezone\nk,2031-07-25 08:00,CST", "timezone", "not a time zone"},
		{"key,at,timezone\nk,2031-07-25 08:00,local", "timezone", "which time zone"},
		{"key,at,timezone\nk,2031-07-25T08:00Z,Asia/Tokyo", "timezone", "another zone"},
		{"key,at,patient_tz\nk,2031-07-25 08:00,Asia/Tokyo", "patient_tz", "--tz-column patient_tz"},
		{"key,after,Tenant Name\nk,1h,North", "Tenant Name", "--tenant-column 'Tenant Name'"},
		{"key,after,tenant\nk,1h,north\nk,2h,south", "tenant", "belongs to one tenant"},
		{"key,after,tag 1\nk,1h,a", "tag 1", "--tags-column"},
		{"key,after,tags\nk,1h,1;2;3;4;5;6;7;8;9", "tags", "--plain-column tags"},
		{`{"key":"k","after":"1h","tags":{"a":1}}`, "tags", "--plain-column tags"},
	} {
		if got := said(c.text, withColumns(sheet.Columns{})); !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
		got := said(c.text, withColumns(sheet.Columns{Plain: []string{c.column}}))
		if !strings.HasPrefix(got, "k ") || !strings.Contains(strings.ToLower(got), fmt.Sprintf("%q:", strings.ToLower(c.column))) {
			t.Errorf("%q with a plain column: got %s", c.text, got)
		}
	}
}

func TestAZoneInAColumnsNameCounts(t *testing.T) {
	for _, c := range []struct{ title, tz, want string }{
		{"Start (UTC)", "", "T09:00"},
		{"start_utc", "", "T09:00"},
		{"startUtc", "", "T09:00"},
		{"Start (UTC)", "UTC", "T09:00"},
		{"Start [Europe/Berlin]", "", "T07:00"},
		{"Start GMT+2", "Europe/Berlin", "T07:00"},
		{"Start (UTC)", "Europe/London", "leave out --tz"},
		{"Start (EST)", "", "give one with --tz"},
		{"Start (EST)", "America/New_York", "T13:00"},
		{"Start ET", "America/New_York", "T13:00"},
		{"Start (EST)", "America/Chicago", "give a --tz that goes by that name"},
		{"Start (local)", "Europe/Berlin", "T07:00"},
		{"Sent at", "Europe/Berlin", "T07:00"},
	} {
		o := withColumns(sheet.Columns{At: []string{c.title}})
		o.Times.Zone, _ = moment.ParseZone(c.tz)
		if got := said("key,"+c.title+"\nk,2031-07-25 09:00", o); !strings.Contains(got, c.want) {
			t.Errorf("%s with %q: got %s, want %s", c.title, c.tz, got, c.want)
		}
	}
	o := withColumns(sheet.Columns{At: []string{"Start (UTC)"}})
	if got := said("key,Start (UTC),tz\nk,2031-07-25 09:00,Asia/Tokyo", o); !strings.Contains(got, "--plain-column tz") {
		t.Errorf("with a column of zones too, got %s", got)
	}
}
