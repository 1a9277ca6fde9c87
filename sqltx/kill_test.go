package sqltx_test

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

const (
	envBackend = "SQLTX_TEST_BACKEND"
	envSource  = "SQLTX_TEST_SOURCE"
	envBroker  = "SQLTX_TEST_BROKER"
	envPoint   = "SQLTX_TEST_POINT"
)

// victims has, for each backend, what the test binary does when it is started to be killed.
var victims = map[string]func() error{"sqlite": victim(sqliteBackend())}

func victim[Tx any](b backend[Tx]) func() error {
	return func() error {
		reach := func(point string) {
			if point == os.Getenv(envPoint) {
				fmt.Println(point)
				// Standard input ends if the test dies first.
				_, _ = io.Copy(io.Discard, os.Stdin)
				os.Exit(1)
			}
		}
		ctx := context.Background()
		p, err := b.open(ctx, os.Getenv(envSource))
		_, js, dialErr := dial(os.Getenv(envBroker))
		if err := cmp.Or(err, dialErr); err != nil {
			return err
		}
		s, err := scheduler.New(ctx, js, scheduler.Config{})
		if err != nil {
			return err
		}
		// The relay logs the cancel that is too late after its sends, and before its delete.
		outbox, outboxErr := sqltx.NewOutbox(ctx, s, p.database, sqltx.OutboxConfig{SendTimeout: testkit.Patience, Logger: onLog(func() { reach("sent") }).logger()})
		inbox, inboxErr := sqltx.NewInbox(ctx, s, p.database, sqltx.InboxConfig{})
		kind, kindErr := scheduler.Define[string](s, "close")
		inTx, bindErr := sqltx.Bind(outbox, kind)
		if err := cmp.Or(outboxErr, inboxErr, kindErr, bindErr); err != nil {
			return err
		}
		if _, err := inbox.Once(ctx, "event", func(ctx context.Context, tx Tx) error {
			defer reach("inside")
			return errors.Join(
				p.effect("event")(ctx, tx),
				errorOf(inTx.Schedule(ctx, tx, "a", "a", scheduler.After(0))),
				errorOf(inTx.Cancel(ctx, tx, "a")),
			)
		}); err != nil {
			return err
		}
		reach("committed")
		return errorOf(outbox.Relay(ctx))
	}
}

// killAt runs a process until it reaches the point, and kills it. It returns a scheduler on the same broker.
func killAt[Tx any](t *testing.T, p *pool[Tx], point string) *scheduler.Scheduler {
	broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
	s := testkit.Scheduler(t, broker.JetStream(), scheduler.Config{Shards: 1})
	process := exec.CommandContext(t.Context(), testkit.Must(os.Executable())(t))
	process.Env = append(os.Environ(), envBackend+"="+p.backend, envSource+"="+p.source, envBroker+"="+broker.URL(), envPoint+"="+point)
	process.Stderr = t.Output()
	testkit.Must(process.StdinPipe())(t)
	stdout := testkit.Must(process.StdoutPipe())(t)
	testkit.Check(t, process.Start())
	said := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		said <- line
	}()
	line := testkit.Receive(t, said)
	testkit.Check(t, process.Process.Kill())
	_ = process.Wait()
	equal(t, "the point reached", line, point+"\n")
	return s
}

func killedBeforeTheRelay[Tx any](t *testing.T, p *pool[Tx]) {
	s := killAt(t, p, "committed")
	outbox, kind, _ := openOutbox(t, p, s, sqltx.OutboxConfig{Logger: testkit.Logger(t)})
	equal(t, "actions on the broker", len(testkit.Must(kind.Timeline(t.Context(), "a"))(t).Actions), 0)
	equal(t, "the relay's result", testkit.Must(outbox.Relay(t.Context()))(t), sqltx.RelayResult{Sent: 2, TooLate: 1})
	runOnce(t, kind)
	equal(t, "the event is new", testkit.Must(newInbox(t, p, s, sqltx.InboxConfig{}).Once(t.Context(), "event", p.effect("event")))(t), false)
}

func killedBeforeTheDelete[Tx any](t *testing.T, p *pool[Tx]) {
	s := killAt(t, p, "sent")
	// The outbox is opened afterwards, or the start would send the rows again by itself.
	done := runOnce(t, testkit.Must(scheduler.Define[string](s, "close"))(t))
	outbox, kind, _ := openOutbox(t, p, s, sqltx.OutboxConfig{Logger: testkit.Logger(t)})
	equal(t, "the relay's result", testkit.Must(outbox.Relay(t.Context()))(t), sqltx.RelayResult{Sent: 2, TooLate: 1})
	equal(t, "the action after the repeat", onlyAction(t, kind, "a"), done)
}

func killedInsideAnEffect[Tx any](t *testing.T, p *pool[Tx]) {
	inbox := newInbox(t, p, killAt(t, p, "inside"), sqltx.InboxConfig{})
	equal(t, "the event is new", testkit.Must(inbox.Once(t.Context(), "event", p.effect("event")))(t), true)
	equal(t, "effects", p.count(t, "effects"), 1)
	equal(t, "rows in the outbox", p.count(t, "unless_outbox"), 0)
}

// runOnce runs the one action that the killed process wrote.
func runOnce(t *testing.T, kind *scheduler.Kind[string]) action.Action {
	testkit.Check(t, kind.Handle(func(context.Context, *scheduler.Job[string]) error { return nil }))
	testkit.Run(t, kind.Scheduler().Run)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	done := testkit.Must(kind.Await(ctx, "a", onlyAction(t, kind, "a").ID))(t)
	equal(t, "the end", fmt.Sprint(done.State, " ", done.Attempt), "completed 1")
	return done
}
