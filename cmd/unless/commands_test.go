//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestEachCommandAndExitCode(t *testing.T) {
	t.Parallel()
	hook, deliveries := receiver(t)
	s := serve(t, nil, "--sync", "interval", "--webhook", "expire="+hook)
	do := s.do

	do(`schedule expire res-1 --after 30m --id first --payload {"seats":2}`, 0, "scheduled: expire res-1 is waiting")
	do("schedule expire res-1 --after 30m --id first", 0, "duplicate")
	do("schedule expire res-1 --at 25.03.2099T09:00 --tz Europe/Berlin --id second", 0, "due 2099-03-25T08:00:00Z", "replaced: expire res-1")
	do("schedule expire res-1 --after 2d --mode add --grace 5s --start-within 1h", 0, "scheduled")
	do("schedule expire res-1 --after 1h --issued-at 2020-01-01T00:00:00Z", 3, "stale", "--issued-at")
	do("schedule bad/kind k --after 1h", 1, "kind may hold only")
	do("reschedule expire res-1 --after 1h", 1, "id is needed", "unless show expire res-1")
	do("reschedule expire res-1 --at 2098-01-01T00:00Z --id second", 0, "rescheduled", "2098-01-01T00:00:00Z")
	do("reschedule expire nobody --after 1h", 3, "not_found")
	if page := decoded[wire.Page](do("list expire --due-from 2097-01-01 --tz UTC --json", 0)); len(page.Actions) != 1 || page.Actions[0].ID != "second" {
		t.Errorf("got %+v", page)
	}
	do("list --limit 1", 0, "KIND", "--cursor")
	if pages := do("list --limit 2 --all --json", 0).stdout.String(); strings.Count(pages, "\n") != 2 || strings.Count(pages, `"key":"res-1"`) != 3 {
		t.Errorf("got %s", pages)
	}
	if result := decoded[wire.CancelResult](do("cancel expire res-1 --seal --reason paid --json", 0)); result.Outcome != action.Cancelled {
		t.Errorf("got %+v", result)
	}
	do("schedule expire res-1 --after 1h", 0, "cancelled", "will not run")
	do("cancel expire nobody", 3, "registered", "will run: no")
	do("show expire res-1", 0, "#1 cancelled", `{"seats":2}`, "#2  TaskRescheduled", "grace 5s, start within 1h", "sealed, reason: paid")
	do("show expire unknown", 3, "not_found", "unless list expire")
	do("erase expire res-1", 0, "erased")
	do("erase expire unknown --json", 3, `"outcome":"not_found"`)

	do("pause expier", 3, "paused: expier", "no actions of that kind")
	do("stats expier", 0, "expier (paused)", "unhandled")
	do("stats expyre", 0, "no actions of that kind")
	lacks(t, do("pause expire", 0, "paused: expire", "unless resume expire").output(), "no actions")
	s.pipe("\uFEFF[1,\n 2]\n", "schedule", "expire", "res-2", "--after", "0s", "--payload", "@-").expect(0)
	do("cancel expire res-2", 3, "too_late", "--force", "will run: yes")
	do("reschedule expire res-2 --after 1h", 3, "too_late")
	do("stats", 0, "BACKLOG", "expire (paused)", "STATUS", "unless resume expire", "Storage: ", "KiB used", "the oldest record is")
	do("pause-cleaning --for 90m", 0, "paused: cleaning, until", "in 1h30m", "unless pause-cleaning --for 0")
	do("pause-cleaning --for 2d", 1, "between 0 and 24 hours")
	do("pause-cleaning --for 0", 0, "resumed: cleaning")
	do("repair", 0, "repairing")
	do("resume expire", 0, "resumed: expire")
	running := testkit.Receive(t, deliveries)
	contains(t, running.body, "[1,\n 2]")
	do("erase expire res-2", 3, "too_late")
	do("retry expire res-2", 3, "not_found")
	running.reply(http.StatusGone)
	s.awaitState("expire", "res-2", action.StateFailed)
	if stats := decoded[wire.Stats](do("stats expire --json", 0)); len(stats.Kinds) != 1 || stats.Kinds[0].Counts[action.StateFailed] != 1 {
		t.Errorf("got %+v", stats)
	}
	do("compensate expire res-2", 3, "not_compensable")
	do("retry expire res-2", 0, "retried")
	testkit.Receive(t, deliveries)
	do("cancel expire res-2 --force", 0, "stopping")
	s.awaitState("expire", "res-2", action.StateAborted)
	do("watch expire res-2 --from-start --limit 3", 0, "TaskScheduled", "TaskStarted")

	do("version", 0, "unless ", "go1.")
	do("version --json", 0, `{"version":`)
	do("completion bash", 0, "__start_unless")
	do("__complete cancel ex", 0, "expire\n")
	do("__complete show expire res", 0, "res-2\n")
	do("__complete import rows.csv --kind ex", 0, "expire\n")
	do("__complete retry --state f", 0, "failed\n")
}

