package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// openTogether opens a process on each connection, all at one moment.
func openTogether(t *testing.T, connections []jetstream.JetStream) []*process {
	t.Helper()
	processes, errs := make([]*process, len(connections)), make([]error, len(connections))
	var opening sync.WaitGroup
	for i, js := range connections {
		opening.Go(func() { processes[i], errs[i] = tryOpen(t.Context(), t, js, realTime(), scheduler.Config{}) })
	}
	opening.Wait()
	testkit.Check(t, errors.Join(errs...))
	return processes
}

func wantReplicas(t *testing.T, js jetstream.JetStream, want int) {
	t.Helper()
	for _, name := range []string{
		streamName("LOG_0"), streamName("LOG_1"), streamName("LOG_2"), streamName("LOG_3"), streamName("TIMERS"), streamName("DUE"), streamName("LABELS"),
		"KV_" + streamName("CHECKPOINTS"), "KV_" + streamName("CONTROL"),
	} {
		equal(t, "the replicas of "+name, testkit.Must(js.Stream(t.Context(), name))(t).CachedInfo().Config.Replicas, want)
	}
}

func TestManyProcessesStartAtOnceOnAnEmptyServer(t *testing.T) {
	n := startNode(t, &server.Options{JetStream: true})
	var connections []jetstream.JetStream
	for range 12 {
		connections = append(connections, connect(t, n.ClientURL()))
	}
	runs := newTally(t, time.Now)
	var keys []string
	for i, p := range openTogether(t, connections) {
		p.work(runs.handle)
		keys = append(keys, p.scheduleMany(fmt.Sprint("from", i), 10, allAfter(0))...)
	}
	runs.await(len(keys))
	runs.wantOnce(keys...)
	wantReplicas(t, connections[0], 1)
}

func TestAFleetStartsAtOnceOnAnEmptyClusterAndOutlivesANode(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t)
	var connections []jetstream.JetStream
	for i := range 6 {
		connections = append(connections, connect(t, nodes[i%len(nodes)].ClientURL()))
	}
	runs := newTally(t, time.Now)
	fleet := openTogether(t, connections)
	wantReplicas(t, connections[0], 3)
	var keys []string
	for i, p := range fleet {
		p.work(runs.handle)
		keys = append(keys, p.scheduleMany(fmt.Sprint("from", i), 10, allAfter(0))...)
	}
	runs.await(len(keys))
	runs.wantOnce(keys...)

	pending := fleet[0].scheduleMany("pending", 40, allAfter(time.Second))
	leader := stream(t, connections[0], "LOG_0").CachedInfo().Cluster.Leader
	for _, n := range nodes {
		if n.Name() == leader {
			n.stop()
		}
	}
	during := fleet[1].scheduleMany("during", 40, allAfter(0))
	runs.await(len(keys) + len(pending) + len(during))
}

func TestProcessesThatRaceWithDifferentShardsAgreeOnOneNumber(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	opened := make([]*process, 6)
	errs := make([]error, len(opened))
	var opening sync.WaitGroup
	for i := range opened {
		opening.Go(func() { opened[i], errs[i] = tryOpen(t.Context(), t, js, fakeTime(), scheduler.Config{Shards: i + 1}) })
	}
	opening.Wait()
	stored := open(t, js, fakeTime(), scheduler.Config{}).Store().Shards()
	for i, err := range errs {
		if i+1 == stored {
			testkit.Check(t, err)
		} else {
			wantError(t, err, fmt.Sprintf("shards is stored as %d, not %d", stored, i+1))
		}
	}
}

func TestStoredSettingsAreTakenUpAndOthersRefused(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	open(t, js, fakeTime(), scheduler.Config{Shards: 2, Retention: time.Hour})
	store := open(t, js, fakeTime(), scheduler.Config{}).Store()
	equal(t, "shards", store.Shards(), 2)
	equal(t, "retention", store.Retention(), time.Hour)
	for saying, config := range map[string]scheduler.Config{
		"shards is stored as 2, not 4":                   {Shards: 4},
		"to 3: nats: API error: code=500 err_code=10074": {Replicas: 3},
		"retention is stored as 1h0m0s, not 2h0m0s":      {Retention: 2 * time.Hour},
		"LOG_3 with 3 replicas":                          {Namespace: "new", Replicas: 3},
	} {
		_, err := tryOpen(t.Context(), t, js, fakeTime(), config)
		wantError(t, err, saying)
	}
}

