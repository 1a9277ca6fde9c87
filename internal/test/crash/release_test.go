//go:build release && unix

package crash

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

const (
	// oldRelease is the last release that removed history record by record.
	oldRelease = "3a5ca4f"
	// format2Release is the last release that wrote JSON.
	format2Release = "ade1980"
	checkout       = "../../.."
)

const nodeMain = `package main

import (
	"context"

	"github.com/unless/unless/scheduler"
)

func main() { serveNode(context.Background(), readNodeConfig(), scheduler.New) }
`

func command(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	if printed, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, printed)
	}
}

// oldSource needs the git history, which a shallow clone lacks.
func oldSource(t *testing.T, release string) (dir string) {
	t.Helper()
	dir, archive := t.TempDir(), filepath.Join(t.TempDir(), "source.tar")
	command(t, checkout, "git", "archive", "--output", archive, release)
	command(t, dir, "tar", "-xf", archive)
	return dir
}

func build(t *testing.T, source, pkg string) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), "program")
	command(t, source, "go", "build", "-buildvcs=false", "-o", program, pkg)
	return program
}

// buildOldNode builds this package's node against an earlier release.
func buildOldNode(t *testing.T, release string) (program string) {
	t.Helper()
	source := oldSource(t, release)
	node := bytes.Replace(testkit.Must(os.ReadFile("node_test.go"))(t), []byte("package crash"), []byte("package main"), 1)
	testkit.Check(t, os.Mkdir(filepath.Join(source, "node"), 0o700))
	testkit.Check(t, os.WriteFile(filepath.Join(source, "node", "node.go"), node, 0o600))
	testkit.Check(t, os.WriteFile(filepath.Join(source, "node", "main.go"), []byte(nodeMain), 0o600))
	return build(t, source, "./node")
}
