//go:build deploy && linux

package deploy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func TestUnit(t *testing.T) {
	t.Parallel()
	unit := readFile(t, "unless.service")
	setting := func(name string) string {
		return regexp.MustCompile(`(?m)^` + name + `=(.*)$`).FindStringSubmatch(unit)[1]
	}
	start := strings.Fields(strings.ReplaceAll(setting("ExecStart"), "$UNLESS_FLAGS", ""))

	// The check looks for the program on this machine. It prints its warnings, and does not fail for them.
	copied := filepath.Join(t.TempDir(), "unless.service")
	testkit.Check(t, os.WriteFile(copied, []byte(strings.ReplaceAll(unit, start[0], out+"/unless")), 0o644))
	printed := testkit.Must(tool(t, nil, "sh", "-c", `systemd-analyze verify "$0" 2>&1`, copied))(t)
	if strings.Contains(printed, "unless.service") {
		t.Error(printed)
	}
	testkit.Must(tool(t, nil, "systemd-analyze", "security", "--offline=true", "--threshold=20", copied))(t)

	guard := strings.ReplaceAll(setting("ExecStartPre"), "$$", "$")
	_, err := tool(t, nil, "sh", "-c", guard)
	wantRefusal(t, err, "exit status 1")
	testkit.Must(tool(t, []string{"UNLESS_TOKEN=" + token}, "sh", "-c", guard))(t)

	m := newMachine(t)
	m.user, m.program, m.env = 999, start[0], []string{"UNLESS_TOKEN=" + token}
	m.install(m.program)
	m.folder("/var/lib/"+setting("StateDirectory"), m.user, m.user, 0o700)
	m.write("/etc/ssl/certs/ca-certificates.crt", m.authority)
	m.write("/etc/unless/unless.toml", readFile(t, "config/unless.toml"))
	m.start(start[1:]...)
	m.awaitOK("/readyz")

	// The action runs only if the reload has added its kind.
	m.write("/etc/unless/unless.toml", kindConfig)
	testkit.Must(tool(t, []string{"MAINPID=" + strconv.Itoa(m.server.Process.Pid)}, "sh", "-c", setting("ExecReload")))(t)
	m.runsAnAction()
	m.stop()
}
