//go:build deploy && linux

package deploy_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Volumes     []struct{ Type, Source, Target string }
	Healthcheck struct{ Test []string }
}

// renderCompose works on a copy, so that no .env of the checkout counts.
func renderCompose(t *testing.T, dotEnv string) (composeService, error) {
	t.Helper()
	folder := t.TempDir()
	testkit.Check(t, os.CopyFS(filepath.Join(folder, "config"), os.DirFS("config")))
	file := filepath.Join(folder, "compose.yaml")
	testkit.Check(t, os.WriteFile(file, []byte(readFile(t, "compose.yaml")), 0o600))
	testkit.Check(t, os.WriteFile(filepath.Join(folder, ".env"), []byte(dotEnv), 0o600))
	printed, err := tool(t, nil, "docker-compose", "--file", file, "config", "--format", "json")
	if err != nil {
		return composeService{}, err
	}
	var project struct{ Services map[string]composeService }
	testkit.Check(t, json.Unmarshal([]byte(printed), &project))
	return project.Services["unless"], nil
}

func TestCompose(t *testing.T) {
	t.Parallel()
	_, err := renderCompose(t, "")
	wantRefusal(t, err, "UNLESS_TOKEN")
	restoring := testkit.Must(renderCompose(t, "UNLESS_TOKEN="+token+"\nUNLESS_RESTORE=old.backup"))(t)
	if !slices.Contains(restoring.Command, "--restore=/etc/unless/old.backup") {
		t.Errorf("the command is %q", restoring.Command)
	}

	service := testkit.Must(renderCompose(t, "UNLESS_TOKEN="+token))(t)
	m, _ := fromImage(t)
	m.folder("/tmp", 0, 0, 0o777|fs.ModeSticky)
	for name, value := range service.Environment {
		m.env = append(m.env, name+"="+value)
	}
	for _, volume := range service.Volumes {
		if volume.Type == "bind" {
			m.write(volume.Target+"/unless.toml", readFile(t, volume.Source+"/unless.toml")+kindConfig)
		}
	}
	m.start(service.Command...)
	m.awaitOK("/readyz")
	m.runsAnAction()
	if check := service.Healthcheck.Test; check[1] != m.program {
		t.Errorf("the health check is %q", check)
	}
	m.run(service.Healthcheck.Test[2:]...)
	m.stop()
}

func wantRefusal(t *testing.T, err error, message string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Fatalf("want a refusal with %q, got: %v", message, err)
	}
}
