package testdisk

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// isolatedVariable is set in the process that runs the tests. It holds the machine's own folder for temporary files.
const isolatedVariable = "UNLESS_TEST_ISOLATED"

func isIsolated() bool { return os.Getenv(isolatedVariable) != "" }

// LastingDir is a folder for temporary files that are to outlast the tests.
func LastingDir() string { return cmp.Or(os.Getenv(isolatedVariable), os.TempDir()) }

// Isolate is for TestMain. It starts this program again, in a mount namespace and a folder of its own, and calls
// runTests there. However the tests end, even by a timeout or a signal, the kernel then drops their mounts and
// frees their loop devices. Without root it only calls runTests, and those that need a disk fail.
func Isolate(runTests func()) error {
	if isIsolated() || os.Geteuid() != 0 {
		runTests()
		return nil
	}
	dir, err := os.MkdirTemp("", "unless-disks-")
	if err != nil {
		return err
	}
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Env = append(os.Environ(), isolatedVariable+"="+os.TempDir(), "TMPDIR="+dir)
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
