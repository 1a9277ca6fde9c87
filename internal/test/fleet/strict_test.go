package fleet

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// wantWorking takes a namespace through every path to the broker: the log, its readers, the timers, the buckets and the dispatcher.
func wantWorking(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	p := open(t, js, realTime(), scheduler.Config{})
	runs := newTally(t, p.Now)
	testkit.Check(t, p.jobs.Pause(t.Context()))
	p.work(runs.handle, scheduler.Rate(1000, time.Second))
	unlimited := testkit.Must(scheduler.Define[string](p.Scheduler, "unlimited"))(t)
	testkit.Check(t, unlimited.Handle(runs.handle))
	testkit.Must(unlimited.Schedule(t.Context(), "other", "other", scheduler.After(0)))(t)
	p.schedule("far", scheduler.After(day))
	keys := p.scheduleMany("key", 40, allAfter(0))
	p.cancel("far")
	testkit.Check(t, p.jobs.Resume(t.Context()))
	runs.await(len(keys) + 1)
	runs.wantOnce(append(keys, "other")...)
	testkit.Eventually(t, "every hint is purged", func() bool { return stream(t, js, "DUE").CachedInfo().State.Msgs == 0 })

	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	read := 0
	for shard := range p.Store().Shards() {
		testkit.Check(t, testkit.Engine(p.Scheduler).Scan(ctx, shard, 1, func(_ eventlog.Record, err error) (bool, error) {
			read++
			return true, err
		}))
	}
	equal(t, "whether the log can be read in bulk", read > 2*len(keys), true)
	testkit.Check(t, p.Health(t.Context()))
	equal(t, "whether the log has a warning", p.log.has("level=WARN"), false)
}

const appUser = `users: [{user: app, password: secret}]`

func connectAsApp(t *testing.T, n *node) jetstream.JetStream {
	t.Helper()
	return connect(t, n.ClientURL(), nats.UserInfo("app", "secret"))
}

func TestWorkGoesOnWithinABrokersLimits(t *testing.T) {
	for name, config := range map[string]string{
		"the account's max_ack_pending": `jetstream: {}, accounts: {APP: {jetstream: {max_ack_pending: 10000}, ` + appUser + `}}`,
		"two of max_ack_pending":        `jetstream: {limits: {max_ack_pending: 500}}, accounts: {APP: {jetstream: {max_ack_pending: 5}, ` + appUser + `}}`,
		"max_request_batch 10":          `jetstream: {limits: {max_request_batch: 10}}`,
		"max_request_batch 1000":        `jetstream: {limits: {max_request_batch: 1000}}`,
		"max_request_batch 100000":      `jetstream: {limits: {max_request_batch: 100000}}`,
	} {
		t.Run(name, func(t *testing.T) { wantWorking(t, connectAsApp(t, nodeFromFile(t, config))) })
	}
}

func TestWorkGoesOnThroughALeafNode(t *testing.T) {
	for _, c := range []struct{ name, hub, leaf, domain string }{
		{"with its own JetStream", ``, `jetstream: {}`, ""},
		{"with the hub's domain", `jetstream: {domain: hub}`, ``, "hub"},
		{"with the hub's domain beside its own", `jetstream: {domain: hub}`, `jetstream: {domain: leaf}`, "hub"},
	} {
		t.Run(c.name, func(t *testing.T) {
			hub := nodeFromFile(t, "server_name: hub\n"+c.hub+"\nleafnodes: {host: "+loopback+", port: -1}")
			port := testkit.Must(hub.Varz(nil))(t).LeafNode.Port
			leaf := nodeFromFile(t, fmt.Sprintf("server_name: leaf\n%s\nleafnodes: {remotes: [{url: \"nats://%s:%d\"}]}", c.leaf, loopback, port))
			js := connect(t, leaf.ClientURL())
			if c.domain != "" {
				js = testkit.Must(jetstream.NewWithDomain(js.Conn(), c.domain))(t)
			}
			testkit.Eventually(t, "JetStream answers", func() bool {
				_, err := js.AccountInfo(t.Context())
				return err == nil && hub.NumLeafNodes() == 1
			})
			wantWorking(t, js)
			wantReplicas(t, js, 1)
			equal(t, "the domain of the data", testkit.Must(js.AccountInfo(t.Context()))(t).Domain, c.domain)
		})
	}
}

// permitting configures a user with the permissions that the docs list, less one to publish and one to subscribe.
func permitting(noPublish, noSubscribe string) string {
	less := func(list, subject string) string { return strings.Replace(list, `"`+subject+`"`, `"other"`, 1) }
	return fmt.Sprintf(`jetstream: {}, authorization: {users: [{user: app, password: secret, permissions: {publish: [%s], subscribe: [%s]}}]}`,
		less(`"$JS.API.>", "$KV.>", "unless.default.>"`, noPublish), less(`"_INBOX.>", "unless.default.>"`, noSubscribe))
}

