//go:build power && linux

package power

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testkit"
)

// process is one life of a node, as the test sees it. The ledger hears all that it is asked and all that it says.
type process struct {
	t      *testing.T
	ledger *ledger
	cmd    *exec.Cmd
	killed atomic.Bool
	// ended is closed once the process is gone, and its last report has been heard.
	ended chan struct{}
	// log may be read only then.
	log bytes.Buffer

	writing sync.Mutex
	orders  *json.Encoder

	mu      sync.Mutex
	answers []chan answer
}

// startProcess does not wait for the node to open its folder. Orders wait in the pipe until it has.
func startProcess(t *testing.T, config nodeConfig, l *ledger) *process {
	p := &process{t: t, ledger: l, cmd: exec.Command("/proc/self/exe"), ended: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), nodeVariable+"="+string(testkit.Must(json.Marshal(config))(t)))
	p.cmd.Stderr = &p.log
	// The kernel kills the node, even a frozen one, if the test dies without its cleanups.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.orders = json.NewEncoder(testkit.Must(p.cmd.StdinPipe())(t))
	reports := testkit.Must(p.cmd.StdoutPipe())(t)
	testkit.Check(t, p.cmd.Start())
	go p.listen(reports)
	return p
}

func (p *process) listen(output io.Reader) {
	defer close(p.ended)
	for reports := json.NewDecoder(output); ; {
		var r report
		if reports.Decode(&r) != nil {
			break
		}
		p.ledger.hear(r)
		if r.Answer != nil {
			p.mu.Lock()
			p.answers[r.Answer.Order.Number] <- *r.Answer
			p.mu.Unlock()
		}
	}
	err := p.cmd.Wait()
	if !p.killed.Load() {
		p.t.Errorf("the node ended by itself: %v", err)
	}
}

// ask returns false if the process ends before it answers. Any goroutine may call it.
func (p *process) ask(o order) (a answer, answered bool) {
	arrived := make(chan answer, 1)
	p.mu.Lock()
	o.Number = len(p.answers)
	p.answers = append(p.answers, arrived)
	p.mu.Unlock()

	p.ledger.noteOrder(o)
	p.writing.Lock()
	_ = p.orders.Encode(o) // It fails only if the process has ended.
	p.writing.Unlock()

	select {
	case a = <-arrived:
		return a, true
	case <-p.ended:
	case <-time.After(testkit.Patience):
		p.t.Errorf("no answer to %s %s within %s", o.Verb, o.Key, testkit.Patience)
	}
	return a, false
}

// pause returns false if the process ends first.
func (p *process) pause(d time.Duration) bool {
	select {
	case <-p.ended:
		return false
	case <-time.After(d):
		return true
	}
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // It fails only if the process has ended, which listen reports.
}

// freeze returns once every thread stands still. One that ran on could see the disk fail, which a power cut never shows.
func (p *process) freeze() {
	p.signal(syscall.SIGSTOP)
	for {
		err := unix.Waitid(unix.P_PID, p.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			testkit.Check(p.t, err)
			return
		}
	}
}

func (p *process) kill() {
	p.killed.Store(true)
	p.signal(syscall.SIGKILL)
	<-p.ended
}
