package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const installHint = "on Debian: apt-get install postgresql redis-server"

// lab starts servers on loopback, and stops all that a trial has started.
type lab struct {
	// dir has the programs that were built, and the servers' folders.
	dir      string
	cleanups []func()
}

// syncMode is a nats-server's sync_interval.
type syncMode string

const (
	syncInterval syncMode = "1s"
	syncAlways   syncMode = "always"
)

// process is a server that the lab has started.
type process struct {
	cmd    *exec.Cmd
	addr   string
	dir    string
	exited chan struct{}
}

func newLab(ctx context.Context) (*lab, error) {
	dir, err := os.MkdirTemp("", "unless-bench")
	if err != nil {
		return nil, err
	}
	l := &lab{dir: dir}
	err = errors.Join(
		os.Chmod(dir, 0o755), // PostgreSQL may have to run as another user.
		output(exec.CommandContext(ctx, "go", "build", "-o", l.program("nats-server"), "github.com/nats-io/nats-server/v2")),
		// The program is built in its own module, as a user gets it.
		output(exec.CommandContext(ctx, "go", "-C", "..", "build", "-o", l.program("unless"), "./cmd/unless")),
	)
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) program(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) onClear(cleanup func()) { l.cleanups = append(l.cleanups, cleanup) }

// background runs a job until the trial ends.
func (l *lab) background(ctx context.Context, job func(context.Context) error) {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := job(ctx); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
		}
	}()
	l.onClear(func() {
		stop()
		<-stopped
	})
}

// clear ends a trial, and leaves no unwritten data for the next to pay for.
func (l *lab) clear() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
	l.cleanups = nil
	syscall.Sync()
}

func (l *lab) close() {
	l.clear()
	_ = os.RemoveAll(l.dir)
}

func (l *lab) folder() (string, error) {
	dir, err := os.MkdirTemp(l.dir, "data")
	if err == nil {
		l.onClear(func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

func (l *lab) startNATS(ctx context.Context, sync syncMode) (*process, error) {
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	return l.startNATSOn(ctx, dir, sync)
}

func (l *lab) startNATSOn(ctx context.Context, dir string, sync syncMode, moreConfig ...string) (*process, error) {
	config := filepath.Join(dir, "nats.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "jetstream { store_dir: %q, sync_interval: %q }\n%s\n", dir, sync, strings.Join(moreConfig, "\n")), 0o600); err != nil {
		return nil, err
	}
	return l.start(ctx, dir, syscall.SIGKILL, func(port string) *exec.Cmd {
		return exec.Command(l.program("nats-server"), "-c", config, "-a", "127.0.0.1", "-p", port)
	})
}

func (l *lab) startRedis(ctx context.Context) (*process, error) {
	if _, err := exec.LookPath("redis-server"); err != nil {
		return nil, fmt.Errorf("%w; %s", err, installHint)
	}
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	return l.start(ctx, dir, syscall.SIGTERM, func(port string) *exec.Cmd {
		return exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", dir,
			"--appendonly", "yes", "--save", "", "--appendfsync", "always")
	})
}

func (l *lab) startPostgres(ctx context.Context) (*process, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("PostgreSQL's initdb was not found; %s", installHint)
	}
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	owner, err := unprivileged(dir)
	if err != nil {
		return nil, err
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(filepath.Dir(found[len(found)-1]), program), append([]string{"-D", dir}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	if err := output(command("initdb", "-U", "bench", "-A", "trust", "--no-sync", "--no-locale")); err != nil {
		return nil, err
	}
	syscall.Sync()
	return l.start(ctx, dir, syscall.SIGQUIT, func(port string) *exec.Cmd {
		return command("postgres", "-h", "127.0.0.1", "-p", port, "-k", dir,
			"-c", "shared_buffers=512MB", "-c", "max_wal_size=4GB", "-c", "synchronous_commit=on")
	})
}

// unprivileged gives the folder to the user nobody if this is root, as which PostgreSQL refuses to run.
func unprivileged(dir string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

func (l *lab) start(ctx context.Context, dir string, stop syscall.Signal, command func(port string) *exec.Cmd) (*process, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &process{addr: listener.Addr().String(), dir: dir, exited: make(chan struct{})}
	_, port, _ := net.SplitHostPort(p.addr)
	p.cmd = command(port)
	if err := errors.Join(listener.Close(), p.cmd.Start()); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	l.onClear(func() { p.stop(stop) })
	return p, until(ctx, func() error {
		conn, err := net.Dial("tcp", p.addr)
		if err != nil {
			return fmt.Errorf("%s does not listen: %w", p.cmd.Path, err)
		}
		return conn.Close()
	})
}

func (p *process) stop(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal)
	<-p.exited
}

func (p *process) residentBytes() (float64, error) { return p.statusBytes("VmRSS") }

func (p *process) peakResidentBytes() (float64, error) { return p.statusBytes("VmHWM") }

// statusBytes reads a field of Linux's account of the process's memory.
func (p *process) statusBytes(field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("read %s of %s: %w", field, p.cmd.Path, err)
	}
	return kibibytes * 1024, nil
}

// diskBytes sums the sizes of the files in a folder, which a server may be using.
func diskBytes(dir string) (total float64, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if path != dir && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += float64(info.Size())
		}
		return nil
	})
	return total, err
}

// until repeats try until it succeeds, for as long as a trial may take.
func until(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, trialPatience)
	defer cancel()
	for {
		err := try()
		if err == nil || sleepUntil(ctx, time.Now().Add(10*time.Millisecond)) != nil {
			return err
		}
	}
}

func sleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-time.After(time.Until(t)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func output(cmd *exec.Cmd) error {
	if text, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Path, err, text)
	}
	return nil
}