func TestUsageErrorsSendNothing(t *testing.T) {
	t.Parallel()
	watched := handle(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) })
	for line, want := range map[string]string{
		"shedule":                 "Did you mean this? schedule",
		"pause-cleaning":          "give --for",
		"stats --verbose":         "unknown flag",
		"schedule a --after 1m":   "takes KIND and KEY",
		"schedule a k":            "one of --at and --after",
		"schedule a k --after 30": "not a duration",
		"schedule a k --after 1m --at 2099-01-01T00:00Z":      "one of --at and --after",
		"schedule a k --at 2099-01-01":                        "--tz",
		"schedule a k --at 2099-01-01 --tz CST":               "not a time zone",
		"schedule a k --after 1m --payload {a}":               "not JSON",
		"schedule a k --after 1m --mode all":                  "replace, add, keep",
		"cancel a \xff":                                       "not UTF-8",
		"cancel a":                                            "takes KIND and KEY, or else",
		"cancel --dry-run":                                    "takes KIND and KEY, or else",
		"cancel a k --id=":                                    "--id is empty",
		"cancel --kind a --key-prefix=":                       "--key-prefix is empty",
		"cancel a k --dry-run":                                "cannot go with a KEY",
		"cancel --kind a --seal":                              "--seal needs KIND and KEY",
		"cancel --kind a --tag=":                              "--tag is empty",
		"cancel --tenant= --force":                            "or else at least one",
		"cancel --tag a --tag b":                              "only once",
		"cancel a k --tag b":                                  "cannot go with a KEY",
		"cancel --tag a --seal":                               "--seal needs KIND and KEY",
		"cancel --tag a --state waiting --no-wait":            "--no-wait needs",
		"cancel --kind a --state waiting,":                    "must be one of",
		"erase --tag=":                                        "must not be empty",
		"erase --tag a --tenant=":                             "--tenant is empty",
		"erase --tag a --kind=":                               "--kind is empty",
		"erase --kind a":                                      "exactly one of --tag and --tenant",
		"erase --tag a --tenant b":                            "exactly one of --tag and --tenant",
		"pause a --tenant b":                                  "--tenant needs a KEY",
		"cancel a k --tenant b --no-wait":                     "with no KEY",
		"cancel a k --tenant b --tag c":                       "cannot go with a KEY",
		"erase a --tenant b":                                  "KEY is missing",
		"cancel a --tenant b":                                 "KEY is missing",
		"erase a":                                             "takes KIND and KEY",
		"erase a k --dry-run":                                 "cannot go with a KEY",
		"schedule a k --after 1m --tag a --tag=":              "--tag is empty",
		"schedule a k --after 1m --tag \xff":                  "not UTF-8",
		"schedule a k --after 1m --tenant=":                   "--tenant is empty",
		"retry --state failed,retrying":                       "--state retrying needs --now",
		"retry --state waiting":                               "failed, compensation_failed",
		"retry --state retrying":                              "needs --now",
		"schedule a k --cron @daily --every 1h":               "one of --cron, --rrule and --every",
		"schedule a k --cron @daily --after 1h":               "--after is for a single action",
		"schedule a k --cron @daily --mode add":               "--mode is for a single action",
		"schedule a k --cron @daily --tz Local":               "zone's name",
		"schedule a k --every 1mo --tz Local":                 "zone's name",
		"schedule a k --every 0s":                             "not a positive duration",
		"schedule a k --after 1h --jitter 1m":                 "--jitter is for a series",
		"update a k":                                          "give --payload",
		"pause a k more":                                      "takes KIND, or KIND and KEY",
		"preview":                                             "one of --cron, --rrule and --every",
		"preview --every 1h --count 1001":                     "count",
		"list --limit 1001":                                   "--all",
		"completion bsh":                                      "takes one of bash, fish, powershell, zsh",
		"import":                                              "takes FILE",
		"stats --server http://me:hunter2@" + watched.URL[7:]: "UNLESS_TOKEN",
	} {
		p := launch(t, []string{"UNLESS_SERVER=" + watched.URL}, "", strings.Fields(line)...).expect(2, want, "--help")
		if lacks(t, p.output(), "hunter2"); p.stdout.String() != "" {
			t.Errorf("%s printed %s", line, p.stdout.String())
		}
	}
}

func TestConnectionErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	away := refusingAddress(t)
	launch(t, nil, "", "stats", "--server", away).expect(1, "cannot reach the server at http://"+away, "unless serve")
	launch(t, nil, "", "watch", "--server", away).expect(1, "cannot reach the server")
	launch(t, nil, "", "stats", "--server", answering(t, http.StatusOK)).expect(1, "not from an Unless server", "--server")
	hangsUp := handle(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }).URL
	launch(t, nil, "", "schedule", "a", "k", "--after", "1m", "--server", hangsUp).expect(1, "safe to repeat the command with --id")
	launch(t, nil, "", "cancel", "--server", hangsUp, "--", "a", "-k 1").expect(1, "unless show --server "+hangsUp+" -- a '-k 1'")
}

