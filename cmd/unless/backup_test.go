//go:build unix

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "nightly")
	old := serve(t, nil)
	old.do("schedule k a --after 0s", 0)
	old.do("backup "+file+" --progress always", 0, "saved: "+file, "with 1 record", "backing up")
	old.do("backup "+file+" --wait 5s", 2, "--wait needs --final")
	old.do("backup "+writeFile(t, "letter", "Dear reader"), 1, "is not a backup")

	args := []string{"--data", t.TempDir(), "--restore", file, "--webhook", "k=" + answering(t, http.StatusOK)}
	s := serve(t, nil, args...)
	const held = "repeat the cancels, erases and schedules that were given since"
	s.await(held)
	s.do("stats", 0, held)
	status, health := s.request(http.MethodGet, "/healthz", "")
	contains(t, http.StatusText(status)+health, "Service Unavailable", held)
	s.do("show k a", 0, "waiting")
	s.do("repair", 0)
	s.awaitState("k", "a", action.StateCompleted)
	s.signal(syscall.SIGTERM).expect(0)

	s = serve(t, nil, args...)
	s.await("restored already")
	s.awaitState("k", "a", action.StateCompleted)
	s.signal(syscall.SIGTERM).expect(0)
	old.do("backup "+file, 0)
	launchServer(t, nil, args...).expect(1, "already has other data", "Nothing was changed")
}

func TestAFinalBackupClosesTheServerAcrossRestarts(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "move")
	url, deliveries := receiver(t)
	args := []string{"--data", t.TempDir(), "--webhook", "k=" + url}
	s := serve(t, nil, args...)
	s.do("schedule k a --after 0s", 0)
	running := testkit.Receive(t, deliveries)

	interrupted := s.run("backup", "--final", file)
	interrupted.await("waiting for 1 running handler")
	interrupted.signal(syscall.SIGINT).expect(1, "interrupted", "may be closed", "unless repair")
	if left := testkit.Must(os.ReadDir(filepath.Dir(file)))(t); len(left) > 0 {
		t.Fatalf("it has left %v", left)
	}
	final := s.run("backup", "--final", file)
	final.await("waiting for 1 running handler")
	running.reply(http.StatusOK)
	final.expect(0, "with 3 records", "--restore "+file)

	s.signal(syscall.SIGKILL).expect(-1)
	s = serve(t, nil, args...)
	status, answer := s.request(http.MethodPost, "/v1/cancel", `{"kind":"k","key":"a"}`)
	contains(t, http.StatusText(status)+answer, "Service Unavailable", `"unavailable"`, "closed by a final backup")
	lacks(t, s.do("cancel k a", 1, "unless repair").output(), "Try again")
	s.do("stats", 0, "a final backup began")
	s.awaitStatus("/readyz", http.StatusServiceUnavailable)
	s.do("repair", 0)
	s.awaitStatus("/readyz", http.StatusOK)
	s.do("schedule k b --after 1h", 0)
}

func TestABackupThatIsCutShortLeavesNoFile(t *testing.T) {
	t.Parallel()
	_, whole := serve(t, nil).request(http.MethodPost, "/v1/backup", "{}")
	// This stands for a proxy that ends its answer cleanly, though the server's was cut.
	proxy := handle(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", wire.BackupType)
		_, _ = w.Write([]byte(whole[:len(whole)-1]))
	})
	dir := t.TempDir()
	launch(t, nil, "", "backup", filepath.Join(dir, "b"), "--server", proxy.URL).expect(1, "no backup was saved", "cut short")
	if left := testkit.Must(os.ReadDir(dir))(t); len(left) > 0 {
		t.Fatalf("it has left %v", left)
	}
}

func TestAMoveToANATSServerAndBack(t *testing.T) {
	t.Parallel()
	there, back := filepath.Join(t.TempDir(), "there"), filepath.Join(t.TempDir(), "back")
	old := serve(t, nil)
	old.do("schedule k a --after 1h", 0)
	old.run("backup", "--final", there).expect(0)

	onNATS := serve(t, nil, "--nats", startNATS(t, &natsserver.Options{}), "--restore", there)
	onNATS.do("schedule k b --after 1h", 0)
	onNATS.run("backup", "--final", back).expect(0)

	again := serve(t, nil, "--restore", back)
	again.do("cancel k a", 0, "cancelled")
	again.do("cancel k b", 0, "cancelled")
	again.awaitStatus("/healthz", http.StatusOK)
}