func TestAStreamThatCouldDropDataIsRefused(t *testing.T) {
	js := newBroker(t)
	type config = jetstream.StreamConfig
	testkit.Must(js.CreateStream(t.Context(), config{Name: "OTHER"}))(t)
	for setting, spoil := range map[string]func(*config){
		"max_age":              func(c *config) { c.MaxAge = 30 * day },
		"discard":              func(c *config) { c.Discard = jetstream.DiscardOld },
		"max_msgs_per_subject": func(c *config) { c.MaxMsgsPerSubject = 100 },
		"retention":            func(c *config) { c.Retention = jetstream.InterestPolicy },
		"storage":              func(c *config) { c.Storage = jetstream.MemoryStorage },
		"persist_mode":         func(c *config) { c.PersistMode = jetstream.AsyncPersistMode },
		"max_msg_size":         func(c *config) { c.MaxMsgSize = 64 << 10 },
		"no_ack":               func(c *config) { c.NoAck = true },
		"deny_purge":           func(c *config) { c.DenyPurge = true },
		"deny_delete":          func(c *config) { c.DenyDelete = true },
		"sources":              func(c *config) { c.Sources = []*jetstream.StreamSource{{Name: "OTHER"}} },
		"subjects":             func(c *config) { c.Subjects = append(c.Subjects, c.Name) },
		"subject_transform": func(c *config) {
			c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: c.Subjects[0], Destination: "moved.>"}
		},
	} {
		for part, tokens := range map[string]string{"LOG_0": "log.0", "LOG_1": "log.1", "TIMERS": "timers"} {
			t.Run(setting+" on "+part, func(t *testing.T) {
				namespace := fmt.Sprintf("%s-%x", setting, part)
				premade := config{
					Name: "UNLESS_" + namespace + "_" + part, Subjects: []string{"unless." + namespace + "." + tokens + ".>"}, Discard: jetstream.DiscardNew,
				}
				spoil(&premade)
				made := testkit.Must(js.CreateStream(t.Context(), premade))(t)
				// A broker that stops while it sets a source up leaves a goroutine behind.
				testkit.Eventually(t, "the source to be set up", func() bool {
					sources := testkit.Must(made.Info(t.Context()))(t).Sources
					return len(sources) == 0 || sources[0].Active >= 0
				})
				_, err := tryOpen(t.Context(), t, js, fakeTime(), scheduler.Config{Namespace: namespace, Shards: 2})
				wantError(t, err, premade.Name+" could lose data")
				wantError(t, err, setting)
			})
		}
	}
}

func TestAStreamThatWasMadeUnsafeLaterIsRefused(t *testing.T) {
	t.Parallel()
	js := newBroker(t)
	open(t, js, fakeTime(), scheduler.Config{})
	config := stream(t, js, "LOG_2").CachedInfo().Config
	config.MaxAge = day
	testkit.Must(js.UpdateStream(t.Context(), config))(t)
	_, err := tryOpen(t.Context(), t, js, fakeTime(), scheduler.Config{})
	wantError(t, err, "LOG_2 could lose data: its setting max_age")
}

