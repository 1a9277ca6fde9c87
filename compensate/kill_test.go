package compensate_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/compensate"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

const (
	brokerVariable = "UNLESS_TEST_BROKER"
	pointVariable  = "UNLESS_TEST_KILL_AT"
)

// noon is where both processes' clocks stand, so that a lease lapses only when the test says so.
var noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// killable has three steps, of which the last fails for good. Each step and undo
// passes "before NAME", has its effect, and passes "after NAME". Between one's
// "after" and the next one's "before" lies a single write, so these are all the
// places at which a kill can leave something different behind.
func killable(pass, effect func(string)) (steps []step) {
	call := func(name string) {
		pass("before " + name)
		effect(name)
		pass("after " + name)
	}
	for _, name := range []string{"a", "b", "c"} {
		steps = append(steps, step{
			Name: name,
			Do: func(context.Context, *job) (any, error) {
				if call(name); name == "c" {
					return nil, scheduler.Permanent(errDeclined)
				}
				return name, nil
			},
			Undo: func(_ context.Context, j *job) error {
				if output, err := compensate.Output[string](j, name); name != "c" && output != name {
					return scheduler.Permanent(fmt.Errorf("the output is %q: %w", output, err))
				}
				call("-" + name)
				return nil
			},
		})
	}
	return steps
}

// workUntilKilled is the child process. It prints its effects, and halts at the point.
func workUntilKilled(url, point string) error {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	conn := must(nats.Connect(url, nats.Timeout(testkit.Patience)))
	s := must(testkit.Open(ctx, engine.Options{Clock: clock.NewFake(noon)}, must(jetstream.New(conn)), scheduler.Config{}))
	halt := func(at string) {
		if at == point {
			fmt.Println("halted")
			<-ctx.Done()
		}
	}
	check(compensate.HandleSteps(must(scheduler.Define[string](s, "settle")), killable(halt, func(name string) { fmt.Println(name) })))
	return errors.Join(s.Run(ctx), errors.New("the process was not killed"))
}

// killAt runs a worker in another process, kills it at the point, and returns its effects.
func killAt(t *testing.T, url, point string) (effects []string) {
	child := exec.CommandContext(t.Context(), testkit.Must(os.Executable())(t))
	child.Env, child.Stderr = append(os.Environ(), brokerVariable+"="+url, pointVariable+"="+point), t.Output()
	lines := bufio.NewScanner(testkit.Must(child.StdoutPipe())(t))
	testkit.Check(t, child.Start())
	for lines.Scan() && lines.Text() != "halted" {
		effects = append(effects, lines.Text())
	}
	testkit.Check(t, child.Process.Kill())
	if err := child.Wait(); lines.Text() != "halted" {
		t.Fatalf("the child did not reach its point: %v", errors.Join(err, lines.Err()))
	}
	return effects
}

func TestAKilledProcessIsCarriedOnFromTheRightStepOrUndo(t *testing.T) {
	for point, want := range map[string]string{
		"before a":  "| a b c -c -b -a",
		"after a":   "a | a b c -c -b -a",
		"before b":  "a | b c -c -b -a",
		"after b":   "a b | b c -c -b -a",
		"before c":  "a b | c -c -b -a",
		"after c":   "a b c | c -c -b -a",
		"before -c": "a b c | -c -b -a",
		"after -c":  "a b c -c | -c -b -a",
		"before -b": "a b c -c | -b -a",
		"after -b":  "a b c -c -b | -b -a",
		"before -a": "a b c -c -b | -a",
		"after -a":  "a b c -c -b -a | -a",
	} {
		t.Run(point, func(t *testing.T) {
			t.Parallel()
			broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
			fake := clock.NewFake(noon)
			config := scheduler.Config{Shards: 1, Logger: testkit.Logger(t)}
			survivor := testkit.Must(testkit.Open(t.Context(), engine.Options{Clock: fake}, broker.JetStream(), config))(t)
			// The survivor keeps time from the start, so no shard has to wait for the dead one's lease.
			testkit.Run(t, survivor.Run)
			s := newSaga(t, survivor)
			s.calls = append(killAt(t, broker.URL(), point), "|")
			fake.Set(noon.Add(time.Minute))
			testkit.Eventually(t, "the lease lapses", func() bool { return !s.action().NextAt.IsZero() })
			fake.Set(s.action().NextAt)

			effect := func(name string) {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.calls = append(s.calls, name)
			}
			testkit.Check(t, compensate.HandleSteps(s.kind, killable(func(string) {}, effect)))
			testkit.Eventually(t, "the action ends", func() bool { return !s.action().State.Live() })
			s.expect(action.StateCompensated, want, "")
		})
	}
}
