//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/unless/unless/internal/test/testkit"
)

func TestASeriesFromACalendarFileWithACount(t *testing.T) {
	t.Parallel()
	const event = "BEGIN:VEVENT\r\nSUMMARY:Löhne\r\nDTSTART;TZID=Europe/Berlin:20470101T170000\r\n" +
		"RRULE:FREQ=MONTHLY;BYDAY=MO,TU,WE,\r\n TH,FR;BYSETPOS=-1\r\nEND:VEVENT\r\n"
	wide := testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(event))(t)
	file := filepath.Join(t.TempDir(), "payroll.ics")
	testkit.Check(t, os.WriteFile(file, []byte(wide), 0o600))

	launch(t, nil, event, "preview", "--rrule", "@-", "--at", "2047-03-01 00:00 Asia/Tokyo").
		expect(0, "2047-03-29T17:00:00+01:00  Fri", "2047-04-30T17:00:00+02:00")
	launch(t, nil, "", "preview", "--rrule", "FREQ=DAILY").expect(2, "DTSTART")

	s := serve(t, nil, "--sync", "interval")
	declare := []string{"schedule", "pay", "staff", "--rrule", "@" + file, "--count", "2"}
	s.run(declare...).expect(0, "scheduled", "BYSETPOS=-1", "next due 2047-01-31T16:00:00Z")
	s.run(declare...).expect(0, "duplicate")
	s.do("show pay staff", 0, "count 2", "count ends", "2047-02-28T16:00:00Z")
	s.do("schedule pay other --every 1h --count 0", 1, "count must be from 1")
	s.do("schedule pay other --after 1h --count 2", 2, "--count is for a series")

	exported := filepath.Join(t.TempDir(), "pending.jsonl")
	testkit.Check(t, os.WriteFile(exported, []byte(s.run("export").expect(0).stdout.String()), 0o600))
	moved := serve(t, nil, "--sync", "interval")
	moved.run("import", exported).expect(0)
	moved.do("series --json", 0, `"count":2`, `"last_due_at":"2047-02-28T16:00:00Z"`, "BYSETPOS=-1")
	moved.do("skip pay staff --at 2047-02-28T16:00:00Z", 0, "cancelled")
}