func TestStartUpNamesAMissingPermission(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		publish, subscribe string
		givesCommands      bool
	}{
		{publish: "$JS.API.>"},
		{publish: "unless.default.>"},
		{subscribe: "_INBOX.>"},
		{publish: "$KV.>", givesCommands: true},
		{subscribe: "unless.default.>", givesCommands: true},
	} {
		saying := "publish to " + c.publish
		if c.subscribe != "" {
			saying = "subscribe to " + c.subscribe
		}
		t.Run(saying, func(t *testing.T) {
			t.Parallel()
			js := connectAsApp(t, nodeFromFile(t, permitting(c.publish, c.subscribe)))
			p, err := tryOpen(t.Context(), t, js, realTime(), scheduler.Config{})
			if c.givesCommands {
				testkit.Check(t, err)
				equal(t, "whether the log names it", p.log.has(saying), true)
				p.schedule("key", scheduler.After(day))
				ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
				defer cancel()
				err = p.Run(ctx)
			}
			wantError(t, err, "the NATS user needs permission to "+saying)
		})
	}
}

func TestTheListedPermissionsSuffice(t *testing.T) {
	wantWorking(t, connectAsApp(t, nodeFromFile(t, permitting("", ""))))
}

func (p *process) awaitTrouble(saying string) {
	p.t.Helper()
	testkit.Eventually(p.t, "health and the log say: "+saying, func() bool {
		return strings.Contains(fmt.Sprint(p.Health(p.t.Context())), saying) && p.log.has(saying)
	})
}

func (p *process) awaitHealth() {
	p.t.Helper()
	testkit.Eventually(p.t, "health returns", func() bool { return p.Health(p.t.Context()) == nil })
}

func TestAQueueThatCannotBeServedFailsHealth(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	p := open(t, js, realTime(), scheduler.Config{})
	config := stream(t, js, "DUE").CachedInfo().Config
	config.MaxConsumers = 1
	due := testkit.Must(js.UpdateStream(t.Context(), config))(t)
	testkit.Must(due.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "stray"}))(t)
	runs := newTally(t, p.Now)
	p.work(runs.handle)
	p.schedule("key", scheduler.After(0))
	p.awaitTrouble("due actions cannot be handed out")
	testkit.Check(t, due.DeleteConsumer(t.Context(), "stray"))
	runs.await(1)
	p.awaitHealth()
}

func TestATimerThatKeepsBeingPutBackFailsHealth(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	p := open(t, js, realTime(), scheduler.Config{Shards: 1})
	p.schedule("key", scheduler.After(0))
	log := stream(t, js, "LOG_0").CachedInfo()
	full := log.Config
	full.MaxMsgs = int64(log.State.Msgs)
	testkit.Must(js.UpdateStream(t.Context(), full))(t)
	runs := newTally(t, p.Now)
	p.work(runs.handle)
	p.awaitTrouble("a timer is put back")
	testkit.Must(js.UpdateStream(t.Context(), log.Config))(t)
	runs.await(1)
}

func TestAPauseThatCannotBeReadStopsItsKindAndFailsHealth(t *testing.T) {
	t.Parallel()
	const pauses = "$JS.API.DIRECT.GET.*.$KV.*.pause.>"
	n := nodeFromFile(t, `jetstream: {}, authorization: {users: [{user: admin, password: secret},
		{user: app, password: secret, permissions: {publish: {deny: "`+pauses+`"}}}]}`)
	admin := open(t, connect(t, n.ClientURL(), nats.UserInfo("admin", "secret")), realTime(), scheduler.Config{})
	testkit.Check(t, admin.jobs.Pause(t.Context()))
	p := open(t, connectAsApp(t, n), realTime(), scheduler.Config{})
	runs := newTally(t, p.Now)
	p.work(runs.handle)
	p.schedule("key", scheduler.After(0))
	p.awaitTrouble("cannot be read, so its actions wait")
	equal(t, "the number of runs", runs.keys(), 0)
}

func TestABusyWorkerHandsItsDueActionsToAnIdleOne(t *testing.T) {
	t.Parallel()
	js, clk := newBroker(t), fakeTime()
	busy, idle := open(t, js, clk, scheduler.Config{}), open(t, js, clk, scheduler.Config{})
	entered, release := make(chan string, 1), make(chan struct{})
	busy.work(func(_ context.Context, job *scheduler.Job[string]) error {
		entered <- job.Key
		<-release
		return nil
	}, scheduler.Concurrency(1))
	defer close(release)
	// Actions that fall due together travel several to a message.
	keys := busy.scheduleMany("key", 64, allAfter(time.Second))
	busy.jump(0)
	clk.Set(clk.Now().Add(time.Second))
	testkit.Receive(t, entered)

	runs := newTally(t, idle.Now)
	idle.work(runs.handle, scheduler.Concurrency(1))
	runs.await(len(keys) - 1)
}
