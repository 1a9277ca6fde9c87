//go:build fault && linux

package fault

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testkit"
)

// process is a child that can be started again and again. One goroutine at a time may use it.
type process struct {
	t         *testing.T
	name, dir string
	command   func() *exec.Cmd
	// network is nil for the test's own.
	network *network
	life    *life
	// cpu is what its past lives have used.
	cpu time.Duration
}

type life struct {
	cmd    *exec.Cmd
	doomed atomic.Bool
	exited chan struct{}
}

func build(t *testing.T, program string) (binary string) {
	binary = filepath.Join(t.TempDir(), "program")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, program).CombinedOutput()
	if err != nil {
		t.Fatalf("build %s: %v\n%s", program, err, output)
	}
	return binary
}

func startProcess(t *testing.T, dir, name string, command func() *exec.Cmd) *process {
	return startProcessIn(t, nil, dir, name, command)
}

func startProcessIn(t *testing.T, network *network, dir, name string, command func() *exec.Cmd) *process {
	p := &process{t: t, name: name, dir: dir, command: command, network: network}
	t.Cleanup(func() {
		p.kill()
		t.Logf("%s used %s of CPU", name, p.cpu.Round(time.Second))
	})
	if p.start(); t.Failed() {
		t.FailNow()
	}
	return p
}

func openLog(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (p *process) start() {
	log, err := openLog(p.dir, p.name+".log")
	if err != nil {
		p.t.Errorf("start %s: %v", p.name, err)
		return
	}
	defer log.Close()
	l := &life{cmd: p.command(), exited: make(chan struct{})}
	l.cmd.Stdout, l.cmd.Stderr = log, log
	// The kernel kills the child, even a frozen one, if the test dies without its cleanups.
	l.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		defer close(l.exited)
		// That signal comes when the thread that started the child ends, so the thread must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.launch(l.cmd)
		if started <- err; err != nil {
			return
		}
		if err := l.cmd.Wait(); !l.doomed.Load() {
			p.t.Errorf("%s ended by itself (%v): see %s", p.name, err, log.Name())
		}
	}()
	if err := <-started; err != nil {
		p.t.Errorf("start %s: %v", p.name, err)
		return
	}
	p.life = l
}

func (p *process) launch(cmd *exec.Cmd) error {
	if p.network == nil {
		return cmd.Start()
	}
	return p.network.within(cmd.Start)
}

func (p *process) signal(signal syscall.Signal) {
	if p.life != nil {
		_ = p.life.cmd.Process.Signal(signal) // An exit that was not asked for is reported by start.
	}
}

func (p *process) freeze() { p.signal(syscall.SIGSTOP) }
func (p *process) thaw()   { p.signal(syscall.SIGCONT) }

// awaitFrozen returns once every thread of a frozen process stands still.
func (p *process) awaitFrozen() {
	for p.life != nil {
		err := unix.Waitid(unix.P_PID, p.life.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			report(p.t, err)
			return
		}
	}
}

func (p *process) kill() {
	if p.life != nil {
		p.life.doomed.Store(true)
		p.signal(syscall.SIGKILL)
		<-p.life.exited
		state := p.life.cmd.ProcessState
		p.cpu += state.UserTime() + state.SystemTime()
		p.life = nil
	}
}

// stop asks the process to end, and fails the test unless it does so cleanly.
func (p *process) stop() {
	if p.life == nil {
		return
	}
	defer p.kill()
	p.life.doomed.Store(true)
	p.signal(syscall.SIGTERM)
	select {
	case <-p.life.exited:
		if state := p.life.cmd.ProcessState; !state.Success() {
			p.t.Errorf("%s did not stop cleanly: %s", p.name, state)
		}
	case <-time.After(testkit.Patience):
		p.t.Errorf("%s did not stop within %s", p.name, testkit.Patience)
	}
}