func TestBulkCommands(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval", "--webhook", "gone="+answering(t, http.StatusGone))
	type report struct {
		Results  []wire.Result
		Outcomes exit.Tally
	}
	outcomes := func(line string, code int, want string) {
		t.Helper()
		got := decoded[report](s.run(strings.Fields(line + " --json")...).expect(code))
		if got.Outcomes.String() != want || (len(got.Results) == 0) != (want == "") {
			t.Errorf("%s: got %s in %d results, want %s", line, got.Outcomes, len(got.Results), want)
		}
	}
	rows := "kind,key,after\nlaunch,autumn-1,1h\nother,spring-1,1h\nlaunch,overdue,0s\ngone,a-1,0s\ngone,a-2,0s\ngone,b-1,0s\ngone,a-1,1h\n"
	for i := range wire.MaxPageSize + 5 {
		rows += fmt.Sprintf("launch,spring-%d,1h\n", i)
	}
	s.pipe(rows, "import", "-").expect(0, "1012 scheduled")

	s.run("cancel", "launch", "--key-prefix", "spring-100", "--dry-run").expect(0, "matched: launch spring-1004 is waiting", "6 actions matched")
	outcomes("cancel --kind launch --key-prefix spring-", 0, "1005 cancelled")
	outcomes("cancel --kind launch --key-prefix spring-", 3, "")
	outcomes("cancel --kind launch", 3, "1 cancelled, 1 too_late")
	s.run("cancel", "--kind", "launch").expect(3, "1 left", "add --force")
	s.awaitState("other", "spring-1", action.StateWaiting)

	awaitFailed := func() {
		testkit.Eventually(t, "three have failed", func() bool {
			_, page := s.request(http.MethodGet, "/v1/actions?state=failed", "")
			return strings.Count(page, `"state":"failed"`) == 3
		})
	}
	awaitFailed()
	outcomes("retry --state failed --dry-run", 0, "3 matched")
	s.run("retry", "--kind", "gone", "--key-prefix", "a-").expect(0, "2 actions: 2 retried")
	awaitFailed()
	outcomes("cancel --kind gone --state failed --force", 0, "3 stopping")
	s.awaitState("gone", "a-1", action.StateWaiting)
}

func TestAnIndexThatIsBehindIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	behind := handle(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Accept"))
		fmt.Fprint(w, `{"type":"end","id":"run","catching_up":true}`)
	})
	launch(t, nil, "", "retry", "--kind", "a", "--server", behind.URL).expect(1, "may have been missed")
	lacks(t, launch(t, nil, "", "stats", "--server", behind.URL).expect(0, "catching up", "/healthz").output(), "no actions")
}

func TestUsersTextStaysTextInATerminal(t *testing.T) {
	t.Parallel()
	const text = "x\x1b[2J\u009b\u202e\rx"
	s := serve(t, nil, "--sync", "interval")
	var output string
	for _, args := range [][]string{
		{"schedule", "a", text, "--after", "1h", "--id", text, "--payload", "\"\u009b\u202e\\u001b\"\r"},
		{"list"}, {"cancel", "--kind", "a", "--dry-run"}, {"cancel", "a", text, "--reason", text},
		{"show", "a", text}, {"watch", "--from-start", "--limit", "2"},
		{"schedule", "b", text, "--every", "1h"}, {"series"}, {"skip", "b", text}, {"pause", "b", text}, {"cancel", "--kind", "b"},
	} {
		s.awaitIndex()
		output += s.run(args...).expect(0, `x\x1b[2J\u009b\u202e\rx`).output()
	}
	shown := s.run("show", "a", text, "--json").expect(0)
	if got := decoded[wire.Timeline](shown).Actions[0].Key; got != text {
		t.Errorf("JSON has the key %q", got)
	}
	output += shown.output() + s.run("retry", "a", text).expect(3).output() + s.run("show", "--"+text).expect(2).output()
	output += s.pipe("key,after\n\""+text+"\",1h", "import", "-", "--kind", "a", "--dry-run").expect(0).output()
	output += s.run("__complete", "show", "a", "x").expect(0).output()
	lacks(t, output, "\x1b", "\u009b", "\u202e", "\r")
}

func TestWatchMissesNothingWhenTheConnectionBreaks(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	forward := httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(s.url))(t))
	forward.Transport = &http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: time.Minute}
	proxy := handle(t, forward.ServeHTTP)
	watching := s.run("watch", "a", "--json", "--server", proxy.URL)
	watching.await("Watching")
	s.post("schedule", `{"kind":"a","key":"before","after":"1h"}`, action.Scheduled)
	watching.await("before")

	proxy.CloseClientConnections()
	s.post("schedule", `{"kind":"b","key":"other kind","after":"1h"}`, action.Scheduled)
	s.post("schedule", `{"kind":"a","key":"during","after":"1h"}`, action.Scheduled)
	watching.await("during")
	if lines := watching.signal(syscall.SIGINT).expect(0, "Reconnecting").stdout.String(); strings.Count(lines, "\n") != 2 {
		t.Errorf("got %s", lines)
	}
}