func TestAMissingLogIsRefusedAndNotMadeAnew(t *testing.T) {
	t.Parallel()
	for _, lost := range [][]string{{"LOG_0"}, {"LOG_2"}, {"LOG_0", "LOG_2"}, {"LOG_0", "LOG_1", "LOG_2"}} {
		t.Run(fmt.Sprint(lost), func(t *testing.T) {
			js := newBroker(t)
			open(t, js, fakeTime(), scheduler.Config{Shards: 3}).scheduleMany("key", 30, allAfter(day))
			for _, part := range lost {
				testkit.Check(t, js.DeleteStream(t.Context(), streamName(part)))
			}
			_, err := tryOpen(t.Context(), t, js, fakeTime(), scheduler.Config{})
			wantError(t, err, lost[0]+" is missing")
			for _, part := range lost {
				if _, err := js.Stream(t.Context(), streamName(part)); !errors.Is(err, jetstream.ErrStreamNotFound) {
					t.Errorf("%s was made anew, where it blocks a restore and hides the loss (error: %v)", part, err)
				}
			}
		})
	}
}

func TestAnUnfitServerIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	const user = `users: [{user: app, password: secret}]`
	limited := func(limits string) string {
		return `jetstream: {}, accounts: {APP: {jetstream: {` + limits + `}, ` + user + `}}`
	}
	for _, unfit := range []struct{ name, config, saying string }{
		{"no JetStream", `authorization: {` + user + `}`, "JetStream is not enabled"},
		{"no JetStream for the account", `jetstream: {}, accounts: {APP: {` + user + `}, OTHER: {jetstream: enabled}}`, "JetStream is not enabled"},
		{"small messages", `jetstream: {}, max_payload: 64KB`, "max_payload is 65536"},
		{"few streams", limited("max_streams: 3"), "maximum number of streams"},
		{"streams need a size", limited("max_bytes_required: true"), "max bytes"},
		{"another password", `jetstream: {}, authorization: {user: app, password: other}`, "uthorization"},
		{"no permission", `jetstream: {}, authorization: {users: [{user: app, password: secret, permissions: {publish: "app.>"}}]}`, "Permissions Violation"},
	} {
		t.Run(unfit.name, func(t *testing.T) {
			t.Parallel()
			js := connect(t, nodeFromFile(t, unfit.config).ClientURL(), nats.UserInfo("app", "secret"), nats.RetryOnFailedConnect(true))
			_, err := tryOpen(t.Context(), t, js, fakeTime(), scheduler.Config{})
			wantError(t, err, unfit.saying)
		})
	}
}

// relabelled is a real server whose greetings give another version.
type relabelled struct {
	net.Conn
	node    *node
	version string
}

func (r relabelled) InProcessConn() (_ net.Conn, err error) {
	r.Conn, err = r.node.InProcessConn()
	return r, err
}

func (r relabelled) Read(buffer []byte) (int, error) {
	n, err := r.Conn.Read(buffer)
	label := func(version string) []byte { return []byte(`"version":"` + version + `"`) }
	return copy(buffer, bytes.ReplaceAll(buffer[:n], label(server.VERSION), label(r.version))), err
}

func TestAnOldServerIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t, &server.Options{JetStream: true})
	for version, fit := range map[string]bool{"2.9.25": false, "2.14.12": false, "2.15.0": true, "2.100.0": true, "3.0.0-beta": true} {
		js := connect(t, "", nats.InProcessServer(relabelled{node: n, version: version}))
		if _, err := tryOpen(t.Context(), t, js, fakeTime(), scheduler.Config{}); fit {
			testkit.Check(t, err)
		} else {
			wantError(t, err, "nats-server "+version+" is too old: 2.15.0 or later")
		}
	}
}

func TestStartUpWaitsForABrokerThatIsAway(t *testing.T) {
	t.Parallel()
	js, proxy := connectByProxy(t, startNode(t, &server.Options{JetStream: true}))
	proxy.Refuse()
	proxy.Cut()
	testkit.Eventually(t, "the connection is lost", js.Conn().IsReconnecting)

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := tryOpen(brief, t, js, fakeTime(), scheduler.Config{})
	wantError(t, err, "waiting for the broker")
	equal(t, "whether the error is the context's", errors.Is(err, context.DeadlineExceeded), true)

	defer time.AfterFunc(200*time.Millisecond, proxy.Heal).Stop()
	open(t, js, fakeTime(), scheduler.Config{}).schedule("key", scheduler.After(day))
}
