//go:build deploy && linux

// Package deploy_test runs what the files in this folder would run, without a container engine or systemd.
package deploy_test

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

const token = "a-token-that-is-only-for-this-test"

// out stands for the folder /out of the Dockerfile's first stage.
var out string

func TestMain(m *testing.M) {
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Println(err)
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	out, err = os.MkdirTemp("", "unless-image-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(out)
	dockerfile, err := os.ReadFile("Dockerfile")
	if err != nil {
		return 1, err
	}
	for _, run := range regexp.MustCompile(`(?m)^RUN (.*/out/.*)$`).FindAllStringSubmatch(string(dockerfile), -1) {
		cmd := exec.Command("sh", "-c", strings.ReplaceAll(run[1], "/out/", out+"/"))
		cmd.Dir = ".."
		if printed, err := cmd.CombinedOutput(); err != nil {
			return 1, fmt.Errorf("%s: %w\n%s", run[1], err, printed)
		}
	}
	return m.Run(), nil
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	return string(testkit.Must(os.ReadFile(path))(t))
}

// fromImage returns a machine whose root has only what the Dockerfile's last stage copies, and the image's CMD.
func fromImage(t *testing.T) (m *machine, args []string) {
	t.Helper()
	m = newMachine(t)
	_, stage, _ := strings.Cut(readFile(t, "Dockerfile"), "\nFROM scratch\n")
	for line := range strings.Lines(stage) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch instruction {
		case "COPY":
			m.copy(strings.Fields(rest))
		case "USER":
			user, _, _ := strings.Cut(rest, ":")
			m.user = testkit.Must(strconv.Atoi(user))(t)
		case "ENV":
			m.env = append(m.env, rest)
		case "ENTRYPOINT":
			var entrypoint []string
			testkit.Check(t, json.Unmarshal([]byte(rest), &entrypoint))
			m.program = entrypoint[0]
		case "CMD":
			testkit.Check(t, json.Unmarshal([]byte(rest), &args))
		case "#", "", "VOLUME", "EXPOSE":
		default:
			t.Fatalf("this test does not know the instruction %s", instruction)
		}
	}
	return m, args
}

func (m *machine) copy(words []string) {
	from, to := words[len(words)-2], words[len(words)-1]
	switch from {
	case "/out/unless":
		m.install(to)
	case "/out/empty":
		var user, group int
		_, _ = fmt.Sscanf(words[1], "--chown=%d:%d", &user, &group) // Without the flag it is root's.
		m.folder(to, user, group, 0o755)
	case "/etc/ssl/certs/ca-certificates.crt":
		m.write(to, m.authority)
	default:
		m.t.Fatalf("this test does not know the file %s", from)
	}
}

func TestImage(t *testing.T) {
	t.Parallel()
	program := testkit.Must(elf.Open(filepath.Join(out, "unless")))(t)
	defer program.Close()
	if libraries := testkit.Must(program.ImportedLibraries())(t); len(libraries) > 0 {
		t.Fatalf("the program needs %v", libraries)
	}
	m, args := fromImage(t)
	if m.user == 0 {
		t.Fatal("the image runs as root")
	}
	m.refuses("needs a token", args...)
	m.env = append(m.env, "UNLESS_TOKEN="+token)
	m.start(append(args, "--webhook=expire="+webhook)...)
	m.awaitOK("/readyz")
	m.runsAnAction()
	m.stop()
}
