//go:build power && linux

package power

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
)

// isolatedVariable is set in the process that runs the tests.
const isolatedVariable = "UNLESS_TEST_ISOLATED"

func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(nodeVariable) != "":
		err = serveNode()
	case os.Getenv(isolatedVariable) != "":
		os.Exit(m.Run())
	default:
		err = runIsolated()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// runIsolated runs the tests in a mount namespace and a folder of their own. However they end,
// even by a timeout or a signal, the kernel then drops their mounts and frees their loop devices.
func runIsolated() error {
	if os.Geteuid() != 0 {
		return errors.New("the power test mounts file systems, so it needs root")
	}
	dir, err := os.MkdirTemp("", "unless-power-")
	if err != nil {
		return err
	}
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Env = append(os.Environ(), isolatedVariable+"=1", "TMPDIR="+dir)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}

	// This process outlives the tests, to remove their images.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	if err := tests.Start(); err != nil {
		return errors.Join(fmt.Errorf("make a mount namespace: %w", err), os.Remove(dir))
	}
	go func() {
		_ = tests.Process.Signal(<-signals) // It fails only if the tests have ended.
	}()
	return errors.Join(tests.Wait(), os.RemoveAll(dir))
}
