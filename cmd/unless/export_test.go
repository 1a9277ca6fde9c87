//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// exportedRows returns the actions and series of an export, in an order that does not depend on the shards.
func exportedRows(s *instance) []string {
	s.t.Helper()
	lines := strings.Split(s.run("export").expect(0).stdout.String(), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return !strings.HasPrefix(line, `{"type":"action"`) && !strings.HasPrefix(line, `{"type":"series"`)
	})
	slices.Sort(lines)
	return lines
}

// pendingOf returns what a timeline shows of a key's future.
func pendingOf(s *instance, key string) string {
	s.t.Helper()
	timeline := s.timeline("k", key)
	timeline.Actions = slices.DeleteFunc(timeline.Actions, func(a wire.Action) bool { return !a.State.Live() })
	slices.SortFunc(timeline.Actions, func(a, b wire.Action) int { return a.DueAt.Compare(b.DueAt) })
	for i := range timeline.Actions {
		timeline.Actions[i].Version = 0 // An import gives new ones, so that none that was read before it can match.
	}
	shown := wire.Timeline{Actions: timeline.Actions, Series: timeline.Series, Skips: timeline.Skips}
	return string(testkit.Must(wire.Marshal(shown))(s.t))
}

func TestExportAndImportGiveTheSamePendingActions(t *testing.T) {
	t.Parallel()
	from := serve(t, nil, "--shards", "3", "--retention", "90d", "--pull", "k")
	hour := time.Now().UTC().Truncate(time.Hour)
	at := func(hours int) string { return hour.Add(time.Duration(hours) * time.Hour).Format(time.RFC3339) }
	give := func(route, key, fields string, outcome action.Outcome) {
		t.Helper()
		from.post(route, fmt.Sprintf(`{"kind":"k","key":%q%s}`, key, fields), outcome)
	}
	longAgo := `,"issued_at":"` + at(-30*24) + `"`
	const numbers = `{"big": 12345678901234567890123, "exact":1.10,"e":1E+2,"html":"<&>"}`
	give("schedule", "options", longAgo+`,"after":"60d","id":"mine","tenant":"acme","tags":["a","b,c"],"grace":"1m",`+
		`"start_within":"1h","give_up_after":"2h","payload":`+numbers, action.Scheduled)
	give("schedule", "overdue", longAgo+`,"after":"1h"`, action.Scheduled)
	give("schedule", "several", `,"after":"3h","payload":1`, action.Scheduled)
	give("schedule", "several", `,"after":"2h","mode":"add","id":"moved","payload":2`, action.Scheduled)
	give("schedule", "several", `,"after":"4h","mode":"add","payload":null`, action.Scheduled)
	give("reschedule", "several", `,"after":"5h","id":"moved"`, action.Rescheduled)
	const debounce = `,"after":"1h","mode":"debounce","max_wait":"90m"`
	give("schedule", "debounce", debounce+`,"payload":1,"issued_at":"`+at(0)+`"`, action.Scheduled)
	give("schedule", "debounce", debounce+`,"payload":2`, action.Scheduled)
	give("schedule", "anchored", `,"every":"37h","jitter":"1m","tags":["s"],"payload":1.0`, action.Scheduled)
	give("schedule", "anchored", `,"every":"37h","jitter":"1m","tags":["s"],"payload":1.0`, action.Duplicate)
	give("schedule", "cron", `,"cron":"0 9 1 1 *","tz":"Europe/Berlin","catch_up":"latest"`, action.Scheduled)
	give("skip", "cron", ``, action.Cancelled)
	for _, key := range []string{"changed", "paused"} {
		give("schedule", key, `,"every":"24h","at":"`+at(5)+`","until":"`+at(500)+`","payload":"series"`, action.Scheduled)
		give("skip", key, `,"at":"`+at(5+48)+`"`, action.Cancelled)
	}
	from.do("pause k paused", 0)
	give("reschedule", "changed", `,"at":"`+at(7)+`"`, action.Rescheduled)
	next := from.timeline("k", "changed").Series.ID + "-2"
	give("update", "changed", `,"id":"`+next+`","payload":"updated"`, action.Updated)
	give("schedule", "cancelled", `,"after":"1h"`, action.Scheduled)
	give("cancel", "cancelled", ``, action.Cancelled)

	file := filepath.Join(t.TempDir(), "pending.jsonl")
	from.run("export", file).expect(0, "Exported 8 actions and 4 series")
	contains(t, string(testkit.Must(os.ReadFile(file))(t)), numbers)

	to := serve(t, nil, "--pull", "k")
	to.run("import", file, "--dry-run").expect(0, "8 actions and 4 series checked")
	to.run("import", file, "--kind", "k").expect(2, "is an export")
	to.run("import", file).expect(0, "12 rows: 12 scheduled")
	to.pipe(string(testkit.Must(os.ReadFile(file))(t)), "import", "-").expect(0, "12 rows: 12 duplicate")
	from.run("import", file).expect(0, "12 rows: 12 duplicate")
	if want, got := exportedRows(from), exportedRows(to); !slices.Equal(want, got) {
		t.Fatalf("the second export differs:\n%s\nfrom the first:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}

	// The two go on alike, too.
	for _, s := range []*instance{from, to} {
		s.post("schedule", `{"kind":"k","key":"debounce","issued_at":"`+hour.Add(time.Second).Format(time.RFC3339)+`"`+
			debounce+`}`, action.Scheduled)
		s.do("resume k paused", 0)
		s.post("skip", `{"kind":"k","key":"changed","at":"`+at(5+24)+`"}`, action.Cancelled)
	}
	for _, key := range []string{"options", "overdue", "several", "debounce", "anchored", "cron", "changed", "paused"} {
		if want, got := pendingOf(from, key), pendingOf(to, key); want != got {
			t.Errorf("%s:\n got %s\nwant %s", key, got, want)
		}
	}
	to.do("cancel k options", 0, "cancelled")
	to.run("import", file).expect(0, "2 cancelled, 10 duplicate", `k "options" is cancelled`)
}

func claimOne(s *instance, kind string) wire.Job {
	s.t.Helper()
	_, answer := s.request(http.MethodPost, "/v1/claim", fmt.Sprintf(`{"kind":%q,"max":1,"wait":"20s"}`, kind))
	var result wire.ClaimResult
	testkit.Check(s.t, json.Unmarshal([]byte(answer), &result))
	if len(result.Jobs) != 1 {
		s.t.Fatalf("no job came: %s", answer)
	}
	return result.Jobs[0]
}

func finishJob(s *instance, job wire.Job, fields string) {
	s.t.Helper()
	status, answer := s.request(http.MethodPost, "/v1/finish", fmt.Sprintf(`{"token":%q,%s}`, job.Token, fields))
	if status != http.StatusOK {
		s.t.Fatal(answer)
	}
}

func TestExportOfActionsThatHaveStarted(t *testing.T) {
	t.Parallel()
	from := serve(t, nil, "--pull", "k", "--lease", "10m")
	from.do("schedule k failed --after 0s", 0)
	finishJob(from, claimOne(from, "k"), `"result":"permanent","error":"no"`)
	from.do("schedule k snoozed --after 0s", 0)
	finishJob(from, claimOne(from, "k"), `"result":"snooze","after":"1h"`)
	start := time.Now().Add(-150 * time.Minute).UTC().Format(time.RFC3339)
	from.post("schedule", `{"kind":"k","key":"hourly","every":"1h","issued_at":"`+start+`"}`, action.Scheduled)
	finishJob(from, claimOne(from, "k"), `"result":"success"`)
	running := claimOne(from, "k")
	from.do("cancel k sealed --seal", 3)
	from.do("pause held", 3)

	exported := from.run("export").expect(0, "2 actions and 1 series", "Running at the export: 1 action",
		"Left out: 1 failed action", "Left out: 1 seal", `"key":"failed"`)
	to := serve(t, nil, "--pull", "k")
	to.pipe(exported.stdout.String(), "import", "-").expect(0, "3 scheduled", "1 failed action", "held was paused")
	again := claimOne(to, "k")
	if again.Action.BusinessKey != running.Action.BusinessKey {
		t.Fatalf("%s ran, and not %s", again.Action.BusinessKey, running.Action.BusinessKey)
	}
	finishJob(to, again, `"result":"success"`)
	for _, key := range []string{"snoozed", "hourly"} {
		was, is := from.timeline("k", key).Actions, to.timeline("k", key).Actions
		a, b := was[len(was)-1], is[len(is)-1]
		if a.ID != b.ID || a.State != b.State || !a.DueAt.Equal(b.DueAt) || !a.NextAt.Equal(b.NextAt) {
			t.Errorf("%s: got %+v, want %+v", key, b, a)
		}
	}
	to.do("stats", 0)
}

func TestImportOfAnExportRunsNothingTwiceOnABusyKey(t *testing.T) {
	t.Parallel()
	const rows = 20 // A key remembers 16 settled actions.
	from := serve(t, nil, "--retention", "90d", "--pull", "k")
	stamp := time.Now().Add(-30 * 24 * time.Hour).UTC().Format(time.RFC3339)
	for i := range rows {
		from.post("schedule", fmt.Sprintf(`{"kind":"k","key":"busy","mode":"add","after":"%ds","issued_at":%q}`, i, stamp),
			action.Scheduled)
	}
	file := from.run("export").expect(0).stdout.String()
	to := serve(t, nil, "--webhook", "k="+answering(t, http.StatusOK))
	to.pipe(file, "import", "-").expect(0, "20 scheduled")
	to.awaitState("k", "busy", action.StateCompleted)
	to.pipe(file, "import", "-").expect(0, "20 duplicate")

	header, rest, _ := strings.Cut(file, "\n")
	old := header[:strings.Index(header, `"exported_at"`)] + `"exported_at":"` + stamp + "\"}\n" +
		strings.ReplaceAll(rest, "busy", "other")
	to.pipe(old, "import", "-").expect(3, "20 stale", "--backfill")
	to.pipe(old, "import", "-", "--backfill").expect(0, "20 scheduled")
}

func TestABrokenExportIsNeverTakenForAWholeOne(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--pull", "k")
	s.do("schedule k a --after 1h", 0)
	lines := strings.SplitAfter(s.run("export").expect(0).stdout.String(), "\n")
	header, row, end := lines[0], lines[1], lines[2]
	for body, message := range map[string]string{
		header + row:      "cut short",
		header + row[:30]: "cut short",
		header + row + `{"type":"error","detail":"the broker is away"}`: "the broker is away",
		strings.Replace(header, `"format":1`, `"format":2`, 1) + end:    "format 2",
	} {
		broken := handle(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", wire.ExportContentType)
			fmt.Fprint(w, body)
		})
		folder := t.TempDir()
		s.run("export", filepath.Join(folder, "out"), "--server", broken.URL).expect(1, message)
		if left := testkit.Must(os.ReadDir(folder))(t); len(left) > 0 {
			t.Errorf("%s is left", left[0].Name())
		}
		s.pipe(body, "import", "-").expect(1, message, "nothing was imported")
	}
	s.pipe(header+strings.Replace(row, `"due_at"`, `"when"`, 1)+end, "import", "-").expect(1, "line 2", "when")
	s.pipe(header+end, "import", "-").expect(0, "has been edited")
}

func TestExportAndImportKeepToATokensKinds(t *testing.T) {
	t.Parallel()
	const admin, limited = "an-admin-token-that-is-long-enough", "a-limited-token-that-is-long-enough"
	config := writeFile(t, "unless.toml", `[tokens.limited]
secret_env = "LIMITED"
roles = ["read", "schedule"]
kinds = ["mine"]
`)
	s := serve(t, []string{"UNLESS_TOKEN=" + admin, "LIMITED=" + limited}, "--config", config)
	s.run("schedule", "mine", "a", "--after", "1h").expect(0)
	s.run("schedule", "theirs", "a", "--after", "1h").expect(0)
	all := s.run("export").expect(0, "2 actions").stdout.String()
	s.run("export", "--kind", "theirs").expect(0, "1 action")

	env := []string{"UNLESS_SERVER=" + s.url, "UNLESS_TOKEN=" + limited}
	lacks(t, launch(t, env, "", "export").expect(0, "1 action").output(), "theirs")
	launch(t, env, "", "export", "--kind", "theirs").expect(1, "may not use the kind")
	launch(t, env, all, "import", "-").expect(1, "1 duplicate, 1 refused", "may not use the kind")
}

func TestExportSaysWhenTheLogMayLackCancels(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--pull", "k")
	s.do("schedule k a --after 1h", 0)
	backup := filepath.Join(t.TempDir(), "backup")
	s.run("backup", backup).expect(0)
	s.run("export", backup).expect(1, "is not an export, so it is not replaced")
	s.run("import", backup).expect(1, "is a backup", "--restore")
	s.run("export", backup+".jsonl").expect(0)
	s.run("export", backup+".jsonl").expect(0)
	serve(t, nil, "--restore", backup).run("export").expect(1, "1 action", "1 held shard")

	s.run("backup", "--final", backup+"-final").expect(0)
	lacks(t, s.run("export").expect(0, "1 action").output(), "held")
}
