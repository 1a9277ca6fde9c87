//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

var printedCommand = regexp.MustCompile(`(?m)(?:run|add --force): (unless .*)$`)

// follow gives bash the one printed command that begins with a word. The shell has the token, but does not know the server.
func (s *instance) follow(told *process, word string, code int, texts ...string) *process {
	s.t.Helper()
	s.awaitIndex()
	for _, found := range printedCommand.FindAllStringSubmatch(told.output(), -1) {
		if strings.HasPrefix(found[1], "unless "+word+" ") {
			env := []string{"PATH=" + filepath.Dir(binary), "LC_ALL=C.UTF-8", "UNLESS_SERVER=" + refusingAddress(s.t), "UNLESS_TOKEN=" + s.token}
			return launchProgram(s.t, lookPath(s.t, "bash"), env, "", "--norc", "-c", found[1]).expect(code, texts...)
		}
	}
	s.t.Fatalf("no %s command is in:\n%s", word, told.output())
	return nil
}

func lookPath(t *testing.T, program string) string {
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skip(err)
	}
	return path
}

// on runs a line of words about a key that may be anything.
func (s *instance) on(kind, key, line string, code int, texts ...string) *process {
	s.t.Helper()
	return s.run(append(strings.Fields(line), "--", kind, key)...).expect(code, texts...)
}

func TestPrintedCommandsWorkInAShell(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"quotes": `it's "a" $KEY; *`, "dash": "--force\tit's"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook, deliveries := receiver(t)
			slow := writeFile(t, "unless.toml", "[kinds.flaky]\nwebhook = \""+handle(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "3000")
				w.WriteHeader(http.StatusServiceUnavailable)
			}).URL+"\"\n")
			s := serve(t, []string{"UNLESS_TOKEN=hunter2"}, "--sync", "interval", "--config", slow,
				"--webhook", "held="+hook, "--webhook", "gone="+answering(t, http.StatusGone))
			s.token = "hunter2"

			paused := s.do("pause held", 0)
			lacks(t, paused.output(), "hunter2")
			s.follow(paused, "resume", 0, "resumed: held")
			s.do("pause held", 0)
			s.follow(s.do("stats", 0), "resume", 0, "resumed: held")
			s.do("pause held", 0)
			for _, line := range []string{"cancel", "reschedule --after 1h"} {
				s.on("held", key, "schedule --after 0s", 0, "held is paused")
				s.follow(s.on("held", key, line, 3, "too_late", "can still be stopped"), "cancel", 0, "cancelled: ")
			}
			s.follow(s.on("held", key, "schedule --after 0s", 0), "resume", 0, "resumed: held")
			testkit.Receive(t, deliveries)
			s.follow(s.on("held", key, "update --payload 1", 3), "show", 0, "TaskStarted")
			s.on("held", key, "cancel", 3, "It is running", "may have arrived")
			s.follow(s.on("held", key, "erase", 3), "cancel", 0, "stopping: ", "may have arrived")
			s.awaitState("held", key, action.StateAborted)

			s.on("flaky", key, "schedule --after 0s", 0)
			s.awaitState("flaky", key, action.StateRetrying)
			s.follow(s.on("flaky", key, "retry", 3), "retry", 0, "retried: ")
			testkit.Eventually(t, "it has snoozed again", func() bool {
				events := s.timeline("flaky", key).Events
				return len(events) > 4 && events[len(events)-1].Type == action.TaskDeferred
			})
			s.follow(s.on("flaky", key, "cancel", 3, "can still be stopped"), "cancel", 0, "is aborted")

			s.on("gone", key, "schedule --after 0s", 0)
			s.awaitState("gone", key, action.StateFailed)
			s.follow(s.run("cancel", "gone", "--key-prefix", key, "--state", "failed").expect(3), "cancel", 0, "1 stopped")

			s.run("schedule", "--after", "1h", "--id", "old", "--", "idle", key).expect(0, "No process handles the kind idle")
			s.run("schedule", "--after", "2h", "--id", key, "--", "idle", key).expect(0, "replaced: ")
			s.follow(s.on("idle", key, "reschedule --id old --after 3h", 3, "may have replaced it"), "show", 0, "#2 waiting", "No process handles idle")
			s.follow(s.on("idle", key, "cancel --id old", 0, "will still run"), "cancel", 0, "cancelled: ")
			s.awaitState("idle", key, action.StateCancelled)
			s.follow(s.do("list idle --limit 1", 0, " old"), "list", 0, "it's")
			s.follow(s.on("idle", key, "schedule --after 1h --id old", 0, "overtook"), "show", 0, "History")
			s.follow(s.on("idle", key+"?", "show", 3), "list", 0, "cancelled")
			s.on("idle", key, "schedule --after 4h", 0)
			s.on("idle", key, "schedule --after 5h --mode add", 0)
			s.follow(s.on("idle", key, "reschedule --after 1h", 1, "Give --id"), "show", 0, "#4 waiting")

			s.follow(s.on("report", key, "pause", 3), "series", 0, "No series matches")
			s.follow(s.on("report", key, "skip", 3), "show", 3, "not_found")
			s.on("report", key, "schedule --every 1h", 0, "No process handles the kind report")
			s.follow(s.on("report", key, "pause", 0), "resume", 0, "resumed")
			s.on("report", key, "pause", 0)
			s.follow(s.on("report", key, "schedule --every 2h", 0, "stays paused"), "resume", 0, "resumed")
			occurrences := s.timeline("report", key).Actions
			s.follow(s.on("report", key, "cancel --id "+occurrences[len(occurrences)-1].ID, 0), "cancel", 0, "ended: the series")

			s.follow(s.do("pause-cleaning --for 1h", 0), "pause-cleaning", 0, "resumed: cleaning")
			s.follow(s.do("pause typo", 3), "stats", 0, "BACKLOG")
			s.do("schedule idle tagged --after 1h --tag some", 0)
			if started := s.do("erase --tag some --no-wait", 0); strings.Contains(started.output(), "running: ") {
				s.follow(started, "operation", 0, "done: ")
			}
		})
	}
}

