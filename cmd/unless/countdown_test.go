//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func TestACountdownIsPausedByCommandsAndRulesAndSurvivesAnExport(t *testing.T) {
	t.Parallel()
	const rules = "[[kinds.close.on]]\nevent = 'paying'\ndo = 'pause'\nkey = '{data.order}'\nfor = '2h'\n" +
		"[[kinds.close.on]]\nevent = 'declined'\ndo = 'resume'\nkey = '{data.order}'\n"
	event := func(name string) string {
		return `{"specversion":"1.0","id":"1","source":"/shop","type":"` + name + `","data":{"order":"a"}}`
	}
	s := serveConfigured(t, rules, "--sync", "interval")
	s.do("schedule close a --at 2047-01-01T00:00Z", 0, "scheduled")
	s.do("pause close a", 1, "is needed")
	s.do("pause close --for 1h", 2, "needs a KEY")
	s.do("pause close nobody --for 1h", 3, "registered", "remembered")
	s.do("pause close a --for 1h", 0, "paused: close a is waiting, due 2047-01-01T01:00:00Z", "unless resume close a")
	s.do("show close a", 0, "waiting (paused)", "paused until", "pause for 1h")

	to := serve(t, nil, "--sync", "interval")
	file := filepath.Join(t.TempDir(), "export.jsonl")
	testkit.Check(t, os.WriteFile(file, []byte(s.run("export").expect(0).stdout.String()), 0o600))
	to.run("import", file).expect(0)
	to.do("show close a", 0, "waiting (paused), due 2047-01-01T01:00:00Z")
	to.do("resume close a", 0, "resumed: close a is waiting, due 2047-01-01T00:0")

	contains(t, s.ingest(event("declined")), "resumed")
	contains(t, s.ingest(event("paying")), "paused")
	if due := s.timeline("close", "a").Actions[0].DueAt.String(); !strings.HasPrefix(due, "2047-01-01 02:0") {
		t.Errorf("it is due at %s", due)
	}
}
