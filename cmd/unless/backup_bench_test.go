//go:build unix

package main

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var backupMB = flag.Int("backup-mb", 200, "the size of the log in BenchmarkBackupMemory")

// fillFolder makes a data folder with far actions, whose payloads are large and do not compress.
func fillFolder(t testing.TB, dir string, megabytes int) (keys int) {
	// A payload is stored in base64.
	const payloadBytes, storedBytes, atOnce = 48_000, 64_000, 100
	broker := testkit.Broker(t, embedded.Config{Dir: dir})
	kind := testkit.Must(scheduler.Define[[]byte](testkit.Scheduler(t, broker.JetStream(), scheduler.Config{}), "k"))(t)
	random := rand.NewChaCha8([32]byte{})
	for keys*storedBytes < megabytes*1_000_000 {
		items := make([]scheduler.Item[[]byte], atOnce)
		for i := range items {
			payload := make([]byte, payloadBytes)
			_, _ = random.Read(payload)
			items[i] = scheduler.Item[[]byte]{Key: fmt.Sprint("key-", keys), Payload: payload, When: scheduler.After(24 * time.Hour)}
			keys++
		}
		testkit.Must(kind.ScheduleMany(t.Context(), items))(t)
	}
	testkit.Check(t, broker.Close())
	return keys
}

// BenchmarkBackupMemory reports the peak resident memory of the server and the command during a backup,
// and of a server from its start to the end of its restore. Both servers run the embedded broker.
func BenchmarkBackupMemory(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("it reads /proc")
	}
	data, file := b.TempDir(), filepath.Join(b.TempDir(), "backup")
	fillFolder(b, data, *backupMB)

	server, url := startMeasured(b, "--data", data)
	// The first read of the log is no part of the backup.
	for stats := []byte(nil); !strings.Contains(string(stats), `"catching_up":false`); time.Sleep(time.Second) {
		stats = testkit.Must(exec.CommandContext(b.Context(), binary, "stats", "--json", "--server", url).Output())(b)
	}
	testkit.Check(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", server.Process.Pid), []byte("5"), 0))
	command := exec.CommandContext(b.Context(), binary, "backup", file, "--server", url)
	began := time.Now()
	testkit.Check(b, command.Start())
	var commandPeak float64
	for peak := peakMB(command); peak > 0; peak = peakMB(command) {
		commandPeak = peak
		time.Sleep(10 * time.Millisecond)
	}
	testkit.Check(b, command.Wait())
	b.ReportMetric(time.Since(began).Seconds(), "backup-s")
	b.ReportMetric(commandPeak, "command-MB")
	b.ReportMetric(peakMB(server), "backup-MB")
	b.ReportMetric(float64(testkit.Must(os.Stat(file))(b).Size())/1e6, "file-MB")
	stopMeasured(b, server)
	testkit.Check(b, os.RemoveAll(data))

	began = time.Now()
	server, _ = startMeasured(b, "--data", data, "--restore", file)
	b.ReportMetric(peakMB(server), "restore-MB")
	b.ReportMetric(time.Since(began).Seconds(), "restore-s")
	stopMeasured(b, server)
}

func startMeasured(b *testing.B, args ...string) (server *exec.Cmd, url string) {
	server = exec.CommandContext(b.Context(), binary, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	out := testkit.Must(server.StdoutPipe())(b)
	testkit.Check(b, server.Start())
	line := testkit.Must(bufio.NewReader(out).ReadString('\n'))(b)
	return server, strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

func stopMeasured(b *testing.B, server *exec.Cmd) {
	testkit.Check(b, server.Process.Signal(syscall.SIGTERM))
	testkit.Check(b, server.Wait())
}

// peakMB returns 0 for a process that has ended.
func peakMB(cmd *exec.Cmd) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(peak, &kibibytes)
	return kibibytes * 1024 / 1e6
}
