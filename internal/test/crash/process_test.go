package crash

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

// process is a running node, as the test sees it.
type process struct {
	t      testing.TB
	url    string
	cmd    *exec.Cmd
	exited chan struct{}

	writing sync.Mutex
	input   io.WriteCloser

	mu      sync.Mutex
	answers []chan report
	runs    []run
}

// start runs a node of the present code, and returns once it is ready.
func start(t testing.TB, config nodeConfig) *process {
	t.Helper()
	return startProgram(t, testkit.Must(os.Executable())(t), config)
}

func startProgram(t testing.TB, program string, config nodeConfig) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.Command(program), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), nodeVariable+"="+string(testkit.Must(json.Marshal(config))(t)), "GORACE=halt_on_error=1")
	p.cmd.Stderr = t.Output()
	// If the test dies without its cleanups, this pipe closes and the node stops.
	p.input = testkit.Must(p.cmd.StdinPipe())(t)
	output := testkit.Must(p.cmd.StdoutPipe())(t)
	testkit.Check(t, p.cmd.Start())
	t.Cleanup(p.kill)

	ready := make(chan report, 1)
	go p.listen(output, ready)
	first := testkit.Receive(t, ready)
	if !first.Ready {
		t.Fatal("the node ended before it was ready")
	}
	p.url = first.URL
	return p
}

func (p *process) listen(output io.Reader, ready chan<- report) {
	defer close(p.exited)
	defer close(ready)
	for reports := json.NewDecoder(output); ; {
		var r report
		if reports.Decode(&r) != nil {
			break
		}
		p.mu.Lock()
		switch {
		case r.Ready:
			ready <- r
		case r.Ran != nil:
			p.runs = append(p.runs, *r.Ran)
		default:
			p.answers[r.Number] <- r
		}
		p.mu.Unlock()
	}
	// A process that was killed has no exit code, except on Windows.
	if _ = p.cmd.Wait(); p.cmd.ProcessState.ExitCode() > 0 && runtime.GOOS != "windows" {
		p.t.Errorf("a node ended by itself: %s", p.cmd.ProcessState)
	}
}

// kill is kill -9. Any goroutine may call it, and more than once.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// stop lets the node end cleanly.
func (p *process) stop() {
	p.t.Helper()
	testkit.Check(p.t, p.input.Close())
	testkit.Receive(p.t, p.exited)
}

// send gives an order without waiting for its answer, which never comes if the node is killed.
func (p *process) send(o order) <-chan report {
	answer := make(chan report, 1)
	p.mu.Lock()
	o.Number, p.answers = len(p.answers), append(p.answers, answer)
	p.mu.Unlock()
	p.writing.Lock()
	defer p.writing.Unlock()
	if err := json.NewEncoder(p.input).Encode(o); err != nil {
		answer <- report{Error: err.Error()}
	}
	return answer
}

func (p *process) ask(o order) action.Outcome {
	p.t.Helper()
	answer := testkit.Receive(p.t, p.send(o))
	if answer.Error != "" {
		p.t.Fatalf("%s %s: %s", o.Verb, o.Key, answer.Error)
	}
	return answer.Outcome
}

func (p *process) want(want action.Outcome, o order) {
	p.t.Helper()
	if got := p.ask(o); got != want {
		p.t.Fatalf("%s %s: got %s, want %s", o.Verb, o.Key, got, want)
	}
}

// run puts an idle node in Run.
func (p *process) run() { p.send(order{Verb: "run"}) }

func (p *process) schedule(key, payload string, after time.Duration) {
	p.t.Helper()
	p.want(action.Scheduled, order{Verb: "schedule", Key: key, Text: payload, At: time.Now().Add(after)})
}

func (p *process) cancel(key string) {
	p.t.Helper()
	p.want(action.Cancelled, order{Verb: "cancel", Key: key})
}

// remembered returns those of the keys on whose timelines the node finds an action, each with its state.
func (p *process) remembered(keys []string) (found []string) {
	p.t.Helper()
	for _, key := range keys {
		if state := p.ask(order{Verb: "find", Key: key}); state != action.NotFound {
			found = append(found, key+" is "+string(state))
		}
	}
	return found
}

func (p *process) awaitForgotten(keys []string) {
	p.t.Helper()
	for i, key := range keys {
		testkit.Eventually(p.t, key+" is gone from its timeline", func() bool { return p.remembered(keys[i:i+1]) == nil })
	}
}

func (p *process) wantForgotten(keys []string) {
	p.t.Helper()
	if back := p.remembered(keys); back != nil {
		p.t.Fatalf("%d cancelled and forgotten actions are back: %v", len(back), back)
	}
}

// ran returns the handler calls that have begun.
func (p *process) ran() []run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.runs)
}
