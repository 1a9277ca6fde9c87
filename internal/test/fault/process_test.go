//go:build fault && linux

package fault

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

// process is a child that can be started again and again. One goroutine at a time may use it.
type process struct {
	t         *testing.T
	name, dir string
	command   func() *exec.Cmd
	life      *life
}

type life struct {
	cmd    *exec.Cmd
	doomed atomic.Bool
	exited chan struct{}
}

func startProcess(t *testing.T, dir, name string, command func() *exec.Cmd) *process {
	p := &process{t: t, name: name, dir: dir, command: command}
	t.Cleanup(p.kill)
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
		err := l.cmd.Start()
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

func (p *process) signal(signal syscall.Signal) {
	if p.life != nil {
		_ = p.life.cmd.Process.Signal(signal) // An exit that was not asked for is reported by start.
	}
}

func (p *process) freeze() { p.signal(syscall.SIGSTOP) }
func (p *process) thaw()   { p.signal(syscall.SIGCONT) }

func (p *process) kill() {
	if p.life != nil {
		p.life.doomed.Store(true)
		p.signal(syscall.SIGKILL)
		<-p.life.exited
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
