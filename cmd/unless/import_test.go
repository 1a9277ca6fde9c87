//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/test/testkit"
)

func TestImportChecksFirstAndSchedulesOnce(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	const rows = "key,at,after,Title\nsku-1,25/03/2099 09:00,,Café\nsku-1,2099-04-01,,Later\nsku-1,,2h,Soon\n"
	run := func(content string, more ...string) *process {
		return s.run(append([]string{"import", writeFile(t, "launches.csv", content), "--kind", "launch"}, more...)...)
	}

	run(rows).expect(1, "launches.csv: line 2: at", "line 3:", "--tz", "2 bad rows")
	run(rows+"sku-2,03/04/2099,,x\nsku-3,2099-03-29 02:30,,x\n", "--tz", "Europe/Berlin", "--json").
		expect(1, "line 5: at \"03/04/2099\" is ambiguous", `{"line":6,"message":`, "daylight saving")
	run(rows, "--tz", "Europe/Berlin", "--dry-run").expect(0, "2099-03-25T08:00:00Z", "after 2h", "3 rows checked")
	if got := s.timeline("launch", "sku-1").Events; len(got) != 0 {
		t.Fatalf("something was scheduled: %+v", got)
	}

	run(rows, "--tz", "Europe/Berlin", "--progress", "always").expect(0, "3 rows: 3 scheduled", "100%", "3/3")
	resaved := "Spring launches\r\n\r\n" + strings.NewReplacer(",", "\t", "\n", "\r\n", "25/03/2099", "March 25 2099").Replace(rows)
	resaved = testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(resaved))(t)
	report := decoded[struct{ Outcomes exit.Tally }](run(resaved, "--tz", "Europe/Berlin", "--json").expect(0))
	if report.Outcomes.String() != "3 duplicate" {
		t.Errorf("got %+v", report)
	}
	var payloads string
	for _, stands := range s.timeline("launch", "sku-1").Actions {
		payloads += string(stands.State) + string(stands.Payload)
	}
	if want := `waiting{"title":"Soon"}waiting{"title":"Café"}waiting{"title":"Later"}`; payloads != want {
		t.Errorf("got %s", payloads)
	}

	s.post("cancel", `{"kind":"launch","key":"sku-1"}`, action.Cancelled)
	run(rows, "--tz", "Europe/Berlin").expect(0, "3 cancelled", "all 3 rows, such as line 2: cancelled")
	run(rows, "--tz", "Europe/Berlin", "--label", "second try").expect(1, "has had a cancel")
	run(rows, "--tz", "Europe/Berlin", "--label", "second try", "--mode", "add").expect(0, "3 scheduled")
}

func TestImportRunsNothingTwiceThatAKeyHasForgotten(t *testing.T) {
	t.Parallel()
	var received lockedBuffer
	hook := handle(t, func(_ http.ResponseWriter, r *http.Request) { fmt.Fprintln(&received, r.Header.Get("Idempotency-Key")) })
	s := serve(t, nil, "--sync", "interval", "--webhook", "a="+hook.URL)
	rows := "kind,key,at,after\n"
	for i := range 20 {
		rows += fmt.Sprintf("a,past,%s,\na,soon,,%dms\n", phrase.Instant(time.Now().Add(-time.Duration(i+1)*time.Hour)), 50*i)
	}
	s.pipe(rows, "import", "-").expect(0, "40 scheduled", "20 rows in the past")
	testkit.Eventually(t, "all have run", func() bool { return strings.Count(received.String(), "\n") == 40 })
	testkit.Eventually(t, "the key has forgotten", func() bool { return len(s.timeline("a", "soon").Actions) == 16 })
	s.pipe(rows, "import", "-").expect(0, "40 rows: 40 duplicate")

	const old = `{"kind":"a","key":"old","at":"2020-01-01T00:00:00Z"}`
	s.pipe(old, "import", "-").expect(3, "line 1: stale", "--backfill")
	s.pipe(old, "import", "-", "--backfill").expect(0, "1 scheduled")
	s.awaitState("a", "old", action.StateCompleted)
}

func TestImportSplitsLargeRowsAndNamesRefusedOnes(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	rows := "kind,key,after,text\n"
	// Together these are more than one batch may hold.
	for i := range 70 {
		rows += fmt.Sprintf("a,%d,1h,%s\n", i, strings.Repeat("x", 250<<10))
	}
	for i := range 64 {
		rows += fmt.Sprintf("a,full,%dh,\n", i+1)
	}
	s.pipe(rows, "import", "-").expect(0, "134 scheduled")
	s.pipe("kind,key,after\na,free,1m\na,full,1m\n", "import", "-", "--mode", "add").
		expect(1, "line 3: key already has 64", "1 scheduled", "refused 1 row")
}

func TestImportAdviceOnTimesOfDayWorks(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	path := writeFile(t, "gigs.csv", "ID,Day,Doors,Venue,Labels\ngig-1,03/04/2099,6:30 PM,roxy,jazz\n")
	line := "import " + path + " --kind gig --tz +02:00 --date-order dmy --key-column ID --at-column Day " +
		"--tenant-column Venue --tags-column Labels"
	const advice = "--at-column Day --at-column Doors"
	s.do(line, 1, "midnight", advice)
	line = strings.Replace(line, "--at-column Day", advice, 1)
	s.do(line+" --dry-run", 0, "TENANT")
	s.do(line, 0, "1 scheduled")
	s.run("show", "gig", "gig-1", "--json").expect(0, "2099-04-03T16:30:00Z", `"tenant":"roxy"`, `"tags":["jazz"]`)
	s.run("import", path, "--at-column", "a", "--at-column", "b", "--at-column", "c").expect(2, "or twice")
}

func TestImportReportsASharedCauseOnce(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	rows := "kind,key,at\n"
	for month := 2; month <= 9; month++ {
		rows += fmt.Sprintf("a,k,01/%02d/2099\n", month)
	}
	for text, want := range map[string][]string{
		rows:                                     {"all 8 rows, such as line 2"},
		rows + "a,,2099-01-01\na,k,02/01/2099\n": {"9 rows (lines 2-9, 11), such as line 2", "line 10: key is missing"},
	} {
		if said := s.pipe(text, "import", "-", "--tz", "UTC").expect(1, want...).stderr.String(); strings.Count(said, "ambiguous") != 1 {
			t.Errorf("got %s", said)
		}
	}
}