func TestAdviceAfterAnUnknownOutcomeNamesOnlyFlagsThatWork(t *testing.T) {
	t.Parallel()
	unsure := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusGatewayTimeout)
		fmt.Fprint(w, `{"code":"unknown_outcome","detail":"no answer","id":"made","issued_at":"2026-01-01T00:00:00Z"}`)
	})
	for line, want := range map[string]string{
		"schedule a k --after 1h":   "with --issued-at 2026-01-01T00:00:00Z --id made.",
		"schedule a k --every 1h":   "with --issued-at 2026-01-01T00:00:00Z.",
		"reschedule a k --after 1h": "run: unless show a k",
		"erase a k":                 "with --issued-at 2026-01-01T00:00:00Z.",
	} {
		launch(t, []string{"UNLESS_SERVER=" + unsure.URL}, "", strings.Fields(line)...).expect(1, want)
	}
}

// typed runs a command on a terminal, with a reply ready for it.
func (s *instance) typed(reply, line string) *process {
	s.t.Helper()
	if _, err := os.Stat("/proc/self"); err != nil {
		s.t.Skip("the flags of script are those of Linux")
	}
	return launchProgram(s.t, lookPath(s.t, "script"), s.env, reply+"\n", "-qec", binary+" "+line, os.DevNull)
}

func TestAMoveIntoThePastAsksOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	const move, warning = " --at 2020-01-01T09:00 --tz Europe/Berlin", "Warning: 2020-01-01T08:00:00Z"
	for _, key := range []string{"script", "person", "sure"} {
		lacks(t, s.do("schedule a "+key+" --after 1h", 0).output(), "Warning")
	}
	lacks(t, s.do("reschedule a script"+move, 0, warning, "rescheduled").output(), "Go ahead?")
	lacks(t, s.typed("", "reschedule a person --at 2099-01-01T00:00Z").expect(0).output(), "Warning", "Go ahead?")
	s.typed("", "reschedule a person"+move).expect(1, warning, "Go ahead?", "nothing was changed")
	s.do("show a person", 0, "waiting, due 2099")
	s.typed("y", "reschedule a person"+move).expect(0, "Go ahead?", "rescheduled")
	lacks(t, s.typed("", "reschedule a sure --yes"+move).expect(0, warning).output(), "Go ahead?")
}
